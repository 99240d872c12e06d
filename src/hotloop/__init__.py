"""Hotloop compiles the hot loops of scientific computing to fast kernels."""

from hotloop.errors import Error, InputError, ToolchainError, UnsupportedError
from hotloop.stencils import Stencil, stencil

__all__ = ["Error", "InputError", "Stencil", "ToolchainError", "UnsupportedError", "stencil"]
