"""NumPy's functions of what a mask selects."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hotloop.errors import InputError
from hotloop.stencils.reader.masks import Masked, any_masked, condition, elementwise, refuse
from hotloop.stencils.reader.values import Operations

_ELEMENTWISE = (np.where, np.clip, np.round, np.around, np.isclose)
_ON_THE_WHOLE = (np.copy, np.zeros_like, np.ones_like, np.empty_like)


def _axes(a: Masked, axis: Any) -> tuple[int, ...]:
    given = range(a.ndim) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    return np.lib.array_utils.normalize_axis_tuple(tuple(map(operator.index, given)), a.ndim)


def _neutral(function: Any, dtype: np.dtype[Any]) -> Any:
    if function not in (np.max, np.min):
        return dtype.type(function in (np.prod, np.all))
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if function is np.max else np.iinfo(dtype).max)
    return np.bool_(function is np.min) if dtype.kind == "b" else dtype.type(np.inf if function is np.min else -np.inf)


def _reduced(function: Any, a: Masked, axis: Any = None) -> Any:
    call, axes, width = a.operations.call_library, _axes(a, axis), a.mask.ndim
    others = [each if each < a.axis else each + width - 1 for each in axes if each != a.axis]
    if a.axis not in axes:
        whole = call(function, [a.whole], {"axis": tuple(others)})
        return replace(a, whole=whole, axis=a.axis - sum(each < a.axis for each in axes))
    if function in (np.max, np.min):
        error = InputError(f"The mask selects nothing, so there is no {function.__name__}.")
        a.operations.recorder.fail_if(~call(np.any, [a.mask], {}).expr, error)
    filled = call(np.where, [condition(a), a.whole, _neutral(function, a.dtype)], {})
    return call(function, [filled], {"axis": (*others, *range(a.axis, a.axis + width))})


def _mean(a: Masked, axis: Any = None) -> Any:
    a = a if a.dtype.kind == "f" else a.astype(np.float64)
    axes = _axes(a, axis)
    if a.axis not in axes:
        return _reduced(np.mean, a, axis)
    shape = a.shape
    count = a.operations.call_library(np.float64, [math.prod(shape[each] for each in axes)], {})
    return (_reduced(np.sum, a, axis) / count).astype(a.dtype)


def _var(a: Masked) -> Any:
    gaps = a - _mean(a)
    return _mean(gaps * gaps)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{function: partial(_reduced, function) for function in (np.sum, np.prod, np.max, np.min, np.any, np.all)},
    np.amax: partial(_reduced, np.max),
    np.amin: partial(_reduced, np.min),
    np.count_nonzero: lambda a, axis=None: _reduced(np.sum, a != 0, axis),
    np.mean: _mean,
    np.var: _var,
    np.std: lambda a: a.operations.call_library(np.sqrt, [_var(a)], {}),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
    len: lambda a: a.shape[0],
    abs: lambda a: abs(a),
}


def call(operations: Operations, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    is_ufunc = isinstance(function, np.ufunc)
    if is_ufunc or any(function is known for known in _ELEMENTWISE):
        out = keywords.pop("out", None)
        if len(arguments) > (function.nin if is_ufunc else 2 if function in (np.round, np.around) else 3):
            refuse()

        def run(operands: list[Any], whole: Any) -> Any:
            named = dict(zip(keywords, operands[len(arguments) :], strict=True))
            return operations.call_library(
                function, operands[: len(arguments)], named if whole is None else named | {"out": whole}
            )

        return elementwise(run, [*arguments, *keywords.values()], out)
    if not arguments or any_masked([*arguments[1:], *keywords.values()]):
        refuse()
    if any(function is known for known in _ON_THE_WHOLE) and len(arguments) == 1 and not keywords:
        return arguments[0].holding(operations.call_library(function, [arguments[0].whole], {}))
    ours = next((ours for known, ours in _FUNCTIONS.items() if function is known), refuse)
    try:
        inspect.signature(ours).bind(*arguments, **keywords)
    except TypeError:
        refuse()
    return ours(*arguments, **keywords)
