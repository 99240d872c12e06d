"""The rewrites that `math="fast"` allows. Done here, not by the C compiler, they round every lane alike."""

from __future__ import annotations

from collections.abc import Callable

from hotloop.kernel.expr import Expr, rewrite


def use_reciprocals(value: Expr, is_invariant: Callable[[Expr], bool]) -> Expr:
    """Multiplies by the reciprocal of each divisor that need be inverted only once."""

    def rule(node: Expr) -> Expr | None:
        if node.op == "div" and node.type.kind == "f" and is_invariant(node.args[1]) and not is_invariant(node.args[0]):
            return node.args[0] * (1 / node.args[1])
        return None

    return rewrite(value, rule)


def contract(value: Expr) -> Expr:
    """Fuses each product into the sum or difference that takes it."""

    def rule(node: Expr) -> Expr | None:
        if node.op not in ("add", "sub") or node.type.kind != "f":
            return None
        a, b = node.args
        if b.op == "mul":
            return Expr("fma", node.type, (b.args[0] if node.op == "add" else -b.args[0], b.args[1], a))
        if a.op == "mul":
            return Expr("fma", node.type, (*a.args, b if node.op == "add" else -b))
        return None

    return rewrite(value, rule)
