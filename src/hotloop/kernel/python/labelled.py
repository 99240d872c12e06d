"""An xarray DataArray stands for its values, and is indexed by position."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from hotloop.errors import InputError, UnsupportedError


def is_labelled(value: object) -> bool:
    return "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray)


def values_of(array: Any) -> Any:
    """The memory that it holds, so that what is written there is not lost."""
    values = array.data
    is_fetched = isinstance(values, np.ndarray) and values.size and not np.may_share_memory(values, array.data)
    if is_fetched or array.chunks is not None:
        raise UnsupportedError("A DataArray is not held in memory. Call its `.load()` first.")
    return values


def check_axes(name: str, dims: tuple[Any, ...], other_name: str, other_dims: tuple[Any, ...]) -> None:
    """xarray would match axes by name, and NumPy from the last. Where those differ, either may be meant."""
    if any(dims[::-1].index(dim) != other_dims[::-1].index(dim) for dim in dims if dim in other_dims):
        raise InputError(
            f"{name} has the axes {dims}, but {other_name} has {other_dims}. Transpose one, or pass their `.values`."
        )
