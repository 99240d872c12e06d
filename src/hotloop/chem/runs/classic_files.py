"""Finds out whether a NetCDF 3 file is cut off. The library would read what is missing as zeros."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

# The bytes of a count and of an offset.
_WIDTHS = {"NETCDF3_CLASSIC": (4, 4), "NETCDF3_64BIT_OFFSET": (4, 8), "NETCDF3_64BIT_DATA": (8, 8)}
_TAG = 4


def least_size(path: Path) -> int:
    """The bytes of the header and the data, without the room that a writer may leave between. 0 for NetCDF 4."""
    with netCDF4.Dataset(path) as file:
        if file.data_model not in _WIDTHS:
            return 0
        count, offset = _WIDTHS[file.data_model]

        def counted(value: Any) -> int:
            size = len(value) if isinstance(value, str | bytes) else np.asarray(value).nbytes
            return count + size + -size % 4

        def attributes(owner: Any) -> int:
            return _TAG + count + sum(counted(name) + _TAG + counted(value) for name, value in vars(owner).items())

        total = 3 * (_TAG + count) + attributes(file) + sum(counted(name) + count for name in file.dimensions)
        for name, variable in file.variables.items():
            total += counted(name) + count * (variable.ndim + 2) + attributes(variable) + _TAG + offset
            total += int(variable.size) * variable.dtype.itemsize
        return total
