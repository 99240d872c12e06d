"""The functions of NumPy, `math` and Python itself that compiled code may call."""

from __future__ import annotations

import inspect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hotloop.errors import InputError, UnsupportedError
from hotloop.kernel.expr import Expr, greatest, least, select, substitute
from hotloop.kernel.python.frames import Closure
from hotloop.kernel.python.messages import refuse_name
from hotloop.kernel.python.outside import Helper, Namespace, Partial
from hotloop.kernel.types import BOOL, INDEX
from hotloop.stencils.program import COUNTERS, MOST_AXES
from hotloop.stencils.reader import arithmetic
from hotloop.stencils.reader.arithmetic import common_extents, new_array, numpy_order, value_of
from hotloop.stencils.reader.indexing import element_of
from hotloop.stencils.reader.values import (
    Operations,
    Scalar,
    Value,
    View,
    check_operand,
    index_of,
    is_number,
    kind_of,
    type_of,
)

_LONGEST_RANGE = 4096  # where it is used as a list


@dataclass(frozen=True)
class Range:
    """A `range`, whose ends may be known only at run time."""

    start: Any
    stop: Any
    step: int = 1

    def __iter__(self) -> Any:
        numbers = range(self.start, self.stop, self.step)
        if len(numbers) > _LONGEST_RANGE:
            raise UnsupportedError("Such a long range can be used only directly in a `for` statement.")
        return iter(numbers)

    def __getitem__(self, key: Any) -> Any:
        return tuple(self)[key]


@dataclass(frozen=True)
class Lazy:
    """A `zip` or the like over arrays. Each element is read when its turn comes, since the loop may write to it."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __iter__(self) -> Any:
        return self.function(*self.arguments)


def _range(operations: Operations, *limits: Any) -> Range:
    start, stop, step = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
    if operator.index(step) == 0:
        raise InputError("A range's step cannot be zero.")
    return Range(start, stop, operator.index(step))


def _reversed(operations: Operations, items: Any) -> Any:
    if isinstance(items, View):
        return items[::-1]
    if not isinstance(items, Range):
        return tuple(items)[::-1]
    last = items.start + (items.stop - items.start - (1 if items.step > 0 else -1)) // items.step * items.step
    return Range(last, items.start - items.step, -items.step)


def _extreme(beats: Callable[[Any, Any], Any], operations: Operations, *arguments: Any) -> Any:
    first, *rest = arguments if len(arguments) > 1 else arguments[0]
    for other in rest:
        if kind_of(first) is kind_of(other) is int and isinstance(other if type(first) is int else first, Scalar):
            pick = least if beats is operator.lt else greatest
            first = Scalar(operations, pick(index_of(first), index_of(other)), int)
        else:
            first = operations.choose(beats(other, first), partial(_itself, other), partial(_itself, first))
    return first


def _itself(value: Any) -> Any:
    return value


def _isinstance(operations: Operations, value: Any, kinds: Any) -> bool:
    if isinstance(value, Helper | Namespace):
        return isinstance(value.source.sample, kinds)
    return issubclass(np.ndarray if isinstance(value, View) else kind_of(value), kinds)


def _callable(operations: Operations, value: Any) -> bool:
    if isinstance(value, Namespace):
        return callable(value.source.sample)
    return isinstance(value, Helper | Closure | Partial) or callable(value)


def _shape(operations: Operations, a: Any) -> tuple[Any, ...]:
    check_operand(a)
    return a.shape if isinstance(a, View) else ()


def _size(operations: Operations, a: Any, axis: Any = None) -> Any:
    shape = _shape(operations, a)
    return math.prod(shape) if axis is None else shape[axis]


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
    if not isinstance(object, View):
        return _made_on_host(np.array, operations, object, dtype=dtype, order=order)
    if not copy and (dtype is None or np.dtype(dtype) == object.dtype):
        if order in ("K", None):
            return object
        raise UnsupportedError("Whether this copies depends on the array's layout. Leave out `order`, or use .copy().")
    return _full_like(operations, object, object, dtype, order)


def _made_on_host(function: Callable[..., Any], operations: Operations, *arguments: Any, **keywords: Any) -> View:
    """Tables and coordinates, which come from numbers alone. Each use gets its own copy."""
    numbers: list[Scalar] = []

    def template(value: Any) -> Callable[[Sequence[Any]], Any]:
        if isinstance(value, tuple | list):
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
        if isinstance(value, Range):
            return template(tuple(value))
        if isinstance(value, Helper | Namespace):
            value.refuse()
        if isinstance(value, Lazy):
            check_operand(value)
        return lambda values: value

    if keywords.get("retstep"):
        raise UnsupportedError("np.linspace cannot be compiled with `retstep`. Work out the step by itself.")
    positional, named = template(arguments), {name: template(value) for name, value in keywords.items()}

    def make(*values: Any) -> Any:
        return function(*positional(values), **{name: part(values) for name, part in named.items()})

    make.__name__ = function.__name__
    return _array(operations, arithmetic.on_host(operations, make, [None, *numbers]))


def _where(operations: Operations, condition: Any, x: Any, y: Any) -> View:
    operands = [condition, x, y]
    extents, type = common_extents(operands), type_of(arithmetic.promoted([x, y]).type)
    value = select(*(value_of(operations, a, t, extents) for a, t in zip(operands, (BOOL, type, type), strict=True)))
    return new_array(operations, value, extents, numpy_order(operands, len(extents)))


def _clip(
    operations: Operations,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if (own := arithmetic.promoted([a])).kind in "iu":  # NumPy drops a Python integer that could clip nothing
        low = None if kind_of(low) is int and low <= np.iinfo(own).min else low
        high = None if kind_of(high) is int and high >= np.iinfo(own).max else high
    a = a if isinstance(a, View) else arithmetic.convert(operations, a, own.type)
    if (common := arithmetic.promoted([x for x in (a, low, high) if x is not None])) != own:
        a = a.astype(common)
    for ufunc, limit in ((np.maximum, low), (np.minimum, high)):
        a = a if limit is None else arithmetic.operate(operations, ufunc, ufunc, [limit, a])
    if out is None and not (low is None and high is None):
        return a
    return arithmetic.operate(operations, np.positive, np.positive, [a], out)


def _swapaxes(operations: Operations, a: View, axis1: Any, axis2: Any) -> View:
    axes = list(range(a.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return _transpose(operations, a, axes)


def _moveaxis(operations: Operations, a: View, source: Any, destination: Any) -> View:
    marked = np.empty(range(a.ndim))  # each axis is as long as its number
    return _transpose(operations, a, np.moveaxis(marked, source, destination).shape)


def _flip(operations: Operations, m: View, axis: Any = None) -> Any:
    every = range(m.ndim)
    axes = every if axis is None else [every[one] for one in (axis if isinstance(axis, tuple | list) else [axis])]
    return m[tuple(slice(None, None, -1 if one in axes else 1) for one in every)]


def _transpose(operations: Operations, a: View, axes: Any = None) -> View:
    if not isinstance(a, View):
        raise UnsupportedError("Only an array can be transposed. Use np.array to make one.")
    order = list(range(a.ndim))[::-1] if axes is None else [range(a.ndim)[axis] for axis in axes]
    if sorted(order) != list(range(a.ndim)):
        raise InputError(f"The axes {tuple(order)} do not match an array of {a.ndim} axes.")
    access = substitute(a.access, {COUNTERS[old]: COUNTERS[new] for new, old in enumerate(order)})
    return View(operations, access, tuple(a.extents[axis] for axis in order))


def _result_type(operations: Operations, *items: Any) -> Any:
    return np.result_type(*(x.dtype if isinstance(x, View) else kind_of(x)(0) if is_number(x) else x for x in items))


def _combined(function: Callable[..., Any], operations: Operations, *arguments: Any, **keywords: Any) -> Any:
    if function is not itertools.product and any(isinstance(argument, View | Lazy) for argument in arguments):
        return Lazy(partial(function, **keywords), arguments)
    items = tuple(itertools.islice(function(*arguments, **keywords), _LONGEST_RANGE + 1))
    if len(items) > _LONGEST_RANGE:
        raise UnsupportedError(f"{function.__name__}() gives too many items. Write nested `for i in range(n)` loops.")
    return items


def _length(operations: Operations, items: Any) -> Any:
    if isinstance(items, Range):
        span = items.stop - items.start if items.step > 0 else items.start - items.stop
        return _extreme(operator.gt, operations, 0, (span + abs(items.step) - 1) // abs(items.step))
    return items.shape[0] if isinstance(items, View) else len(items)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    range: _range,
    reversed: _reversed,
    min: partial(_extreme, operator.lt),
    max: partial(_extreme, operator.gt),
    isinstance: _isinstance,
    callable: _callable,
    len: _length,
    **{function: partial(_combined, function) for function in (zip, enumerate, itertools.product)},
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
    np.copy: lambda operations, a, order="K": _array(operations, a, order=order),
    np.copyto: lambda operations, dst, src: arithmetic.store(dst, src),
    np.arange: partial(_made_on_host, np.arange),
    np.linspace: partial(_made_on_host, np.linspace),
    np.where: _where,
    np.clip: _clip,
    np.transpose: _transpose,
    np.swapaxes: _swapaxes,
    np.moveaxis: _moveaxis,
    np.flip: _flip,
    np.shape: _shape,
    np.ndim: lambda operations, a: len(_shape(operations, a)),
    np.size: _size,
    np.isscalar: lambda operations, a: is_number(a) or isinstance(a, str),
    np.result_type: _result_type,
}
_AS_THEY_ARE = {
    tuple,
    list,
    dict,
    slice,
    sum,
    any,
    all,
    abs,
    math.prod,
    np.dtype,
    np.finfo,
    np.iinfo,
    np.issubdtype,
    str,
}
_MATH_UFUNCS = {"pow": "power", **{f"a{name[3:]}": name for name in dir(np) if name.startswith("arc")}}


def call_library(operations: Operations, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", type(function).__name__)
    is_constant = all(isinstance(x, int | float | str | np.generic) for x in (*arguments, *keywords.values()))
    if isinstance(function, Namespace):
        function.refuse()
    if function in _FUNCTIONS or isinstance(getattr(function, "__self__", None), Value):
        ours = partial(_FUNCTIONS[function], operations) if function in _FUNCTIONS else function
        try:
            inspect.signature(ours).bind(*arguments, **keywords)
        except TypeError as error:
            raise UnsupportedError(
                f"{name}() cannot be compiled with these arguments ({error}). Use its plainest form."
            ) from None
        return ours(*arguments, **keywords)
    if function in _AS_THEY_ARE:
        return function(*arguments, **keywords)
    if isinstance(function, type) and issubclass(function, BaseException | tuple):
        return function(*arguments, **keywords)
    is_conversion = function in (bool, int, float) or (isinstance(function, type) and issubclass(function, np.generic))
    is_math = getattr(function, "__self__", None) is math or function in (round, pow, divmod)
    if is_constant and (is_conversion or is_math or isinstance(function, np.ufunc)):
        return function(*arguments, **keywords)
    if isinstance(function, np.ufunc):
        return _call_ufunc(operations, function, arguments, keywords)
    if is_conversion and len(arguments) == 1:
        (value,) = arguments
        if isinstance(value, View) and (value.ndim == 0 or function in (bool, int, float)):
            value = element_of(value) if value.ndim == 0 else value.item()
        if function in (bool, int, float) and not is_number(value):
            return function(value)
        return (
            arithmetic.convert(operations, value, function) if is_number(value) else _array(operations, value, function)
        )
    if is_math and all(map(is_number, arguments)) and not keywords:
        return _call_math(operations, function, arguments)
    raise refuse_name(f"{name}()", name)


def _call_ufunc(operations: Operations, ufunc: np.ufunc, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    out = arguments[ufunc.nin] if len(arguments) > ufunc.nin else keywords.pop("out", None)
    out = out[0] if isinstance(out, tuple) else out
    if keywords or ufunc.nout > 1 or not isinstance(out, View | None):
        raise UnsupportedError(f"np.{ufunc.__name__} can take only its operands and `out`. Use np.where and .astype().")
    return arithmetic.operate(operations, ufunc, ufunc, arguments[: ufunc.nin], out)


def _call_math(operations: Operations, function: Any, arguments: list[Any]) -> Any:
    name = function.__name__
    if function is divmod:
        return arguments[0] // arguments[1], arguments[0] % arguments[1]
    if function is pow and len(arguments) == 2:
        return operator.pow(*arguments)
    if name not in ("frexp", "modf") and (result := arithmetic.on_host(operations, function, arguments)) is not None:
        return result
    ufunc = getattr(np, "rint" if function is round else _MATH_UFUNCS.get(name, name), None)
    if not isinstance(ufunc, np.ufunc) or ufunc.nin != len(arguments) or name == "remainder":
        raise UnsupportedError(f"{name}() cannot be compiled here. Fill a table with it outside, and index that.")
    result = arithmetic.operate(
        operations, function, ufunc, [arithmetic.convert(operations, x, float) for x in arguments]
    )
    if name in ("floor", "ceil", "trunc", "round"):
        return Scalar(operations, value_of(operations, result, INDEX), int)
    return result
