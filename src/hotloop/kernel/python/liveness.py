"""Which local names a loop must carry from one pass to the next, and out of its end."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from hotloop.kernel.python.source import FunctionNode


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, context)}


def assigned(node: ast.AST) -> set[str]:
    """The names that a statement may bind in its own scope."""
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.FunctionDef(name=name):
            return {name}
        case ast.alias(name=name, asname=alias):
            return {alias or name.partition(".")[0]}
        case ast.Lambda() | ast.comprehension():
            return set()
    return set().union(*map(assigned, ast.iter_child_nodes(node)))


def read(node: ast.AST) -> set[str]:
    """The names from outside that a statement may read, or more."""
    if isinstance(node, FunctionNode):
        own = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
        own |= set().union(*map(assigned, node.body)) if isinstance(node, ast.FunctionDef) else set()
        return (_names(node, ast.Load) - own) | _names(node.args, ast.Load)
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    updated = {node.target.id} if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name) else set()
    return updated.union(*map(read, ast.iter_child_nodes(node)))


def live_at_loops(function: ast.FunctionDef) -> dict[ast.For, set[str]]:
    """For each loop, the names whose value between two passes may still be read."""
    captured = set().union(
        *(read(node) for node in ast.walk(function) if isinstance(node, FunctionNode) and node is not function)
    )
    found: dict[ast.For, set[str]] = {}

    def before(block: Sequence[ast.stmt], live: set[str], at_jump: set[str]) -> set[str]:
        for node in reversed(block):
            match node:
                case ast.For(target=target, iter=test) | ast.While(test=target as test):
                    head = live | before(node.orelse, live, at_jump) | (read(test) if target is test else set())
                    for _ in range(2):
                        head = head | (before(node.body, head, head) - assigned(target))
                    if isinstance(node, ast.For):
                        found[node] = head | captured
                    live = head | read(test)
                case ast.If():
                    live = read(node.test) | before(node.body, live, at_jump) | before(node.orelse, live, at_jump)
                case ast.With():
                    live = before(node.body, live, at_jump).union(*map(read, node.items))
                case ast.Break() | ast.Continue():
                    live = at_jump
                case ast.Assign(targets=targets):
                    live = live.difference(*map(assigned, targets)) | read(node)
                case ast.AnnAssign(value=ast.expr()) | ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                    live = (live - assigned(node)) | read(node)
                case _:
                    live = live | read(node)
        return live

    before(function.body, set(), set())
    return found
