"""Elementary functions, written in the IR so that they vectorise."""

from __future__ import annotations

from collections.abc import Callable

from hotloop.kernel.expr import Expr, rewrite

_EXPANSIONS: dict[str, Callable[..., Expr]] = {}


def expand_calls(value: Expr) -> Expr:
    """Replaces the library calls that have a version here."""
    return rewrite(
        value,
        lambda node: _EXPANSIONS[node.attr](*node.args) if node.op == "call" and node.attr in _EXPANSIONS else None,
    )
