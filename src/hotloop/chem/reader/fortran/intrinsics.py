"""Fortran's operators and intrinsic functions."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, reduce

from hotloop.chem.reader import arithmetic as on
from hotloop.chem.reader.arithmetic import Value
from hotloop.errors import InputError, UnsupportedError

Function = Callable[..., Value]

_LONGEST_TEXT = 10_000


def elementwise(function: Function, *operands: Value) -> Value:
    sizes = {len(operand) for operand in operands if type(operand) is list}
    if not sizes:
        return function(*operands)
    if len(sizes) > 1:
        raise InputError(f"arrays differ in size: {' and '.join(map(str, sorted(sizes)))}")
    size = sizes.pop()
    return list(map(function, *(operand if type(operand) is list else [operand] * size for operand in operands)))


def _reduced(function: Function, if_empty: Value, array: Value) -> Value:
    if not isinstance(array, list):
        raise UnsupportedError("expected an array whose size is known (a declaration in sources= can give it)")
    return reduce(function, array) if array else if_empty


def _rounded(x: Value) -> Value:
    return on.function("trunc", on.add(x, on.with_sign(0.5, x)))


def _exponent(x: Value) -> Value:
    size = on.absolute(x)
    guess = on.integer(on.add(on.MATHS["log2"](size), 0.5), "floor")  # the logarithm is not exact at a power of 2
    exponent = on.choose(on.compare("le", on.power(2.0, guess), size), on.add(guess, 1), guess)
    return on.choose(on.compare("eq", x, 0), 0, exponent)


_COMPARISONS = {"==": "eq", "/=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
OPERATORS: dict[str, Function] = {
    **{symbol: partial(on.arithmetic, op) for symbol, op in zip("+-*/", ("add", "sub", "mul", "div"), strict=True)},
    **{symbol: partial(on.compare, op) for symbol, op in _COMPARISONS.items()},
    **{f".{op.upper()}.": partial(on.compare, op) for op in _COMPARISONS.values()},
    "**": on.power,
    "//": lambda a, b: f"{a}{b}"[:_LONGEST_TEXT],
    ".AND.": on.both,
    ".OR.": on.either,
    ".EQV.": lambda a, b: on.choose(a, on.logical(b), on.negation(b)),
    ".NEQV.": lambda a, b: on.choose(a, on.negation(b), on.logical(b)),
}
PREFIXES: dict[str, Function] = {"-": on.negative, ".NOT.": on.negation}

_ELEMENTAL: dict[str, Function] = {
    **{name.upper(): function for name, function in on.MATHS.items()},
    **dict.fromkeys(("REAL", "DBLE", "FLOAT", "SNGL"), lambda x: on.real(x)),
    "INT": lambda x: on.integer(x),
    "FLOOR": lambda x: on.integer(x, "floor"),
    "CEILING": lambda x: on.integer(x, "ceil"),
    "NINT": lambda x: on.integer(_rounded(x)),
    "AINT": lambda x: on.function("trunc", x),
    "ANINT": _rounded,
    "EXPONENT": lambda x: 0 if x == 0 else _exponent(x),
    "MOD": on.remainder,
    "MODULO": on.modulo,
    "SIGN": on.with_sign,
    "DIM": lambda x, y: on.extreme("gt", on.subtract(x, y), 0),
    "MERGE": lambda if_true, if_false, mask: on.choose(mask, if_true, if_false),
    "ISNAN": lambda x: on.compare("ne", x, x),
    "TRIM": lambda text: str(text).rstrip(),
}
_OLD_NAMES = {f"D{name}": name for name in _ELEMENTAL if name not in ("INT", "MIN", "MAX")}
_OLD_NAMES |= {"ALOG": "LOG", "ALOG10": "LOG10", "AMOD": "MOD", "IABS": "ABS", "FABS": "ABS", "IFIX": "INT"}
_OLD_NAMES |= {old.format(name): name for name in ("MIN", "MAX") for old in ("A{}1", "D{}1", "{}0")}
_ELEMENTAL |= {old: _ELEMENTAL[name] for old, name in _OLD_NAMES.items()}

INTRINSICS: dict[str, Function] = {
    **{name: partial(elementwise, function) for name, function in _ELEMENTAL.items()},
    "SUM": partial(_reduced, on.add, 0),
    "PRODUCT": partial(_reduced, on.multiply, 1),
    "DOT_PRODUCT": lambda a, b: _reduced(on.add, 0, elementwise(on.multiply, a, b)),
    "MINVAL": partial(_reduced, on.MATHS["min"], sys.float_info.max),
    "MAXVAL": partial(_reduced, on.MATHS["max"], -sys.float_info.max),
    "ANY": partial(_reduced, on.either, False),
    "ALL": partial(_reduced, on.both, True),
    "RESHAPE": lambda array, shape: array,  # arrays are flat
}
TAKING_KIND = ("REAL", "INT", "FLOOR", "CEILING", "NINT", "AINT", "ANINT")

OF_TYPE: dict[str, Value] = {
    "TINY": sys.float_info.min,
    "HUGE": sys.float_info.max,
    "EPSILON": sys.float_info.epsilon,
    **dict.fromkeys(("KIND", "SELECTED_REAL_KIND", "SELECTED_INT_KIND"), 8),
}
"""Functions that do not read their arguments."""

UNTRANSLATED = ("ERF", "ERFC", "MATMUL", "TRANSPOSE", "MINLOC", "MAXLOC", "COUNT", "PACK", "ASSOCIATED", "ALLOCATED")
