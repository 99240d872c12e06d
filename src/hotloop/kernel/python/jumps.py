"""Rewrites `break` and `continue` as flags, for readers whose branches cannot jump.

Where the conditions are known as the code is read, so are the flags, and they cost nothing.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from functools import lru_cache
from itertools import count

from hotloop.kernel.python.source import FunctionNode


class LeaveIf(ast.If):
    """The last statement of a loop that has a `break`. Its body is that `break`."""


def _set(name: str, value: bool, place: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], ast.Constant(value)), place)


def _unless(name: str, block: list[ast.stmt]) -> ast.stmt:
    return ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), ast.Name(name, ast.Load())), block, []), block[0])


def _jumps(block: Sequence[ast.stmt]) -> set[type]:
    """Those that leave it for the loop round it."""
    found: set[type] = set()
    for node in block:
        if isinstance(node, ast.Break | ast.Continue):
            found.add(type(node))
        elif not isinstance(node, ast.FunctionDef):
            found |= _jumps(getattr(node, "orelse", []))
            found |= set() if isinstance(node, ast.For | ast.While) else _jumps(getattr(node, "body", []))
    return found


def _flagged(block: Sequence[ast.stmt], skips: str, broke: str) -> list[ast.stmt]:
    for place, node in enumerate(block):
        if isinstance(node, ast.Break | ast.Continue):
            return [*block[:place], _set(skips, True, node), *[_set(broke, True, node)] * isinstance(node, ast.Break)]
        if _jumps([node]):
            for part in ("orelse",) if isinstance(node, ast.For | ast.While) else ("body", "orelse"):
                if hasattr(node, part):
                    setattr(node, part, _flagged(getattr(node, part), skips, broke))
            rest = _flagged(block[place + 1 :], skips, broke)
            return [*block[: place + 1], *([_unless(skips, rest)] if rest else [])]
    return list(block)


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._numbers = count()

    def _loop(self, node: ast.For | ast.While) -> ast.stmt | list[ast.stmt]:
        self.generic_visit(node)
        if not (jumps := _jumps(node.body)):
            return node
        number = next(self._numbers)
        skips, broke = f"skips {number}", f"broke {number}"  # no variable of the user's has a blank
        node.body = [_set(skips, False, node), *_flagged(node.body, skips, broke)]
        if ast.Break not in jumps:
            return node
        leave = ast.copy_location(LeaveIf(ast.Name(broke, ast.Load()), [ast.Break()], []), node)
        after, node.orelse = [_unless(broke, node.orelse)] if node.orelse else [], []
        node.body = [_set(broke, False, node), *node.body, leave]
        return [_set(broke, False, node), node, *after]

    visit_For = visit_While = _loop


@lru_cache(maxsize=256)
def without_jumps(function: FunctionNode) -> FunctionNode:
    parts = list(ast.walk(function))
    if any(isinstance(part, LeaveIf) for part in parts) or not any(
        isinstance(p, ast.Break | ast.Continue) for p in parts
    ):
        return function
    return ast.fix_missing_locations(_Rewriter().visit(copy.deepcopy(function)))  # type: ignore[no-any-return]
