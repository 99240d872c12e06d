"""Finds the syntax tree of a function."""

from __future__ import annotations
import __future__

import ast
import inspect
import linecache
import os
import sys
import time
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from hotloop.errors import UnsupportedError

FunctionNode = ast.FunctionDef | ast.Lambda


def _start_of_process() -> float:
    """No module was imported before it. Where the system does not tell, Hotloop's own import stands in."""
    try:
        with open("/proc/self/stat") as status:
            ticks = int(status.read().rpartition(")")[2].split()[19])
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
    except (OSError, AttributeError, IndexError, ValueError):
        return time.time()


_STARTED_AT = _start_of_process()


def syntax_of(function: FunctionType) -> FunctionNode:
    code = function.__code__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise UnsupportedError(f"{code.co_name} is asynchronous. Compile a plain function, and call it from there.")
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    text = text or next((cell for cell in _magic_cells() if _find(cell, code) and _still_defines(cell, code)), "")
    node = _find(text, code)
    if node is None or (_may_have_changed(code.co_filename) and not _still_defines(text, code)):
        if text:
            raise UnsupportedError(
                f"{code.co_filename} has changed since {code.co_name} was defined. Reload it, or restart Python."
            )
        raise UnsupportedError(
            f"The source of {code.co_name} is not available. Define it in a file or a notebook cell."
        )
    return node


def _magic_cells() -> Iterator[str]:
    """The bodies of a notebook's cells such as `%%time`, whose source IPython keeps only in its history."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    for cell in reversed(shell.history_manager.input_hist_raw if shell else []):
        if shell and cell.lstrip().startswith("%%"):
            yield shell.transform_cell(cell.lstrip().partition("\n")[2])


@lru_cache(maxsize=16)
def _functions(text: str) -> list[FunctionNode]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, FunctionNode)]
    except SyntaxError:
        return []


def _find(text: str, code: CodeType) -> FunctionNode | None:
    def starts_here(node: FunctionNode) -> bool:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        return first == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name

    found = [node for node in _functions(text) if starts_here(node)]
    if len(found) > 1:  # lambdas on one line: take the innermost whose body holds every instruction
        places = [(line or 0, start or 0) for line, _, start, end in code.co_positions() if end]
        found = [node for node in found if isinstance(node, ast.Lambda) and all(_holds(node.body, p) for p in places)]
    return found[-1] if found else None


def _holds(node: ast.expr, place: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= place <= (node.end_lineno or 0, node.end_col_offset or 0)


def _may_have_changed(path: str) -> bool:
    # A copy can keep an old time of modification, but not an old time of change.
    return os.path.exists(path) and max(os.path.getmtime(path), os.path.getctime(path)) > _STARTED_AT


def _still_defines(text: str, code: CodeType) -> bool:
    """Whether the text compiles to the code that is running. Nothing in it is executed."""

    def nested(outer: CodeType) -> Iterator[CodeType]:
        yield outer
        for constant in outer.co_consts:
            if isinstance(constant, CodeType):
                yield from nested(constant)

    def essence(outer: CodeType) -> list[object]:
        return [
            (inner.co_code, inner.co_names, inner.co_varnames, [*map(_spelling, inner.co_consts)])
            for inner in nested(outer)
        ]

    def units() -> Iterator[str | ast.Module]:
        yield text
        for statement in ast.parse(text).body:  # a notebook compiles each by itself, which can give other code
            yield ast.Module([statement], [])

    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | code.co_flags & __future__.annotations.compiler_flag
    try:
        return any(
            other.co_firstlineno == code.co_firstlineno and essence(other) == essence(code)
            for unit in units()
            for other in nested(compile(unit, code.co_filename, "exec", flags, dont_inherit=True))
        )
    except SyntaxError:
        return False


def _spelling(constant: object) -> object:
    """Tells 1 from 1.0 and 0.0 from -0.0, which `==` does not."""
    if isinstance(constant, frozenset):
        return sorted(map(repr, constant))
    return None if isinstance(constant, CodeType) else repr(constant)
