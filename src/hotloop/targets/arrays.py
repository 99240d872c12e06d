"""Asks the same questions of NumPy's arrays, of those on a device, and of those across ranks."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from importlib import import_module
from math import prod
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from hotloop.targets.gpu.device import DeviceArray

_CUDA_MEMORY = (2, 13)  # DLPack's numbers for device and for managed memory
_FIRST_PAGE = 4096  # NumPy takes address 0 for no memory

Geometry = tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any], bool, Hashable]


def target_of(value: Any) -> str | None:
    """The target on whose device a value lies, if it is such an array."""
    if isinstance(value, np.ndarray):
        return None
    if (module := sys.modules.get("pyopencl.array")) and isinstance(value, module.Array):
        return "opencl"
    return (
        "cuda" if hasattr(type(value), "__dlpack_device__") and value.__dlpack_device__()[0] in _CUDA_MEMORY else None
    )


def is_distributed(value: Any) -> bool:
    module = sys.modules.get("hotloop.targets.distributed")
    return module is not None and isinstance(value, module.DistributedArray)


def describe(array: Any) -> DeviceArray:
    described: DeviceArray = import_module(f"hotloop.targets.gpu.{target_of(array)}").describe(array)
    return described


def geometry(array: Any) -> Geometry:
    """All that a kernel must know of an array but its address: shape, strides, dtype, writability and place."""
    if isinstance(array, np.ndarray):
        return array.shape, array.strides, array.dtype, array.flags.behaved, None
    if is_distributed(array):
        sizes = [max(array.shape[axis], 1) for axis in array.order]
        strides = (array.dtype.itemsize * prod(sizes[array.order.index(axis) + 1 :]) for axis in range(array.ndim))
        return array.shape, tuple(strides), array.dtype, True, (array.ranks, array.blocks)
    found = describe(array)
    return found.shape, found.strides, found.dtype, found.is_writable, found.device


def signature(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """What is quick to tell of a call: the `geometry` of its plain arrays, and the types of the rest."""
    return tuple(geometry(value) if type(value) is np.ndarray else type(value) for value in values)


def may_overlap(a: Any, b: Any) -> bool:
    """Whether two arrays lie in overlapping ranges of memory."""
    pair = _comparable(a, b)
    return pair is not None and bool(np.may_share_memory(*pair))


def share_elements(a: Any, b: Any) -> bool:
    try:
        pair = _comparable(a, b)
        return pair is not None and bool(np.shares_memory(*pair, max_work=10_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _comparable(a: Any, b: Any) -> tuple[Any, Any] | None:
    """NumPy arrays at the same addresses. Those that stand for a device's must never be read."""
    a, b = (array.storage if is_distributed(array) else array for array in (a, b))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return (a, b) if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) else None
    first, second = describe(a), describe(b)
    return (_outline(first), _outline(second)) if first.space == second.space else None


def _outline(array: DeviceArray) -> Any:
    interface = {"shape": array.shape, "strides": array.strides, "typestr": array.dtype.str, "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "data": (array.start + _FIRST_PAGE, True)}))


def reach(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The range of bytes that an array lies in, counted from its first element."""
    if 0 in shape:
        return 0, 0
    ends = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends) + itemsize
