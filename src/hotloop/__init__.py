"""Hotloop compiles the hot loops of scientific computing to fast kernels."""

import importlib
from types import ModuleType

from hotloop.errors import DeviceMemoryError, Error, InputError, ToolchainError, UnsupportedError
from hotloop.stencils import Stencil, stencil
from hotloop.targets.choice import to_device, to_numpy

__all__ = [
    "DeviceMemoryError",
    "Error",
    "InputError",
    "Stencil",
    "ToolchainError",
    "UnsupportedError",
    "stencil",
    "to_device",
    "to_numpy",
]


def __getattr__(name: str) -> ModuleType:
    """Loads an application on first use, so that `import hotloop` stays quick."""
    if name in ("bioheat", "chem", "fuse", "mpi", "search"):
        return importlib.import_module(f"hotloop.{name}")
    raise AttributeError(f"module 'hotloop' has no attribute '{name}'")
