"""NumPy's functions that make a new array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from hotloop.errors import InputError, UnsupportedError
from hotloop.kernel.expr import Expr
from hotloop.stencils.program import MOST_AXES
from hotloop.stencils.reader import arithmetic
from hotloop.stencils.reader.arithmetic import common_extents, numpy_order
from hotloop.stencils.reader.values import (
    Operations,
    Scalar,
    Value,
    View,
    index_of,
    is_number,
    type_of,
)


def _extents(operations: Operations, shape: Any) -> tuple[Expr, ...]:
    extents = tuple(map(index_of, shape if isinstance(shape, tuple | list) else [shape]))
    if len(extents) > MOST_AXES or not all(operations.recorder.assumptions.holds(extent >= 0) for extent in extents):
        raise InputError(f"An array must have at most {MOST_AXES} axes, and no negative extent.")
    return extents


def _order(letter: str | None, like: Any, rank: int) -> Sequence[int]:
    if letter not in ("C", "F", "K", None):
        raise UnsupportedError(f"order={letter!r} cannot be compiled. Use 'C', 'F' or 'K'.")
    return {"C": range(rank), "F": range(rank)[::-1]}.get(letter or "K") or numpy_order([like], rank)


def _full(operations: Operations, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> View:
    extents = _extents(operations, shape)
    return _filled(operations, extents, fill_value, dtype or arithmetic.promoted([fill_value]), order, None)


def _full_like(
    operations: Operations, a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> View:
    extents = common_extents([a]) if shape is None else _extents(operations, shape)
    return _filled(operations, extents, fill_value, arithmetic.promoted([a]) if dtype is None else dtype, order, a)


def _filled(operations: Operations, extents: tuple[Expr, ...], value: Any, dtype: Any, order: str, like: Any) -> View:
    buffer = operations.recorder.allocate(type_of(np.dtype(dtype).type), extents, _order(order, like, len(extents)))
    view = View(operations, buffer.whole, extents)
    if value is not None:
        arithmetic.store(view, value)
    return view


def _constant_array(value: Any) -> Callable[..., View]:
    def make(operations: Operations, shape: Any, dtype: Any = None, order: str = "C") -> View:
        return _filled(operations, _extents(operations, shape), value, float if dtype is None else dtype, order, None)

    return make


def _constant_like(value: Any) -> Callable[..., View]:
    def make(operations: Operations, a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> View:
        return _full_like(operations, a, value, dtype, order, shape=shape)

    return make


def _array(operations: Operations, object: Any, dtype: Any = None, *, copy: Any = True, order: str = "K") -> View:
    if isinstance(object, tuple | list) and _needs_kernel(object):
        return _from_parts(operations, object, dtype, order)
    if isinstance(object, Scalar) and object.source is None:
        return _full(operations, (), object, dtype)
    if not isinstance(object, View):
        return _made_on_host(np.array, operations, object, dtype=dtype, order=order)
    if not copy and (dtype is None or np.dtype(dtype) == object.dtype):
        if order in ("K", None):
            return object
        raise UnsupportedError("Whether this copies depends on the array's layout. Leave out `order`, or use .copy().")
    return _full_like(operations, object, object, dtype, order)


def _needs_kernel(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_needs_kernel, value))
    return isinstance(value, View) or (isinstance(value, Scalar) and value.source is None)


def _from_parts(operations: Operations, parts: Sequence[Any], dtype: Any, order: str) -> View:
    arrays = [
        _full(operations, (), part, dtype) if is_number(part) else _array(operations, part, dtype, copy=None)
        for part in parts
    ]
    stacked: View = operations.call_library(np.stack, [arrays], {})
    operations.recorder.numpy_orders[stacked.buffer] = tuple(_order("F" if order == "F" else "C", None, stacked.ndim))
    return stacked


def _made_on_host(function: Callable[..., Any], operations: Operations, *arguments: Any, **keywords: Any) -> View:
    """Tables and coordinates, which come from numbers alone. Each use gets its own copy."""
    numbers: list[Scalar] = []

    def template(value: Any) -> Callable[[Sequence[Any]], Any]:
        if isinstance(value, Iterable) and not isinstance(value, str | Value):
            parts = [template(item) for item in value]
            return lambda values: [part(values) for part in parts]
        if isinstance(value, Value):
            if not isinstance(value, Scalar) or value.source is None:
                raise UnsupportedError(
                    f"np.{function.__name__} can be given only numbers that are known before the kernel runs. "
                    "Fill an array from np.empty instead."
                )
            numbers.append(value)
            return operator.itemgetter(len(numbers))
        return lambda values: value

    if keywords.get("retstep"):
        raise UnsupportedError("np.linspace cannot be compiled with `retstep`. Work out the step by itself.")
    positional, named = template(arguments), {name: template(value) for name, value in keywords.items()}

    def make(*values: Any) -> Any:
        return function(*positional(values), **{name: part(values) for name, part in named.items()})

    make.__name__ = function.__name__
    recorder, made = operations.recorder, arithmetic.on_host(operations, make, [None, *numbers])
    copy = _array(operations, made)
    recorder.tables.copies[copy.buffer] = recorder.given[made.buffer], recorder.place()
    return copy


CONSTRUCTORS: dict[Any, Callable[..., Any]] = {
    np.full: _full,
    np.full_like: _full_like,
    np.empty: _constant_array(None),
    np.zeros: _constant_array(0),
    np.ones: _constant_array(1),
    np.empty_like: _constant_like(None),
    np.zeros_like: _constant_like(0),
    np.ones_like: _constant_like(1),
    np.array: _array,
    np.asarray: lambda operations, a, dtype=None, order="K": _array(operations, a, dtype, copy=None, order=order),
    np.asanyarray: lambda operations, a, dtype=None: _array(operations, a, dtype, copy=None),
    np.copy: lambda operations, a, order="K": _array(operations, a, order=order),
    np.arange: partial(_made_on_host, np.arange),
    np.linspace: partial(_made_on_host, np.linspace),
    np.indices: lambda operations, dimensions, dtype=int: _made_on_host(np.indices, operations, dimensions, dtype),
    np.eye: partial(_made_on_host, np.eye),
    np.identity: partial(_made_on_host, np.identity),
}
