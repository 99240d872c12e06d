"""Hotloop compiles the hot loops of scientific computing to fast kernels."""

import importlib
from types import ModuleType

from hotloop.errors import Error, InputError, ToolchainError, UnsupportedError
from hotloop.stencils import Stencil, stencil

__all__ = ["Error", "InputError", "Stencil", "ToolchainError", "UnsupportedError", "stencil"]


def __getattr__(name: str) -> ModuleType:
    """Loads an application on first use, so that `import hotloop` stays quick."""
    if name == "bioheat":
        return importlib.import_module(f"hotloop.{name}")
    raise AttributeError(f"module 'hotloop' has no attribute '{name}'")
