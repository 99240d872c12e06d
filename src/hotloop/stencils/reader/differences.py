"""np.diff, np.gradient and running totals, with NumPy's operations in NumPy's order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from hotloop.errors import InputError, UnsupportedError
from hotloop.kernel.ufuncs import UFUNCS
from hotloop.stencils.program import COUNTERS, Loop, Statement
from hotloop.stencils.reader.values import Operations, View, is_number


def _array(operations: Operations, a: Any) -> View:
    array: View = operations.call_library(np.asarray, [a], {})
    if not array.ndim:
        raise InputError("An array with at least one axis is needed here.")
    return array


def _along(axis: int, index: Any) -> tuple[Any, ...]:
    return *[slice(None)] * axis, index


def _diff(operations: Operations, a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if (order := operator.index(n)) < 0:
        raise InputError("np.diff's order cannot be negative.")
    if not order:
        return a
    a = _array(operations, a)
    axis = normalize_axis_index(operator.index(axis), a.ndim)
    layer = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    parts = [
        operations.call_library(np.full, [layer, part], {})
        if is_number(part) or getattr(part, "ndim", 1) == 0
        else part
        for part in (prepend, a, append)
        if part is not None
    ]
    a = operations.call_library(np.concatenate, [parts, axis], {}) if len(parts) > 1 else a
    for _ in range(order):
        later, earlier = a[_along(axis, slice(1, None))], a[_along(axis, slice(None, -1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


def _gradient(operations: Operations, f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f, order = _array(operations, f), operator.index(edge_order)
    given = range(f.ndim) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    axes = normalize_axis_tuple(tuple(map(operator.index, given)), f.ndim)
    if not all(map(is_number, spacings)):
        raise UnsupportedError("np.gradient can be compiled only for even spacing. Give it a number for each axis.")
    spacings = (spacings or (1.0,)) * len(axes) if len(spacings) < 2 else spacings
    if len(spacings) != len(axes) or order not in (1, 2):
        raise InputError("np.gradient needs one spacing, or one for each axis, and an edge_order of 1 or 2.")
    f = f.astype(np.float64) if f.dtype.kind in "iu" else f
    slopes = tuple(_slope(f, each, step, order) for each, step in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _slope(f: View, axis: int, step: Any, order: int) -> Any:
    if f.shape[axis] <= order:
        raise InputError(f"np.gradient needs at least {order + 1} points along each axis.")
    at, out = partial(_along, axis), f.operations.call_library(np.empty_like, [f], {})
    out[at(slice(1, -1))] = (f[at(slice(2, None))] - f[at(slice(None, -2))]) / (2.0 * step)
    if order == 1:
        out[at(0)] = (f[at(1)] - f[at(0)]) / step
        out[at(-1)] = (f[at(-1)] - f[at(-2)]) / step
    else:
        out[at(0)] = -1.5 / step * f[at(0)] + 2.0 / step * f[at(1)] + -0.5 / step * f[at(2)]
        out[at(-1)] = 0.5 / step * f[at(-3)] + -2.0 / step * f[at(-2)] + 1.5 / step * f[at(-1)]
    return out


def _running(ufunc: np.ufunc, operations: Operations, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    a, recorder = _array(operations, a), operations.recorder
    if axis is None and a.ndim > 1:
        raise UnsupportedError("A running total cannot flatten its array. Give it an axis.")
    axis = normalize_axis_index(0 if axis is None else operator.index(axis), a.ndim)
    totals = a.astype(ufunc.accumulate(np.ones(1, a.dtype), dtype=dtype).dtype)
    if recorder.assumptions.holds(a.extents[axis] > 1):
        counter = recorder.variable("term")
        before, here = (
            totals.buffer.at([*COUNTERS[:axis], counter + ahead, *COUNTERS[axis : a.ndim - 1]]) for ahead in (0, 1)
        )
        step = Statement(
            here, UFUNCS[ufunc.__name__](before, here), (*a.extents[:axis], *a.extents[axis + 1 :]), recorder.place()
        )
        recorder.block.append(Loop(counter, a.extents[axis] - 1, [step], recorder.place()))
    return totals


DIFFERENCES: dict[Any, Callable[..., Any]] = {
    np.diff: _diff,
    np.gradient: _gradient,
    np.cumsum: partial(_running, np.add),
    np.cumprod: partial(_running, np.multiply),
}
