"""Which local names a loop must carry from one pass to the next, and out of its end."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from hotloop.kernel.python.source import FunctionNode


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, context)}


def assigned(node: ast.AST) -> set[str]:
    """The names that a statement may bind in its own scope."""
    names: set[str] = set()
    pending = [node]  # not recursive, because a long sum nests deeper than Python's stack
    while pending:
        match part := pending.pop():
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.FunctionDef(name=name):
                names.add(name)
            case ast.alias(name=name, asname=alias):
                names.add(alias or name.partition(".")[0])
            case ast.Lambda() | ast.comprehension():
                pass
            case _:
                pending += ast.iter_child_nodes(part)
    return names


def read(node: ast.AST) -> set[str]:
    """The names from outside that a statement may read, or more."""
    names: set[str] = set()
    pending = [node]
    while pending:
        match part := pending.pop():
            case ast.FunctionDef() | ast.Lambda():
                own = {argument.arg for argument in ast.walk(part.args) if isinstance(argument, ast.arg)}
                own |= set().union(*map(assigned, part.body)) if isinstance(part, ast.FunctionDef) else set()
                names |= (_names(part, ast.Load) - own) | _names(part.args, ast.Load)
                continue
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()) | ast.AugAssign(target=ast.Name(id=name)):
                names.add(name)
        pending += ast.iter_child_nodes(part)
    return names


def live_before(
    block: Sequence[ast.stmt],
    live: set[str],
    at_jump: set[str] | None = None,
    found: dict[ast.stmt, set[str]] | None = None,
) -> set[str]:
    """`found` takes what is live between the passes of each loop, and after each `if`."""
    found = {} if found is None else found
    for node in reversed(block):
        match node:
            case ast.For(target=target, iter=test) | ast.While(test=target as test):
                head = live | live_before(node.orelse, live, at_jump, found) | (read(test) if target is test else set())
                for _ in range(2):
                    head = head | (live_before(node.body, head, head, found) - assigned(target))
                found[node], live = head, head | read(test)
            case ast.If():
                found[node] = live
                live = read(node.test).union(
                    *(live_before(arm, live, at_jump, found) for arm in (node.body, node.orelse))
                )
            case ast.With():
                live = live_before(node.body, live, at_jump, found).union(*map(read, node.items))
            case ast.Break() | ast.Continue():
                live = at_jump or set()
            case ast.Assign(targets=targets):
                live = live.difference(*map(assigned, targets)) | read(node)
            case ast.AnnAssign(value=ast.expr()) | ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                live = (live - assigned(node)) | read(node)
            case _:
                live = live | read(node)
    return live


def live_at_loops(function: ast.FunctionDef) -> dict[ast.stmt, set[str]]:
    """The names that may still be read: for each loop between two passes, and for each `if` after it."""
    captured = set().union(
        *(read(node) for node in ast.walk(function) if isinstance(node, FunctionNode) and node is not function)
    )
    found: dict[ast.stmt, set[str]] = {}
    live_before(function.body, set(), set(), found)
    return {node: live | captured for node, live in found.items()}
