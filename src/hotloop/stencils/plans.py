"""A plan serves every call whose guards hold. An executable is a plan made ready for one set of sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from operator import itemgetter
from types import FunctionType
from typing import Any

import numpy as np

from hotloop.kernel import ir
from hotloop.kernel.expr import Expr, const, variables
from hotloop.kernel.python.host import Replay, Source
from hotloop.stencils.assumptions import Assumptions
from hotloop.stencils.cpu.driver import TAGS, WORKSPACE, Driver, are_apart
from hotloop.stencils.cpu.schedule import Schedule
from hotloop.stencils.cpu.sweeps import Arithmetic
from hotloop.stencils.groups import groups_of, plan
from hotloop.stencils.memory import Memory
from hotloop.stencils.passes import optimize
from hotloop.stencils.program import Buffer, Kind, identifier, statements, used
from hotloop.stencils.reader.given import geometry, layout_of
from hotloop.stencils.reader.reading import read
from hotloop.stencils.reader.results import Result
from hotloop.targets.cpu.compiler import Kernel
from hotloop.targets.cpu.dialect import CpuPrinter
from hotloop.targets.cpu.workspace import allocator

MISMATCH = object()  # what an executable returns for a call that it cannot serve

_SPECIAL_KERNELS = 3  # after this many, small arrays share a kernel with run-time strides
_SMALL = 1 << 22  # elements


@dataclass(frozen=True)
class Call:
    """One call, as a plan that serves it sees it."""

    values: dict[Source, Any]
    assumptions: Assumptions  # with this call's samples


class Plan:
    def __init__(self, function: FunctionType, arguments: Sequence[Any], keywords: Sequence[str]) -> None:
        reading = read(function, arguments, keywords)
        self.name, self.recorder, self.result = function.__name__, reading.recorder, reading.result
        self.program, self.host = self.recorder.program, self.recorder.host
        optimize(self.program)
        self.steps = plan(self.program, self.program.body)
        self.groups = groups_of(self.steps)

        given, circle = self.recorder.given, self.program.aliases.circle
        written = {member for statement in statements(self.program.body) for member in circle(statement.buffer)}
        self.written_sources = [source for buffer, source in given.items() if buffer in written]
        self.buffers = [*used(self.program.body), *self.program.results]
        self.apart = [(a, b) for a, b in self.recorder.apart if written & {a, b} and {a, b} <= {*self.buffers}]
        self.geometries = {buffer: self.host.apply(geometry, source) for buffer, source in given.items()}
        self.layouts = {buffer: layout_of(self.recorder, buffer) for buffer in given}
        wanted = [*self.recorder.inputs.values(), *given.values(), *self.geometries.values()]
        self._replay = Replay(self.host, wanted, self.host.pinned)
        self._drivers: dict[object, tuple[Driver, ir.Function]] = {}
        self._kernels: dict[ir.Function, Kernel] = {}
        self.host.forget_samples()

    def match(self, arguments: Sequence[Any]) -> Call | None:
        found = self._replay(arguments)
        if found is None:
            return None
        values = dict(zip(self._replay.sources, found, strict=True))
        inputs, given = self.recorder.inputs, self.recorder.given
        samples = {symbol: const(values[inputs[symbol]]) for symbol in self.program.assumptions.samples}
        if any(not -(2**63) <= sample.attr < 2**63 for sample in samples.values()):
            return None
        assumptions = replace(self.program.assumptions, samples=samples, guards={})
        if not all(map(assumptions.sample, self.program.assumptions.guards)):
            return None
        if any(np.may_share_memory(values[given[a]], values[given[b]]) for a, b in self.apart):
            return None
        return Call(values, assumptions)

    def driver(self, call: Call, schedules: Sequence[Schedule], arithmetic: Arithmetic) -> tuple[Driver, ir.Function]:
        assumptions = call.assumptions
        shapes = tuple(schedule.shape for schedule in schedules)
        sizes = {symbol: assumptions.samples[symbol] for symbol in assumptions.sizes}
        driver = Driver(self.steps, shapes, Memory(self.program, sizes), arithmetic)
        is_small = all(prod(map(assumptions.sample, array.shape)) < _SMALL for array in driver.memory.arrays)
        if driver.identity not in self._drivers and len(self._drivers) >= _SPECIAL_KERNELS and is_small:
            driver = Driver(self.steps, shapes, Memory(self.program, {}), arithmetic)
        if driver.identity not in self._drivers:
            # An executable is for one set of sizes, so only what involves other symbols is left to check.
            guards = [guard for guard in self.program.assumptions.guards if {*variables(guard)} - assumptions.sizes]
            guards += [are_apart(driver.memory, a, b) for a, b in self.apart]
            self._drivers[driver.identity] = driver, driver.function(identifier(self.name, 0), guards)
        return self._drivers[driver.identity]

    def source(self, call: Call, schedules: Sequence[Schedule], arithmetic: Arithmetic) -> str:
        _, function = self.driver(call, schedules, arithmetic)
        return CpuPrinter().source(function, function.parameters)

    def executable(
        self,
        call: Call,
        schedules: Sequence[Schedule],
        arithmetic: Arithmetic,
        stand_ins: Mapping[Source, Any] | None = None,
    ) -> Callable[[Any], Any]:
        """A function of the arguments that runs the kernel and gives the return value, or else gives `MISMATCH`.

        `stand_ins` are arrays that the kernel is given in place of the caller's.
        """
        driver, function = self.driver(call, schedules, arithmetic)
        memory, assumptions, inputs = driver.memory, call.assumptions, self.recorder.inputs
        settings, workspace = driver.settings(schedules, assumptions)
        settings |= {symbol: assumptions.sample(symbol) for symbol in assumptions.sizes}
        settings = {parameter: settings[parameter] for parameter in function.parameters if parameter in settings}
        passed = {inputs[p]: p for p in function.parameters if p in inputs and p not in settings}
        passed |= {source: memory.pointer(buffer) for buffer, source in self.recorder.given.items()}
        replay = Replay(self.host, [*passed, *_sources(self.result)], self._pins(call))

        makers = {
            memory.pointer(array): _maker(array, assumptions)
            for array in memory.arrays
            if array.kind is Kind.ALLOCATED and array not in driver.hidden
        }
        if WORKSPACE in function.parameters:
            makers[WORKSPACE] = allocator(workspace)
        if TAGS in function.parameters:
            makers[TAGS] = partial(np.empty, len(self.program.results), np.int64)
        arguments: list[Expr | None] = [*map(passed.get, replay.sources), *settings, *makers]
        if function not in self._kernels:
            self._kernels[function] = Kernel(function, arguments)
        run, constants, allocations = self._kernels[function].run, list(settings.values()), list(makers.values())
        result = _builder(self.result, replay, memory, arguments)

        fetch = partial(_with_stand_ins, replay, stand_ins) if stand_ins else replay.__call__

        def execute(given: Sequence[Any]) -> Any:
            values = fetch(given)
            if values is None:
                return MISMATCH
            values += constants
            for allocate in allocations:
                values.append(allocate())
            return MISMATCH if run(values) else result(values)

        return execute

    def _pins(self, call: Call) -> dict[Source, Any]:
        """Besides the plan's: every size. The caller has sorted calls by the geometry of plain array arguments."""
        pins = dict(self.host.pinned)
        for buffer, source in self.recorder.given.items():
            del pins[self.layouts[buffer]]
            if source not in self.host.arguments or type(call.values[source]) is not np.ndarray:
                pins[self.geometries[buffer]] = call.values[self.geometries[buffer]]
        extents = [extent for buffer in self.buffers for extent in buffer.shape]
        extents += [extent for statement in statements(self.program.body) for extent in statement.extents]
        for symbol in variables(*extents):
            if symbol not in call.assumptions.sizes:
                pins[self.recorder.inputs[symbol]] = call.values[self.recorder.inputs[symbol]]
        return pins


def _with_stand_ins(replay: Replay, stand_ins: Mapping[Source, Any], arguments: Sequence[Any]) -> list[Any] | None:
    values = replay(arguments)
    return values and [stand_ins.get(source, value) for source, value in zip(replay.sources, values, strict=True)]


def _maker(array: Buffer, assumptions: Assumptions) -> Callable[[], Any]:
    shape, order = [assumptions.sample(extent) for extent in array.shape], list(array.order)
    if order in (sorted(order), sorted(order, reverse=True)):
        return partial(np.empty, shape, array.type.dtype, "C" if order == sorted(order) else "F")
    return lambda: np.empty([shape[axis] for axis in order], array.type.dtype).transpose(np.argsort(order))


def _sources(result: Buffer | Source | Result) -> list[Source]:
    if isinstance(result, Result):
        return [source for need in result.needs for source in _sources(need)]
    return [result] if isinstance(result, Source) else []


def _builder(
    result: Buffer | Source | Result, replay: Replay, memory: Memory, arguments: list[Expr | None]
) -> Callable[[list[Any]], Any]:
    """A function that picks the return value out of the kernel's arguments."""
    if isinstance(result, Source):
        return itemgetter(replay.places[result])
    if isinstance(result, Result):
        build, parts = result.build, [_builder(need, replay, memory, arguments) for need in result.needs]
        return lambda values: build(*[part(values) for part in parts])
    if result not in memory.rebound:
        return itemgetter(arguments.index(memory.pointer(result)))
    circle = memory.program.aliases.circle(result)
    places = {tag: arguments.index(memory.pointer(array)) for tag, array in enumerate(memory.arrays) if array in circle}
    tags, number = arguments.index(TAGS), memory.program.results.index(result)
    return lambda values: values[places[values[tags].item(number)]]
