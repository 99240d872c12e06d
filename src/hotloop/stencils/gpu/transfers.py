"""Copies the caller's NumPy arrays to the device and back, once a call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from hotloop.kernel.expr import ONE, Expr, const
from hotloop.stencils.plans import Call, Plan
from hotloop.stencils.program import Buffer, used
from hotloop.targets.gpu.device import Address, Bytes, Queue

_ALIGNMENT = 16


def _distinct(array: Any, buffer: Buffer) -> Any:
    """With its axes from the slowest, and without the repeats that broadcasting made."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)].transpose(buffer.order)


def as_bytes(array: Any) -> Bytes:
    flat: Bytes = array.reshape(-1).view(np.uint8)
    return flat


@dataclass(frozen=True)
class Packed:
    """An array that shares no element with another. On the device it has no gaps, whatever its strides were."""

    buffers: tuple[Buffer]
    written: Sequence[Buffer]
    size: int

    def upload(self, queue: Queue, arrays: Mapping[Buffer, Any]) -> list[Address]:
        (buffer,), address = self.buffers, queue.allocate(self.size)
        if self.size:
            queue.upload(address, as_bytes(np.ascontiguousarray(_distinct(arrays[buffer], buffer))))
        return [address]

    def download(self, queue: Queue, arrays: Mapping[Buffer, Any], addresses: Sequence[Address]) -> None:
        for buffer in self.written if self.size else ():
            view = _distinct(arrays[buffer], buffer)
            landing = view if view.flags.c_contiguous else np.empty(view.shape, view.dtype)
            queue.download(as_bytes(landing), addresses[0])
            if landing is not view:
                view[...] = landing


@dataclass(frozen=True)
class Overlapping:
    """Arrays that share elements. The range of memory that they lie in is copied as it is."""

    buffers: tuple[Buffer, ...]
    written: Sequence[Buffer]
    size: int

    def upload(self, queue: Queue, arrays: Mapping[Buffer, Any]) -> list[Address]:
        views = [arrays[buffer] for buffer in self.buffers]
        low, high = _bounds(views)
        widest = max(views, key=lambda view: view.itemsize)  # NumPy may misalign it, which a GPU does not forgive
        start = queue.allocate(high - low + _ALIGNMENT).moved((low - widest.ctypes.data) % _ALIGNMENT)
        lowest = next(view for view in views if byte_bounds(view)[0] == low)
        corner = lowest[(*(slice(-1, None) if stride < 0 else slice(1) for stride in lowest.strides), ...)]
        queue.upload(start, as_strided(as_bytes(corner), (high - low,), (1,)))
        return [start.moved(view.ctypes.data - low) for view in views]

    def download(self, queue: Queue, arrays: Mapping[Buffer, Any], addresses: Sequence[Address]) -> None:
        """Only the arrays' own elements, since other threads may be using what lies between them."""
        for buffer in self.written:
            view = arrays[buffer]
            low, high = byte_bounds(view)
            landing, lead = np.empty(high - low, np.uint8), view.ctypes.data - low
            queue.download(landing, addresses[self.buffers.index(buffer)].moved(-lead))
            view[...] = np.ndarray(view.shape, view.dtype, landing, lead, view.strides)


Transfer = Packed | Overlapping


def _bounds(views: Sequence[Any]) -> tuple[int, int]:
    lows, highs = zip(*map(byte_bounds, views), strict=True)
    return min(lows), max(highs)


def transfers_of(plan: Plan, call: Call) -> list[Transfer]:
    needed = used(plan.program.body)
    arrays = {buffer: call.values[source] for buffer, source in plan.recorder.given.items()}
    clusters = {buffer: {buffer} for buffer, array in arrays.items() if isinstance(array, np.ndarray)}
    for a, b in plan.program.aliases.overlaps:
        if a in clusters:
            joined = clusters[a] | clusters[b]
            clusters.update(dict.fromkeys(joined, joined))
    transfers: list[Transfer] = []
    for members in dict.fromkeys(tuple(b for b in arrays if b in cluster) for cluster in clusters.values()):
        written = [buffer for buffer in members if buffer in plan.written]
        if not any(buffer in needed for buffer in members):
            continue
        if len(members) == 1:
            transfers.append(Packed(members, written, _distinct(arrays[members[0]], members[0]).nbytes))
        else:
            low, high = _bounds([arrays[buffer] for buffer in members])
            transfers.append(Overlapping(members, written, high - low))
    return transfers


def sizes_on_device(plan: Plan, call: Call) -> dict[Expr, Expr]:
    """The call's extents, and the strides that its arrays have on the device."""
    sizes = call.sizes
    for buffer in (transfer.buffers[0] for transfer in transfers_of(plan, call) if isinstance(transfer, Packed)):
        array, symbols = call.values[plan.recorder.given[buffer]], buffer.strides or ()
        shape = _distinct(array, buffer).shape
        for place, axis in enumerate(buffer.order):
            if symbols and symbols[axis] is not ONE:
                sizes[symbols[axis]] = const(prod(shape[place + 1 :]) if array.strides[axis] else 0)
    return sizes
