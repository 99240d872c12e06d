"""Python's arithmetic on scalars, as IR. Where Python would raise, or outgrow 64 bits, a condition fails instead."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hotloop.kernel.expr import ZERO, Expr, all_of, call, cast, const, select, terms, unequal
from hotloop.kernel.types import BOOL, F64, I64, Type
from hotloop.kernel.ufuncs import UFUNCS
from hotloop.stencils.reader.values import ARITHMETIC, COMPARISONS, UNARY, type_of

_OPERATORS: dict[Any, np.ufunc] = {
    getattr(operator, f"__{name}__"): ufunc for name, ufunc in (ARITHMETIC | COMPARISONS | UNARY).items()
} | {abs: np.absolute}
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_GROWING = (np.add, np.subtract, np.multiply, np.negative, np.absolute)
_FROM_LIBRARY = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
    erf erfc pow fmod
"""
_AS_UFUNCS = "fabs copysign isnan isinf isfinite radians degrees"
_ROUNDINGS: dict[Any, str] = {math.floor: "floor", math.ceil: "ceil", math.trunc: "trunc", int: "trunc", round: "rint"}
_EXACT, _LARGEST = 2.0**53, 0.999 * 2.0**63

Require = Callable[[Expr, str], None]  # takes a condition, and what it says of the result


class Number(NamedTuple):
    expr: Expr
    kind: type  # Python's or NumPy's

    @property
    def real(self) -> Expr:
        return cast(self.expr, F64)


def _below(value: Expr, limit: float) -> Expr:
    return const(abs(value.attr) < limit, BOOL) if value.op == "const" else (value < limit) & (value > -limit)


def weighted_sum(form: Expr, atoms: Sequence[Number], require: Require) -> Expr:
    """An index's linear form, of other atoms."""
    factors, constant = terms(form)
    pairs = list(zip(factors.values(), atoms, strict=True))
    require(_below(sum((atom.real * factor for factor, atom in pairs), const(constant, F64)), _LARGEST), "to fit")
    return sum((cast(atom.expr, ZERO.type) * factor for factor, atom in pairs), const(constant))


def computed(function: Any, operands: Sequence[Number], kind: type, require: Require) -> Expr | None:
    """`function(*operands)`, which is of that kind. None if C has no way to the same result."""
    type, first = type_of(kind), operands[0]
    if function in _ROUNDINGS and len(operands) == 1:
        if first.expr.type.kind != "f":
            return cast(first.expr, type)
        require(_below(first.real, _LARGEST), "to fit")
        return cast(call(_ROUNDINGS[function], first.real), type)
    if function is kind:
        if type.kind in "iu" and first.kind in (int, float):
            limits = np.iinfo(type.dtype)
            require((first.real >= limits.min) & (first.real <= limits.max), "to fit")
        return cast(first.real if first.kind is int and type.kind == "f" else first.expr, type)
    if function in (min, max):
        return _extreme(function, operands, kind, require)
    if getattr(function, "__self__", None) is math:
        if function.__name__ in _AS_UFUNCS.split():
            return UFUNCS[function.__name__](*(operand.real for operand in operands))
        is_plain = function.__name__ in _FROM_LIBRARY.split() and (function is not math.log or len(operands) == 1)
        return _from_library(function.__name__, operands, F64, require) if is_plain else None
    ufunc = _OPERATORS.get(function, function)
    if not isinstance(ufunc, np.ufunc) or ufunc.__name__ not in UFUNCS:
        return None
    is_python = ufunc is not function and all(operand.kind in (bool, int, float) for operand in operands)
    if ufunc in (np.power, np.float_power):
        return _power(operands, type, require if is_python or type.kind != "f" else None)
    if is_python:
        return _in_python(ufunc, operands, type, require)
    kinds = [x.kind if x.kind in (int, float) else np.dtype(x.kind) for x in operands]
    types = [Type.of(dtype) for dtype in ufunc.resolve_dtypes((*kinds, None))[:-1]]
    values = [computed(t.dtype.type, [x], t.dtype.type, require) for x, t in zip(operands, types, strict=True)]
    return cast(UFUNCS[ufunc.__name__](*values), type)


def _in_python(ufunc: np.ufunc, operands: Sequence[Number], type: Type, require: Require) -> Expr | None:
    operation, reals = UFUNCS[ufunc.__name__], [operand.real for operand in operands]
    has_float = any(operand.kind is float for operand in operands)
    if ufunc in _DIVISIONS:
        divisor = reals[1]
        require(const(divisor.attr, BOOL) if divisor.op == "const" else unequal(divisor, 0), "not to divide by zero")
    if (has_float and type == BOOL) or (ufunc is np.divide and not has_float):  # Python does not round these first
        require(all_of(_below(x.real, _EXACT) for x in operands if x.kind is int), "to have integers under 2**53")
    if has_float or ufunc is np.divide:
        return operation(*reals)
    if ufunc in _GROWING:
        require(_below(operation(*reals), _LARGEST), "to fit")
    if ufunc in (np.left_shift, np.right_shift):
        scale = call("exp2", reals[1]) if ufunc is np.left_shift else 1
        require((reals[1] >= 0) & _below(reals[0] * scale, _LARGEST), "to fit")
    return cast(operation(*(cast(operand.expr, I64) for operand in operands)), type)


def _from_library(name: str, operands: Sequence[Number], type: Type, require: Require | None) -> Expr:
    value = call(name, *(cast(Expr("call", F64, (operand.real,), "hidden"), type) for operand in operands))
    if require:
        require(_below(value, math.inf) | ~all_of(_below(x.real, math.inf) for x in operands), "to be real and finite")
    return value


def _power(operands: Sequence[Number], type: Type, require: Require | None) -> Expr:
    value = _from_library("pow", operands, type if type.kind == "f" else F64, require)
    if require and type.kind != "f":
        require((operands[1].real >= 0) & _below(value, min(_EXACT, np.iinfo(type.dtype).max)), "to be whole, and fit")
    elif require and all(operand.kind is not float for operand in operands):
        require(operands[1].real < 0, "to be a float")
    return cast(value, type)


def _extreme(function: Any, operands: Sequence[Number], kind: type, require: Require) -> Expr:
    """The plan relies on the type of the operand that is chosen."""
    common = Type.of(np.result_type(*(operand.kind(0) for operand in operands)))

    def better(old: tuple[Expr, ...], new: tuple[Expr, ...]) -> tuple[Expr, ...]:
        wins = new[0] < old[0] if function is min else new[0] > old[0]
        return tuple(select(wins, *pair) for pair in zip(new, old, strict=True))

    options: list[tuple[Expr, ...]] = [
        (cast(x.expr, common), cast(x.expr, type_of(kind)), const(x.kind is kind, BOOL)) for x in operands
    ]
    _, value, is_same_kind = reduce(better, options)
    require(is_same_kind, f"to be of type {kind.__name__}")
    return value
