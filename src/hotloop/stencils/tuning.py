"""Times schedules near the model's choice, and stores the best."""

from __future__ import annotations

import json
import linecache
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from hotloop.errors import Error
from hotloop.kernel.python.source import syntax_of
from hotloop.stencils.cpu.schedule import WHOLE, Schedule, Shape, Tiling
from hotloop.stencils.groups import Group
from hotloop.stencils.options import Options
from hotloop.stencils.plans import Call, Plan
from hotloop.targets.cache import cache_directory, digest, store
from hotloop.targets.cpu.machine import this_machine

FORMAT = 1

_BUDGET = 30.0  # seconds, after which no further schedule is tried
_SHORTEST_TRIAL = 0.02  # seconds; a quicker call is repeated
_MARGIN = 0.97  # a smaller gain is taken for noise


@dataclass(frozen=True)
class Tuning:
    schedules: tuple[Schedule, ...]
    seconds_before: float
    seconds: float
    trials: int

    def __repr__(self) -> str:
        return f"Tried {self.trials} schedules: {self.seconds_before:.3g} s a call before, {self.seconds:.3g} s now"


def tune(function: FunctionType, plan: Plan, call: Call, start: Sequence[Schedule], options: Options) -> Tuning:
    """Changes one setting at a time, and keeps a change that wins twice against the best so far."""
    originals = {source: call.values[source] for source in plan.written_sources}
    copies = {source: _strided_like(array) for source, array in originals.items()}

    def timer(schedules: Sequence[Schedule]) -> Callable[[], float]:
        execute = plan.executable(call, schedules, options.arithmetic(), copies)
        arguments = [call.values[source] for source in plan.host.arguments]

        def seconds() -> float:
            times: list[float] = []
            deadline = time.perf_counter() + _SHORTEST_TRIAL
            while not times or time.perf_counter() < deadline:
                for source, copy in copies.items():
                    np.copyto(copy, originals[source])
                began = time.perf_counter()
                execute(arguments)
                times.append(time.perf_counter() - began)
            return min(times)

        return seconds

    deadline = time.monotonic() + _BUDGET
    best, time_best = tuple(start), timer(start)
    before = shortest = min(time_best(), time_best())
    tried = {best}
    while time.monotonic() < deadline:
        options_left = (
            (*best[:place], changed, *best[place + 1 :])
            for place, group in enumerate(plan.groups)
            for changed in _neighbours(best[place], group, call)
            if changed.fits(group)
        )
        trial = next((schedules for schedules in options_left if schedules not in tried), None)
        if trial is None:
            break
        tried.add(trial)
        time_trial = timer(trial)
        if time_trial() < _MARGIN * shortest:
            shortest, again = time_best(), time_trial()
            if again < _MARGIN * shortest:
                best, time_best, shortest = trial, time_trial, again

    path = _path(function, plan, call, options)
    try:
        store(path, json.dumps({"format": FORMAT, "schedules": [*map(asdict, best)]}, indent=1).encode())
    except OSError as error:
        raise Error(f"The tuning result could not be stored in {path.parent}: {error}") from error
    return Tuning(best, before, shortest, len(tried))


def _strided_like(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    if array.size == 0:
        return array
    memory = np.empty(sum(map(abs, reaches)) + array.itemsize, np.uint8)
    return np.ndarray(array.shape, array.dtype, memory, -sum(min(reach, 0) for reach in reaches), array.strides)


def _neighbours(schedule: Schedule, group: Group, call: Call) -> Iterator[Schedule]:
    """The changes that need no compile come first."""
    assumptions, loop, shape = call.assumptions, group.loop, schedule.shape
    is_single = loop is None or (assumptions.is_known(loop.count) and assumptions.sample(loop.count) == 1)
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


def _path(function: FunctionType, plan: Plan, call: Call, options: Options) -> Path:
    node = syntax_of(function)
    arrays = [call.values[source] for source in plan.recorder.given.values()]
    key = [
        [line.strip() for line in linecache.getlines(function.__code__.co_filename)[node.lineno - 1 : node.end_lineno]],
        [[array.shape, array.strides, array.dtype.name] for array in arrays],
        [options.target, options.math, options.thread_count(), this_machine().identity],
    ]
    return cache_directory() / "tuning" / f"{digest(json.dumps(key).encode())}.json"


def recall(function: FunctionType, plan: Plan, call: Call, options: Options) -> list[Schedule] | None:
    """What `tune` found for such a call. A result that is damaged, or is for another plan, is passed over."""
    try:
        stored = json.loads(_path(function, plan, call, options).read_bytes())
        schedules = [_schedule(**fields) for fields in stored["schedules"]]
        if stored["format"] == FORMAT and all(s.fits(g) for s, g in zip(schedules, plan.groups, strict=True)):
            return schedules
    except (OSError, ValueError, TypeError, KeyError):
        pass
    return None


def _schedule(shape: dict[str, Any], single: dict[str, Any], deep: dict[str, Any], **rest: int) -> Schedule:
    def frozen(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: tuple(value) if isinstance(value, list) else value for name, value in dict(fields).items()}

    return Schedule(Shape(**frozen(shape)), Tiling(**frozen(single)), Tiling(**frozen(deep)), **rest)
