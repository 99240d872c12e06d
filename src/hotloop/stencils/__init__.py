"""Compiles NumPy stencil code."""

from hotloop.stencils.function import Stencil, stencil

__all__ = ["Stencil", "stencil"]
