"""The built-ins and the functions of NumPy and `math` that a problem's methods may call."""

from __future__ import annotations

import copy
import dataclasses
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.search import records
from hotloop.search.layout import stored_dtype
from hotloop.search.reader import numbers, routines
from hotloop.search.reader.arrays import Array, as_array, elementwise, steps_between
from hotloop.search.reader.numbers import Kind, Number, Value
from hotloop.search.reader.recorder import Recorder
from hotloop.search.reader.storage import converted, dtype_for, kind_in

ARRAY_METHODS = ("sum", "prod", "min", "max", "any", "all", "argmin", "argmax", "argsort", "cumsum", "dot")


@dataclass(frozen=True, eq=False)
class Span:
    """A sequence with an item for each integer from `start` up to `stop`."""

    start: Value
    stop: Value
    item: Callable[[Value], Any]
    is_range: bool = False

    @property
    def length(self) -> Value:
        return steps_between(self.start, self.stop, 1)

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, range(self.start, self.stop))


class Stream:
    """A generator: what it yields is known only by running its code."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError


def span_of(items: Any) -> Span | None:
    if isinstance(items, range):
        return _range(items.start, items.stop, items.step)
    if isinstance(items, Array):
        return Span(0, items.shape[0], items.__getitem__)
    return items if isinstance(items, Span) else None


def _range(first: Value, second: Value = None, step: Value = 1) -> Span:
    start, stop = map(numbers.plain, (0, first) if second is None else (first, second))
    if Kind.REAL in (numbers.kind_of(start), numbers.kind_of(stop)):
        raise UnsupportedError("range needs integers, and this can be a float.")
    step = operator.index(step)
    if step in (1, -1):
        return Span(+start, +stop, lambda i: i, True) if step == 1 else Span(-start, -stop, operator.neg, True)
    return Span(0, steps_between(start, stop, step), lambda i: start + i * step, True)


def _zip(*sequences: Any, strict: bool = False) -> Any:
    spans = [span for sequence in sequences if (span := span_of(sequence))]
    if len(spans) < len(sequences) or strict:
        return list(zip(*sequences, strict=strict))
    length = reduce(partial(numbers.extreme, "min"), (span.length for span in spans))
    return Span(0, length, lambda i: tuple(span.item(span.start + i) for span in spans))


def _reversed(items: Any) -> Any:
    if (span := span_of(items)) is None:
        return list(items)[::-1]
    return Span(1 - span.stop, 1 - span.start, lambda i: span.item(-i), span.is_range)


def _length(items: Any) -> Value:
    if isinstance(items, Array):
        return items.shape[0]
    return items.length if isinstance(items, Span) else len(list(items))


def _is_symbolic(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_symbolic, value))
    if (parts := records.parts(value)) is not None and not isinstance(value, Span):
        return any(map(_is_symbolic, parts.values()))
    return isinstance(value, Number | Array | Span | Stream)


def _logical(op: str, a: Value, b: Value) -> Value:
    return numbers.apply(op, numbers.truth(a), numbers.truth(b))


def _rounded(name: str, value: Value) -> Value:
    return numbers.real_function(name, value) if numbers.kind_of(value) == Kind.REAL else value


_NAMES = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv"}
_NAMES |= {"remainder": "mod", "power": "pow", "left_shift": "lshift", "right_shift": "rshift"}
_NAMES |= {f"bitwise_{op}": op for op in ("and", "or", "xor")} | {name: op for op, name in numbers.COMPARISONS.items()}
_REAL = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh hypot fabs isnan isinf isfinite"
_ELEMENTWISE: dict[Any, Callable[..., Value]] = {
    **{getattr(np, name): partial(numbers.apply, op) for name, op in _NAMES.items()},
    **{getattr(module, name): partial(numbers.real_function, name) for name in _REAL.split() for module in (np, math)},
    **{getattr(np, name): partial(_rounded, name) for name in ("floor", "ceil", "trunc", "rint")},
    **{getattr(math, name): partial(numbers.whole, rounding=name) for name in ("floor", "ceil", "trunc")},
    **{getattr(np, f"logical_{op}"): partial(_logical, op) for op in ("and", "or", "xor")},
    **dict.fromkeys((int, np.int64, np.int32, np.intp), numbers.whole),
    **dict.fromkeys((float, np.float64), partial(converted, kind=Kind.REAL)),
    **dict.fromkeys((abs, np.abs), numbers.absolute),
    bool: numbers.truth,
    round: lambda value: numbers.whole(value, "rint"),
    pow: partial(numbers.apply, "pow"),
    divmod: lambda a, b: (a // b, a % b),
    np.logical_not: numbers.negation,
    np.negative: operator.neg,
    np.square: lambda value: value * value,
    np.sign: lambda value: (value > 0) - (value < 0),
    np.bitwise_count: lambda value: value.bit_count(),
    np.minimum: partial(numbers.extreme, "min"),
    np.maximum: partial(numbers.extreme, "max"),
    np.clip: lambda value, low, high: numbers.extreme("min", numbers.extreme("max", value, low), high),
    np.where: numbers.either,
}


class Library:
    def __init__(self, recorder: Recorder, call: Callable[..., Any]) -> None:
        """`call` reads a call of a Python function."""
        self.recorder, self._read = recorder, call
        self._always: dict[Any, Callable[..., Any]] = {
            np.full: self._full,
            np.full_like: self._full_like,
            np.array: lambda items, dtype=None: self._array(items, dtype).copy(),
            np.asarray: self._array,
            np.arange: self._arange,
            np.vectorize: lambda function: _Mapped(partial(call, function)),
            print: _refuse_print,
        }
        for name, fill in (("zeros", 0), ("empty", 0), ("ones", 1)):
            self._always[getattr(np, name)] = lambda shape, dtype=float, fill=fill: self._full(shape, fill, dtype)
            self._always[getattr(np, f"{name}_like")] = lambda a, dtype=None, fill=fill: self._full_like(a, fill, dtype)
        self._if_symbolic: dict[Any, Callable[..., Any]] = {
            range: _range,
            len: _length,
            zip: _zip,
            reversed: _reversed,
            enumerate: self._enumerate,
            sum: partial(call, routines.total),
            math.prod: partial(call, routines.product),
            any: partial(call, routines.has_true),
            all: partial(call, routines.all_true),
            min: partial(self._extreme, min),
            max: partial(self._extreme, max),
            sorted: lambda items, **options: call(routines.sorted_by, self._array(items), **options),
            list: self._list,
            tuple: tuple,
            dict: dict,
            dataclasses.replace: dataclasses.replace,
            **dict.fromkeys((np.copy, copy.copy), lambda array: array.copy()),
            np.sum: self._on_elements(routines.total),
            np.prod: self._on_elements(routines.product),
            np.any: self._on_elements(routines.has_true),
            np.all: self._on_elements(routines.all_true),
            np.min: self._on_elements(routines.extreme, min),
            np.max: self._on_elements(routines.extreme, max),
            np.count_nonzero: lambda values: call(routines.count_nonzero, self._array(values)),
            np.argmin: self._on_vectors(routines.place_of_extreme, min),
            np.argmax: self._on_vectors(routines.place_of_extreme, max),
            np.argsort: lambda values, kind=None: self._on_vectors(routines.sorting_order)(values),
            np.sort: self._on_vectors(routines.in_order),
            np.cumsum: self._on_vectors(routines.running_total),
            np.dot: self._on_vectors(routines.dot),
        }

    def call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", repr(function))
        if function in self._always:
            return self._always[function](*arguments, **keywords)
        if isinstance(getattr(function, "__self__", None), Array | Number) or isinstance(function, _Mapped):
            return function(*arguments, **keywords)
        if isinstance(function, type) and (issubclass(function, tuple) or dataclasses.is_dataclass(function)):
            return function(*arguments, **keywords)
        has_key = "key" in keywords
        if not has_key and not _is_symbolic([*arguments, *keywords.values()]) and not name.startswith("rand"):
            result = function(*arguments, **keywords)
            return (
                self._array(result.tolist(), result.dtype) if isinstance(result, np.ndarray) else numbers.plain(result)
            )
        if function in self._if_symbolic and "axis" not in keywords:
            return self._if_symbolic[function](*arguments, **keywords)
        if function in _ELEMENTWISE and not keywords:
            return elementwise(_ELEMENTWISE[function], *arguments)
        raise UnsupportedError(f"This call of {name} cannot be compiled. Write it as a loop over the elements.")

    def _array(self, items: Any, dtype: Any = None) -> Array:
        dtype = None if dtype is None else stored_dtype(dtype)
        if isinstance(items, range) or (isinstance(items, Span) and items.is_range):
            span = span_of(items)
            assert span
            items = Array(self.recorder, [span.length], np.dtype(np.int64), lambda at: span.item(span.start + at[0]))
            items = items.settled(True)
        return as_array(self.recorder, items, dtype)

    def _arange(self, *ends: Value, dtype: Any = None) -> Array:
        return self._array(_range(*ends), dtype)

    def _full(self, shape: Any, fill_value: Value, dtype: Any = None) -> Array:
        lengths = [operator.index(length) for length in (shape if isinstance(shape, tuple | list) else [shape])]
        return self._filled(lengths, fill_value, dtype_for(numbers.kind_of(fill_value)) if dtype is None else dtype)

    def _full_like(self, a: Array, fill_value: Value, dtype: Any = None) -> Array:
        return self._filled(a.shape, fill_value, a.dtype if dtype is None else dtype)

    def _filled(self, shape: Any, fill: Value, dtype: Any) -> Array:
        fill = converted(fill, kind_in(dtype := stored_dtype(dtype)))
        return Array(self.recorder, shape, dtype, lambda _: fill).settled(True)

    def _list(self, items: Any) -> Any:
        if not isinstance(items, Array):
            return list(items)
        view = items[:]
        view.is_list = True
        return view.copy()

    def _enumerate(self, items: Any, start: Value = 0) -> Any:
        if span := span_of(items):
            return Span(span.start, span.stop, lambda i: (i - span.start + start, span.item(i)))
        return (
            self._read(routines.numbered, items, start) if isinstance(items, Stream) else list(enumerate(items, start))
        )

    def _extreme(self, pick: Any, *values: Any, **options: Any) -> Any:
        items = values[0] if len(values) == 1 else values
        if isinstance(items, tuple | list) and not options:
            return reduce(partial(numbers.extreme, pick.__name__), items)
        return self._read(routines.extreme, pick, items, **options)

    def _on_elements(self, routine: Any, *first: Any) -> Callable[[Any], Any]:
        return lambda values: self._read(routine, *first, self._read(routines.elements, self._array(values)))

    def _on_vectors(self, routine: Any, *first: Any) -> Callable[..., Any]:
        def call(*values: Any) -> Any:
            arrays = [self._array(value) for value in values]
            if any(array.ndim != 1 for array in arrays):
                raise UnsupportedError("This can be compiled only for arrays with one axis.")
            return self._read(routine, *first, *arrays)

        return call


@dataclass(frozen=True)
class _Mapped:
    function: Callable[..., Any]

    def __call__(self, *values: Any) -> Any:
        return elementwise(self.function, *values).in_storage()


def _refuse_print(*_: Any, **__: Any) -> None:
    raise UnsupportedError("print cannot be compiled. To debug, search with target='python'.")
