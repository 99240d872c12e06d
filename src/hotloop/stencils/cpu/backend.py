"""Runs a plan on the processor."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop.kernel import ir
from hotloop.kernel.expr import Expr
from hotloop.kernel.python.host import Replay, Source
from hotloop.stencils.backend import Backend
from hotloop.stencils.cpu import model
from hotloop.stencils.cpu.driver import TAGS, WORKSPACE, CpuDriver
from hotloop.stencils.cpu.schedule import MOST_THREADS, WHOLE, Schedule, Shape, Tiling
from hotloop.stencils.cpu.sweeps import Arithmetic
from hotloop.stencils.groups import Group
from hotloop.stencils.memory import Memory
from hotloop.stencils.plans import MISMATCH, maker
from hotloop.stencils.program import Buffer, Kind
from hotloop.stencils.reader.results import Getter, builder
from hotloop.targets.arrays import reach
from hotloop.targets.cpu.compiler import Kernel
from hotloop.targets.cpu.dialect import CpuPrinter
from hotloop.targets.cpu.machine import this_machine, usable_cores
from hotloop.targets.cpu.workspace import allocator

if TYPE_CHECKING:
    from hotloop.stencils.explanation import Explanation


class CpuBackend(Backend[Schedule]):
    @property
    def threads(self) -> int:
        return min(int(self.options.threads or usable_cores()), MOST_THREADS)

    def choose(self) -> list[Schedule]:
        return [model.choose(group, self.call.assumptions, this_machine(), self.threads) for group in self.plan.groups]

    def driver(self, schedules: Sequence[Schedule]) -> CpuDriver:
        shapes = [schedule.shape for schedule in schedules]
        arithmetic = Arithmetic(this_machine(), self.options.is_fast)
        return self.plan.driver(
            self.call, self.call.sizes, lambda memory: CpuDriver(self.plan, memory, shapes, arithmetic)
        )

    def explain(self, schedules: Sequence[Schedule]) -> Explanation:
        from hotloop.stencils.cpu.explanation import CpuExplainer

        function = self.driver(schedules).function
        return CpuExplainer(self, schedules).explanation(CpuPrinter().source(function, function.parameters))

    def executable(
        self, schedules: Sequence[Schedule], stand_ins: Mapping[Source, Any] | None = None
    ) -> Callable[[Any], Any]:
        """`stand_ins` are arrays that the kernel is given in place of the caller's."""
        plan, driver = self.plan, self.driver(schedules)
        function, memory, assumptions, inputs = (
            driver.function,
            driver.memory,
            self.call.assumptions,
            plan.recorder.inputs,
        )
        settings, workspace = driver.settings(schedules, assumptions)
        settings |= {symbol: assumptions.sample(symbol) for symbol in assumptions.sizes}
        settings = {parameter: settings[parameter] for parameter in function.parameters if parameter in settings}
        passed = {inputs[p]: p for p in function.parameters if p in inputs and p not in settings}
        passed |= {source: memory.pointer(buffer) for buffer, source in plan.recorder.given.items()}
        replay = plan.replay(self.call, passed)

        makers = {
            memory.pointer(array): maker(array, assumptions)
            for array in memory.arrays
            if array.kind is Kind.ALLOCATED and array not in driver.hidden
        }
        if WORKSPACE in function.parameters:
            makers[WORKSPACE] = allocator(workspace)
        if ir.HOST in function.parameters:
            makers[ir.HOST] = lambda: lambda number: driver.handovers[number].action()
        if TAGS in function.parameters:
            makers[TAGS] = partial(np.empty, len(plan.program.results), np.int64)
        arguments: list[Expr | None] = [*map(passed.get, replay.sources), *settings, *makers]
        driver.kernel = driver.kernel or Kernel.of(function, arguments)
        run, constants, allocations = driver.kernel.run, list(settings.values()), list(makers.values())
        result = builder(plan.result, partial(_getter, replay, memory, arguments))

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

    @cached_property
    def _copies(self) -> dict[Source, Any]:
        return {source: _strided_like(self.call.values[source]) for source in self.plan.written.values()}

    def stopwatch(self, schedules: Sequence[Schedule]) -> Callable[[], float]:
        execute, values = self.executable(schedules, self._copies), self.call.values
        arguments = [values[source] for source in self.plan.host.arguments]

        def time_once() -> float:
            for source, copy in self._copies.items():
                np.copyto(copy, values[source])
            began = time.perf_counter()
            execute(arguments)
            return time.perf_counter() - began

        return time_once

    def neighbours(self, schedule: Schedule, group: Group) -> Iterator[Schedule]:
        """The changes that need no compile come first."""
        loop, shape = group.loop, schedule.shape
        is_single = loop is None or self.call.count(loop) == 1
        tiling = schedule.single if is_single else schedule.deep
        tilings = []
        for factor in (2, 0.5):
            if not is_single and tiling.depth < 1024:
                tilings.append(replace(tiling, depth=int(tiling.depth * factor)))
            tilings.append(replace(tiling, columns=int(tiling.columns * factor)))
            for place, size in enumerate(tiling.sizes):
                if size != WHOLE:
                    sizes = (*tiling.sizes[:place], int(size * factor), *tiling.sizes[place + 1 :])
                    tilings.append(replace(tiling, sizes=sizes))
        for changed in tilings:
            yield replace(schedule, single=changed) if is_single else replace(schedule, deep=changed)
        shapes = [replace(shape, rows=rows) for rows in (1, 2, 3)]
        shapes += [replace(shape, streams=streams) for streams in (0, 6, 8)]
        if loop is None:
            shapes.append(replace(shape, prefetches=not shape.prefetches))
            shapes.append(replace(shape, bypasses_cache=not shape.bypasses_cache))
        yield from (replace(schedule, shape=changed) for changed in shapes)

    def fits(self, schedule: Schedule, group: Group) -> bool:
        return schedule.fits(group)

    def revive(self, **fields: Any) -> Schedule:
        parts = Shape(**fields.pop("shape")), Tiling(**fields.pop("single")), Tiling(**fields.pop("deep"))
        return Schedule(*parts, **fields)

    def hardware(self) -> list[Any]:
        return [self.threads, this_machine().identity]


def _with_stand_ins(replay: Replay, stand_ins: Mapping[Source, Any], arguments: Sequence[Any]) -> list[Any] | None:
    values = replay(arguments)
    return values and [stand_ins.get(source, value) for source, value in zip(replay.sources, values, strict=True)]


def _strided_like(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    low, high = reach(array.shape, array.strides, array.itemsize)
    return np.ndarray(array.shape, array.dtype, np.empty(high - low, np.uint8), -low, array.strides) if high else array


def _getter(replay: Replay, memory: Memory, arguments: list[Expr | None], part: Buffer | Source) -> Getter:
    """A function that picks a part of the return value out of the kernel's arguments."""
    if isinstance(part, Source):
        return itemgetter(replay.places[part])
    if part not in memory.rebound:
        return itemgetter(arguments.index(memory.pointer(part)))
    circle = memory.program.aliases.circle(part)
    places = {tag: arguments.index(memory.pointer(array)) for tag, array in enumerate(memory.arrays) if array in circle}
    tags, number = arguments.index(TAGS), memory.program.results.index(part)
    return lambda values: values[places[values[tags].item(number)]]
