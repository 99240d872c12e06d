"""Reductions. A statement whose value is `fold(target, term)` combines each point's term into its target, in any order
that is the same on every run. The target lacks the counter that is reduced, or is indexed by an array."""

from __future__ import annotations

import math

import numpy as np

from hotloop.kernel.expr import Expr, cast, const
from hotloop.kernel.types import Type
from hotloop.kernel.ufuncs import UFUNCS

BLOCK = 16  # terms in a partial sum


def levels(operation: str, type: Type) -> int:
    """Of partial sums within partial sums. Rounding then grows about as slowly as in NumPy's pairwise sum."""
    return 4 if operation == "add" and type.kind == "f" else 0


def fold(operation: str, target: Expr, term: Expr) -> Expr:
    """`operation` names a ufunc."""
    return Expr("fold", target.type, (target, term), operation)


def combined(operation: str, a: Expr, b: Expr) -> Expr:
    """Worked out in the type of `b`, which may be the wider."""
    return cast(UFUNCS[operation](cast(a, b.type), b), a.type)


def identity(operation: str, type: Type) -> Expr:
    if operation in ("maximum", "minimum", "fmax", "fmin"):
        if type.kind == "f":
            return const({"maximum": -math.inf, "minimum": math.inf}.get(operation, math.nan), type)
        low, high = (0, 1) if type.kind == "b" else (np.iinfo(type.dtype).min, np.iinfo(type.dtype).max)
        return const(low if "max" in operation else high, type)
    return const(operation in ("multiply", "logical_and"), type)
