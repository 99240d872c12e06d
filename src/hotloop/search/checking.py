"""Checks a problem's bound against the whole tree of a small instance."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from hotloop.errors import InputError, ProblemError
from hotloop.search import api
from hotloop.search.plain import Tree, frozen
from hotloop.search.protocol import Goal, check_methods, roots_of

_ROUNDING = 1e-9  # by which a float bound may be off


@dataclass
class _Ancestor:
    node: Any
    bound: float
    children: list[Any]


def check(problem: Any, *, maximize: bool | None = None, most_nodes: int = 1_000_000) -> int:
    """Walks a small instance's whole tree in plain Python, and gives its number of nodes.

    It raises an error if a node's bound is worse than a solution below it, if children that are left out for the
    incumbent hold a better one, or if the compiled search disagrees. Without `maximize`, either direction will do.
    """
    check_methods(problem, Goal.MINIMIZE)
    goals = [Goal.MINIMIZE, Goal.MAXIMIZE] if maximize is None else [Goal.MAXIMIZE if maximize else Goal.MINIMIZE]
    walks = [_Walk(problem, goal, most_nodes) for goal in goals]
    walk = min(walks, key=lambda walk: (walk.best == math.inf, walk.breaches))
    if walk.breaches:
        raise ProblemError(walk.first_breach)
    search = api.maximize if walk.goal == Goal.MAXIMIZE else api.minimize
    for target in ("python", "cpu"):
        found = search(problem, target=target, threads=1).objective
        value = math.inf if found is None else found * walk.goal.sign
        if not math.isclose(value, walk.best, rel_tol=_ROUNDING if isinstance(walk.best, float) else 0):
            raise ProblemError(
                f"The best solution has {walk.best * walk.goal.sign}, but the search with target={target!r} gives "
                f"{found}. Check what the methods leave out because of the incumbent."
            )
    return walk.nodes


class _Walk:
    """With no incumbent, so that nothing is pruned."""

    def __init__(self, problem: Any, goal: Goal, most_nodes: int) -> None:
        self.goal, self.best, self.nodes, self.breaches, self.first_breach = goal, math.inf, 0, 0, ""
        tree, path = Tree(problem, goal), [_Ancestor(None, -math.inf, list(map(frozen, roots_of(problem))))]
        while path:
            if not path[-1].children:
                path.pop()
                continue
            self.nodes += 1
            if self.nodes > most_nodes:
                raise InputError(
                    f"The tree has over {most_nodes:,} nodes. Check a smaller instance, or raise most_nodes."
                )
            node = path[-1].children.pop()
            bound = tree.bound(node, math.inf)
            if tree.is_solution(node):
                self._compare(node, bound, path)
            else:
                path.append(_Ancestor(node, bound, tree.children(node, math.inf)))

    def _compare(self, solution: Any, value: float, path: list[_Ancestor]) -> None:
        self.best, sign = min(self.best, value), self.goal.sign
        slack = _ROUNDING * abs(value) if isinstance(value, float) else 0
        for ancestor in path:
            if ancestor.bound > value + slack:
                self.breaches += 1
                self.first_breach = self.first_breach or (
                    f"The bound is not valid to {self.goal.value}. It is {ancestor.bound * sign} at {ancestor.node}, "
                    f"but below that node is a solution of {value * sign}: {solution}"
                )
