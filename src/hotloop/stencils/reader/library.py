"""The functions of NumPy, `math` and Python itself that compiled code may call."""

from __future__ import annotations

import inspect
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from hotloop.errors import InputError, UnsupportedError
from hotloop.kernel.expr import greatest, least
from hotloop.kernel.python.frames import Closure
from hotloop.kernel.python.messages import refuse_name
from hotloop.kernel.python.outside import Helper, Namespace, Partial
from hotloop.kernel.types import INDEX
from hotloop.stencils.reader import arithmetic
from hotloop.stencils.reader.arithmetic import value_of
from hotloop.stencils.reader.array_functions import ARRAY_FUNCTIONS
from hotloop.stencils.reader.differences import DIFFERENCES
from hotloop.stencils.reader.gathers import scatter
from hotloop.stencils.reader.indexing import element_of
from hotloop.stencils.reader.joins import JOINS
from hotloop.stencils.reader.logs import Joined, Log
from hotloop.stencils.reader.new_arrays import CONSTRUCTORS
from hotloop.stencils.reader.products import PRODUCTS
from hotloop.stencils.reader.reductions import REDUCTIONS
from hotloop.stencils.reader.shifts import SHIFTS
from hotloop.stencils.reader.values import (
    Operations,
    Scalar,
    Value,
    View,
    index_of,
    is_number,
    kind_of,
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
        elif (found := _extreme_on_host(min if beats is operator.lt else max, operations, [first, other])) is not None:
            first = found
        else:
            first = operations.choose(beats(other, first), partial(_itself, other), partial(_itself, first))
    return first


def _extreme_on_host(function: Any, operations: Operations, pair: list[Any]) -> Any:
    """Of two floats of one type. The plan then serves whichever wins."""
    if not (any(isinstance(x, Scalar) for x in pair) and all(isinstance(x, Scalar | float) for x in pair)):
        return None
    is_alike = kind_of(pair[0]) is kind_of(pair[1]) and np.dtype(kind_of(pair[0])).kind == "f"
    return arithmetic.on_host(operations, function, pair) if is_alike else None


def _itself(value: Any) -> Any:
    return value


def _isinstance(operations: Operations, value: Any, kinds: Any) -> bool:
    if isinstance(value, Helper | Namespace):
        return isinstance(value.source.sample, kinds)
    if isinstance(value, Lazy | Partial | Joined):
        raise UnsupportedError("isinstance() cannot be compiled for this value. Pass a flag instead.")
    stands_for: dict[type, type] = {View: np.ndarray, Range: range, Log: list, Closure: FunctionType}
    return issubclass(stands_for.get(type(value)) or kind_of(value), kinds)


def _callable(operations: Operations, value: Any) -> bool:
    if isinstance(value, Namespace):
        return callable(value.source.sample)
    return isinstance(value, Helper | Closure | Partial) or callable(value)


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
    return items.length if isinstance(items, View | Log) else len(items)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    range: _range,
    reversed: _reversed,
    min: partial(_extreme, operator.lt),
    max: partial(_extreme, operator.gt),
    isinstance: _isinstance,
    callable: _callable,
    len: _length,
    **{function: partial(_combined, function) for function in (zip, enumerate, itertools.product)},
    **CONSTRUCTORS,
    **ARRAY_FUNCTIONS,
    **REDUCTIONS,
    **PRODUCTS,
    **SHIFTS,
    **JOINS,
    **DIFFERENCES,
    np.ndarray: CONSTRUCTORS[np.empty],
    np.add.at: lambda operations, a, indices, b: scatter(a, indices, b, "add"),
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
_OPERATORS: dict[Any, Callable[[Any, Any], Any]] = {pow: operator.pow, divmod: lambda a, b: (a // b, a % b)}
_MATH_UFUNCS = {"pow": "power", **{f"a{name[3:]}": name for name in dir(np) if name.startswith("arc")}}


def call_library(operations: Operations, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", type(function).__name__)
    is_constant = all(isinstance(x, int | float | str | np.generic) for x in (*arguments, *keywords.values()))
    if isinstance(function, Namespace):
        function.refuse()
    if function in _OPERATORS and len(arguments) == 2 and not keywords:
        return _OPERATORS[function](*arguments)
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
            arithmetic.convert(operations, value, function)
            if is_number(value)
            else CONSTRUCTORS[np.asarray](operations, value, function)
        )
    if is_math and all(map(is_number, arguments)) and not keywords:
        return _call_math(operations, function, arguments)
    raise refuse_name(f"{name}()", f"np.{name}" if function in (np.append, np.insert) else name)


def _call_ufunc(operations: Operations, ufunc: np.ufunc, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    out = arguments[ufunc.nin] if len(arguments) > ufunc.nin else keywords.pop("out", None)
    out = out[0] if isinstance(out, tuple) else out
    if ufunc.nout > 1:
        raise UnsupportedError(f"np.{ufunc.__name__} cannot be compiled. Compute its two results one by one.")
    if keywords or not isinstance(out, View | None):
        raise UnsupportedError(f"np.{ufunc.__name__} can take only its operands and `out`. Use np.where and .astype().")
    return arithmetic.operate(operations, ufunc, ufunc, arguments[: ufunc.nin], out)


def _call_math(operations: Operations, function: Any, arguments: list[Any]) -> Any:
    name = function.__name__
    if name not in ("frexp", "modf") and (result := arithmetic.on_host(operations, function, arguments)) is not None:
        return result
    ufunc = getattr(np, "rint" if function is round else _MATH_UFUNCS.get(name, name), None)
    if not isinstance(ufunc, np.ufunc) or (ufunc.nin, ufunc.nout) != (len(arguments), 1) or name == "remainder":
        raise UnsupportedError(f"{name}() cannot be compiled here. Fill a table with it outside, and index that.")
    result = arithmetic.operate(
        operations, function, ufunc, [arithmetic.convert(operations, x, float) for x in arguments]
    )
    if name in ("floor", "ceil", "trunc", "round"):
        return Scalar(operations, value_of(operations, result, INDEX), int)
    return result
