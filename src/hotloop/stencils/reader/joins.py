"""np.concatenate and its kin: a new array, and a store for each part."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from hotloop.errors import InputError, UnsupportedError
from hotloop.kernel.expr import ONE
from hotloop.stencils.reader import arithmetic
from hotloop.stencils.reader.indexing import view_of
from hotloop.stencils.reader.values import Operations, View, is_number, type_of


def _arrays(operations: Operations, parts: Any, rank: int = 0) -> list[View]:
    """With leading axes added, up to the rank."""
    arrays = [_as_array(operations, part) for part in parts]
    if not arrays:
        raise InputError("At least one array is needed to join.")
    return [view_of(array, (None,) * (rank - array.ndim)) for array in arrays]


def _as_array(operations: Operations, part: Any) -> View:
    if is_number(part):
        part = operations.call_library(np.full, [(), part], {})
    array: View = operations.call_library(np.asarray, [part], {})
    return array


def _joined(operations: Operations, arrays: list[View], axis: Any) -> View:
    first, same = arrays[0], operations.recorder.assumptions.same
    if not first.ndim or any(array.ndim != first.ndim for array in arrays):
        raise InputError("The arrays to join must all have the same number of axes, and at least one.")
    axis = normalize_axis_index(operator.index(axis), first.ndim)
    if not all(same(a.extents[each], first.extents[each]) for a in arrays for each in range(a.ndim) if each != axis):
        raise InputError("The arrays to join must have the same shape, but for the axis that they are joined along.")
    extents = list(first.extents)
    extents[axis] = sum((array.extents[axis] for array in arrays[1:]), extents[axis])
    type = type_of(arithmetic.promoted(arrays).type)
    buffer = operations.recorder.allocate(type, extents, arithmetic.numpy_order(arrays, first.ndim))
    index = list(first.counters)
    for array in arrays:
        if array.extents[axis] is ONE:  # written as a user would write a layer
            layer = buffer.at([*index[:axis], index[axis] - first.counters[axis], *first.counters[axis:-1]])
            part = view_of(array, (*[slice(None)] * axis, 0))
            arithmetic.store(View(operations, layer, part.extents), part)
        else:
            arithmetic.store(View(operations, buffer.at(index), array.extents), array)
        index[axis] += array.extents[axis]
    return View(operations, buffer.whole, buffer.shape)


def _concatenate(operations: Operations, parts: Any, /, axis: Any = 0) -> View:
    if axis is None:
        raise UnsupportedError("np.concatenate cannot flatten its arrays. Give it an axis.")
    return _joined(operations, _arrays(operations, parts), axis)


def _stack(operations: Operations, arrays: Any, axis: Any = 0) -> View:
    parts = _arrays(operations, arrays)
    if any(part.ndim != parts[0].ndim for part in parts):
        raise InputError("The arrays to stack must all have the same shape.")
    axis = normalize_axis_index(operator.index(axis), parts[0].ndim + 1)
    return _joined(operations, [view_of(part, (*[slice(None)] * axis, None)) for part in parts], axis)


def _hstack(operations: Operations, tup: Any) -> View:
    arrays = _arrays(operations, tup, 1)
    return _joined(operations, arrays, int(arrays[0].ndim > 1))


def _column_stack(operations: Operations, tup: Any) -> View:
    arrays = [array if array.ndim > 1 else array[:, None] for array in _arrays(operations, tup, 1)]
    return _joined(operations, arrays, 1)


JOINS: dict[Any, Callable[..., Any]] = {
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.hstack: _hstack,
    np.vstack: lambda operations, tup: _joined(operations, _arrays(operations, tup, 2), 0),
    np.column_stack: _column_stack,
}
