"""The syntax of generators and comprehensions."""

from __future__ import annotations

import ast
from functools import lru_cache

from hotloop.errors import UnsupportedError

_FIRST = "_first_items_"  # what the outermost loop runs over, which Python evaluates at once


@lru_cache(maxsize=1024)
def is_generator(function: ast.AST) -> bool:
    pending = list(ast.iter_child_nodes(function))
    while pending:
        if isinstance(node := pending.pop(), ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)
    return False


@lru_cache(maxsize=1024)
def as_function(node: ast.ListComp | ast.GeneratorExp) -> ast.FunctionDef:
    """A comprehension as the generator that it stands for. The same one each time, since hints are kept by syntax."""
    if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node.elt)):
        raise UnsupportedError("`:=` cannot be compiled in a comprehension's result. Write a loop.")
    body: ast.stmt = ast.Expr(ast.Yield(node.elt))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        items = ast.Name(_FIRST, ast.Load()) if clause is node.generators[0] else clause.iter
        body = ast.For(clause.target, items, [body], [])
    function = ast.parse("def items(first): pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.args.args[0].arg, function.body = _FIRST, [body]
    return ast.fix_missing_locations(ast.copy_location(function, node))


@lru_cache(maxsize=1024)
def with_generator(call: ast.Call) -> ast.Call:
    """A call of a list comprehension, with a generator in its place."""
    (items,) = call.args
    assert isinstance(items, ast.ListComp)
    generator = ast.copy_location(ast.GeneratorExp(items.elt, items.generators), items)
    return ast.copy_location(ast.Call(call.func, [generator], call.keywords), call)
