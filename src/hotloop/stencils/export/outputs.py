"""What an export gives back: the parts of the function's return value."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hotloop.kernel.expr import Expr, cast, equal, select
from hotloop.kernel.python.host import Source
from hotloop.kernel.types import I32, INDEX, Type
from hotloop.stencils.export.inputs import Argument, Inputs
from hotloop.stencils.memory import Memory
from hotloop.stencils.program import Buffer, Kind
from hotloop.stencils.reader.results import Result
from hotloop.stencils.reader.values import is_number, type_of

Part = Buffer | Source | Result
Reader = Callable[[Buffer | Source], Expr]  # gives a number, from the host or from an array without axes


@dataclass
class Choice:
    """Which of the caller's arrays the function returns, after swaps."""

    buffer: Buffer
    options: list[Buffer]


class Outputs:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.example, plan = inputs, inputs.example, inputs.example.plan
        self.numbers: dict[Argument, Callable[[Reader], Expr]] = {}
        self.arrays: dict[Argument, Buffer] = {}
        self.choices: dict[Argument, Choice] = {}
        self.arguments: list[Argument] = []
        self.sources: list[Source] = []
        self._memory, result = Memory(plan.program, {}), plan.result
        for part in _parts(result):
            if part.is_deferred:
                cause = "it assigns to an attribute, or appends to a list of the caller's"
                raise self.example.refusal(cause, "Write into an array (`x.u[...] = new`), or return the new value.")
            if part.is_rows:
                raise self.example.refusal("it has a list that grows", "Store into an array: `frames[t] = u`.")
            if part.is_view:
                raise self.example.refusal("it returns a view", "Return the whole array, or a `.copy()`.")
        if plan.recorder.fault is not None:
            assert isinstance(result, Result)
            result = result.needs[1]
        self._collect(result, "result")

    def _collect(self, part: Part, name: str) -> None:
        if isinstance(part, Source):
            if is_number(value := self.example.values[part]):
                self.sources.append(part)
                self._number(name, type_of(type(value)), lambda read: read(part))
        elif isinstance(part, Buffer):
            self._array(part, name)
        elif cell := _cell(part):
            self._number(name, cell.type, lambda read: read(cell))
        elif isinstance(built := part.build(*range(len(part.needs))), tuple | list | dict):
            labels = built if isinstance(built, dict) else getattr(built, "_fields", range(len(built)))
            for label, need in zip(labels, part.needs, strict=False):
                self._collect(need, f"{name}_{label}")
        else:  # a number whose type depends on the run
            tag, *options = filter(None, map(_cell, part.needs))
            common = Type.of(np.result_type(*(option.type.dtype for option in options)))
            self._number(name, common, partial(_chosen, tag, options, common))

    def _add(self, argument: Argument) -> Argument:
        self.arguments.append(argument)
        return argument

    def _number(self, name: str, type: Type, value: Callable[[Reader], Expr]) -> None:
        self.numbers[self._add(Argument(name, type, (), is_written=True))] = value

    def held_by(self, buffer: Buffer) -> list[Buffer]:
        """The arrays that a buffer may hold in the end."""
        circle = self._memory.program.aliases.circle(buffer) if buffer in self._memory.rebound else [buffer]
        return [array for array in self._memory.arrays if array in circle]

    def _array(self, buffer: Buffer, name: str) -> None:
        held = self.held_by(buffer)
        if all(member in self.inputs.arrays for member in held):
            if len(held) > 1:
                options = [array for array in self.inputs.arrays if array in held]
                self.choices[self._add(Argument(name, I32, (), is_written=True))] = Choice(buffer, options)
        elif any(list(member.order) != sorted(member.order) for member in held):
            raise self.example.refusal("it returns an array that is not in C order", "Return a `.copy()`.")
        else:
            shape = tuple(map(self.inputs.resolve, buffer.shape))
            self.arrays[self._add(Argument(name, buffer.type, shape, is_written=True))] = buffer


def _parts(part: Part) -> Iterator[Result]:
    if isinstance(part, Result):
        yield part
        for need in part.needs:
            yield from _parts(need)


def _cell(part: Part) -> Buffer | None:
    """The array without axes that holds a number."""
    need = part.needs[0] if isinstance(part, Result) and len(part.needs) == 1 else None
    return need if isinstance(need, Buffer) and not need.shape and need.kind is Kind.ALLOCATED else None


def _chosen(tag: Buffer, options: list[Buffer], type: Type, read: Reader) -> Expr:
    value = cast(read(options[0]), type)
    for number, option in enumerate(options[1:], 1):
        value = select(equal(cast(read(tag), INDEX), number), cast(read(option), type), value)
    return value
