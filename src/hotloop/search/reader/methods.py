"""Reads the expressions of a problem's methods: its data, lists, and calls of libraries."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.kernel.expr import Expr, variables
from hotloop.kernel.python.evaluator import NeedsConstantError, Recorded
from hotloop.kernel.python.frames import Frame
from hotloop.kernel.python.host import Host, Source
from hotloop.kernel.python.outside import Helper, Partial
from hotloop.kernel.python.source import FunctionNode
from hotloop.search.reader import numbers, routines
from hotloop.search.reader.arrays import Array, as_array, checked_index
from hotloop.search.reader.flow import FlowReader
from hotloop.search.reader.instance import Instance
from hotloop.search.reader.library import ARRAY_METHODS, Library, Span, Stream, span_of
from hotloop.search.reader.numbers import Number
from hotloop.search.reader.recorder import Hints, Width


class MethodReader(FlowReader):
    def __init__(self, problem: Any, width: Width, hints: Hints, sizes: Callable[[Any], set[int]]) -> None:
        super().__init__(Host([Source(problem)]), width, hints)
        self.outside = self.instance = Instance(self.host, self.recorder, sizes)
        self.problem = self.outside.convert(self.host.arguments[0], "self")
        self.functions: set[FunctionNode] = set()  # of the user's
        self._library = Library(self.recorder, self._read)
        self._lists: dict[int, tuple[list[Any], Hashable]] = {}  # and the hint that would make each an array

    def adopt(self, source: Source, name: str) -> Any:
        return self.instance.data(source, name)

    def _read(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        if getattr(function, "__module__", "") == routines.__name__:
            function = self.outside.adopt(Source(function), function.__name__)
        return self.call(function, list(arguments), keywords)

    def items_of(self, method: Any, arguments: list[Any], keywords: dict[str, Any]) -> Stream:
        """What a method yields, or returns."""
        while isinstance(method, Partial):
            method, arguments = method.function, [*method.arguments, *arguments]
        if not isinstance(method, Helper):
            raise UnsupportedError("children must be a Python function.")
        return self.as_generator(self.outside.closure_of(method.source).frame(arguments, keywords))

    def run_body(self, frame: Frame) -> None:
        if frame.filename != routines.__file__:
            self.functions.add(frame.function)
        super().run_body(frame)

    def locate(self, error: Exception, filename: str, line: int) -> None:
        if filename != routines.__file__:
            super().locate(error, filename, line)

    def call_library(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if "key" in keywords and not callable(keywords["key"]):
            keywords["key"] = partial(self._read, keywords["key"])
        if isinstance(function, partial) and function.func == self._read:
            return function(*arguments, **keywords)
        return self._library.call(function, arguments, keywords)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Array) and name in ARRAY_METHODS:
            return Partial(getattr(np, name), (owner,))
        if isinstance(owner, Recorded) and name not in owner.ATTRIBUTES:
            advice = "Its length must be fixed: keep a count beside it." if name == "append" else "Write it as a loop."
            raise UnsupportedError(f"`.{name}` of {numbers.describe(owner)} cannot be compiled. {advice}")
        if isinstance(owner, int) and name in Number.ATTRIBUTES:
            return getattr(np.int64(owner) if name == "item" else owner, name)
        return super().attribute(owner, name)

    def evaluate(self, node: ast.expr, frame: Frame) -> Any:
        value = super().evaluate(node, frame)
        if type(value) is list and isinstance(node, ast.List | ast.ListComp | ast.BinOp | ast.Call):
            hint = self._lists.setdefault(id(value), (value, ("is an array", *self.trail, node)))[1]
            if hint in self.recorder.hints.known:
                with self._at(node):
                    return self._library.call(list, [as_array(self.recorder, value)], {})
        return value

    def _make_array(self, items: Any) -> None:
        """In the next reading."""
        if id(items) in self._lists:
            self.recorder.hints.learn(self._lists[id(items)][1])

    def item(self, container: Any, key: Any) -> Any:
        if isinstance(container, Span | range) and not isinstance(key, slice) and (span := span_of(container)):
            return span.item(span.start + checked_index(self.recorder, key, span.length))
        if isinstance(key, Number) and isinstance(container, list | tuple):
            if all(map(numbers.is_number, container)):
                return as_array(self.recorder, container)[key]
            self._make_array(container)
        return super().item(container, key)

    def set_item(self, container: Any, key: Any, value: Any) -> None:
        try:
            super().set_item(container, key, value)
        except NeedsConstantError:
            self._make_array(container)
            raise

    def compare(self, left: Any, ops: Sequence[ast.cmpop], others: Sequence[ast.expr], frame: Frame) -> Any:
        if len(ops) > 1 or not isinstance(ops[0], ast.In | ast.NotIn) or not numbers.is_number(left):
            return super().compare(left, ops, others, frame)
        found = self._read(routines.holds, self.consumed(others[0], frame), left)
        return found if isinstance(ops[0], ast.In) else numbers.negation(found)

    def make_constant(self, value: Expr) -> None:
        """In the next reading, if unrolling loops and compiling in the instance's numbers can do that."""
        pending, seen = variables(value), set()
        while pending:
            if (variable := pending.pop()) not in seen:
                seen.add(variable)
                pending += variables(*self.recorder.origins.get(variable, ()))
        hints = self.counters | self.instance.hints
        if all(variable in hints or variable in self.recorder.origins for variable in seen):
            for variable in seen & hints.keys():
                self.recorder.hints.learn(hints[variable])
