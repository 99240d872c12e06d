"""Reads one call of a function."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from hotloop.errors import Error
from hotloop.kernel.expr import select
from hotloop.kernel.python.evaluator import Evaluator, NeedsConstantError
from hotloop.kernel.python.frames import Frame
from hotloop.kernel.python.host import Host, Source
from hotloop.kernel.types import BOOL, INDEX
from hotloop.stencils.program import Buffer, Kind, statements
from hotloop.stencils.reader import arithmetic, given, indexing, library
from hotloop.stencils.reader.loops import LoopReader
from hotloop.stencils.reader.recorder import Recorder
from hotloop.stencils.reader.results import Result, result_of
from hotloop.stencils.reader.values import Scalar, View, is_number, kind_of, type_of


@dataclass(frozen=True)
class Reading:
    recorder: Recorder
    result: Buffer | Source | Result


def read(function: FunctionType, arguments: Sequence[Any], keywords: Sequence[str]) -> Reading:
    """`keywords` names the last of the arguments."""
    host = Host([Source(argument) for argument in arguments])
    reader = Reader(host)
    code, positional = function.__code__, len(arguments) - len(keywords)
    names = [*code.co_varnames[: code.co_argcount], *["argument"] * positional][:positional] + list(keywords)
    values = [reader.outside.adopt(source, name) for source, name in zip(host.arguments, names, strict=True)]
    helper = reader.outside.adopt(Source(function), code.co_name)
    value = reader.call(helper, values[:positional], dict(zip(keywords, values[positional:], strict=True)))
    recorder = reader.recorder
    reader.place = (code.co_filename, code.co_firstlineno)
    result = result_of(recorder, value)
    for statement in statements(recorder.program.body):  # a swap may have brought a read-only array to a write
        given.check_writable(recorder, statement.buffer)
    return Reading(recorder, result)


class Reader(Evaluator):
    """The evaluator, with views and symbolic numbers as its values."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.recorder = Recorder(host, lambda: self.place)
        self._values: dict[Source, Any] = {}

    def adopt(self, source: Source, name: str) -> Any:
        if source not in self._values:
            adopt = given.adopt_array if isinstance(source.sample, np.ndarray) else given.adopt_number
            self._values[source] = adopt(self, source, name)
        return self._values[source]

    def outer_values(self) -> list[Any]:
        """What any code can come by again, unlike the arguments."""
        return [value for source, value in self._values.items() if source not in self.host.arguments]

    def operate(self, function: Callable[..., Any], ufunc: np.ufunc, operands: list[Any], out: Any = None) -> Any:
        return arithmetic.operate(self, function, ufunc, operands, out)

    def call_library(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        return library.call_library(self, function, arguments, keywords)

    def subscript(self, view: View, key: Any) -> Any:
        return indexing.subscript(view, key)

    def store(self, view: View, key: Any, value: Any) -> None:
        arithmetic.store(indexing.view_of(view, key), value)

    def named(self, value: Any, name: str) -> None:
        if isinstance(value, View) and value.buffer.kind is Kind.ALLOCATED and not value.buffer.name:
            value.buffer.name = name

    def loop(self, node: ast.For, iterable: Any, frame: Frame) -> None:
        if isinstance(iterable, range):
            iterable = library.Range(iterable.start, iterable.stop, iterable.step)
        if isinstance(iterable, library.Range):
            LoopReader(self, node, iterable, frame).read()
        else:
            self.unroll(node, iterable, frame)

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        if not isinstance(condition, Scalar) or condition.source is not None:
            return if_true() if condition else if_false()
        test, block = arithmetic.value_of(self, condition, BOOL), self.recorder.block
        refusal = NeedsConstantError(
            "A choice made while the kernel runs must be between numbers of one type, with no indexing. Use np.where.",
            test,
        )
        length = len(block)
        try:
            options = [if_true(), if_false()]
        except (Error, ArithmeticError):
            raise refusal from None
        kinds = {kind_of(option) for option in options}
        kind, *others = [float] if kinds == {int, float} else kinds
        if others or len(block) > length or not all(map(is_number, options)):
            raise refusal
        type = INDEX if kind is int else type_of(kind)
        return Scalar(self, select(test, *(arithmetic.value_of(self, option, type) for option in options)), kind)
