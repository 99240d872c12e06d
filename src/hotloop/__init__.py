"""Hotloop compiles the hot loops of scientific computing to fast kernels."""

from hotloop.errors import Error, InputError, ToolchainError, UnsupportedError

__all__ = ["Error", "InputError", "ToolchainError", "UnsupportedError"]
