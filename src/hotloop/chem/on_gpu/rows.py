"""Arrays on a device, with a row for each cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from hotloop.chem.engine import merged_axes
from hotloop.errors import InputError
from hotloop.kernel.types import F32, F64, Type
from hotloop.targets.arrays import describe
from hotloop.targets.gpu.device import Address


@dataclass(frozen=True)
class DeviceRows:
    """Of 8-byte numbers. The strides are in elements."""

    address: Address
    shape: tuple[int, int]
    strides: tuple[int, int]
    dtype: Any = np.float64

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice | tuple[slice, slice]) -> DeviceRows:
        parts = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = (range(length)[part] for length, part in zip(self.shape, parts, strict=True))
        start = rows.start * self.strides[0] + columns.start * self.strides[1]
        return replace(self, address=self.address.moved(start * F64.size), shape=(len(rows), len(columns)))


@dataclass(frozen=True)
class ForeignRows:
    """Of a device array that is not float64, or whose cells are not evenly spaced. Each chunk is converted."""

    address: Address
    type: Type
    axes: Sequence[tuple[int, int]]  # of the cells: extents, and strides in elements
    step: int
    shape: tuple[int, int]
    first: int = 0

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, part: slice) -> ForeignRows:
        return replace(self, first=self.first + part.start, shape=(part.stop - part.start, self.shape[1]))


def device_rows(array: Any, cells: tuple[int, ...], picked: slice | None) -> DeviceRows | ForeignRows:
    """As `Session.rows`."""
    found = describe(array)
    if found.dtype.kind not in "iu" and found.dtype not in (F32.dtype, F64.dtype):
        raise InputError(f"An array on a device must hold float64, float32 or integers, not {found.dtype}.")
    type = Type.of(found.dtype)
    shape, strides = (found.shape, found.strides) if picked else ((*found.shape, 1), (*found.strides, 0))
    *pitches, step = [stride // type.size for stride in strides]
    pitches = [pitch * (extent > 1) for pitch, extent in zip(pitches, shape, strict=False)]
    axes = merged_axes(cells, [0] * (len(cells) - len(pitches)) + pitches) or [(1, 0)]
    columns = range(shape[-1])[picked or slice(None)]
    address, shape = found.address.moved(columns.start * step * type.size), (prod(cells), len(columns))
    if type == F64 and len(axes) == 1:
        return DeviceRows(address, shape, (axes[0][1], step))
    return ForeignRows(address, type, axes, step, shape)
