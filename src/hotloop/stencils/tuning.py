"""Times schedules near the model's choice, and stores the best."""

from __future__ import annotations

import json
import linecache
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

from hotloop.errors import Error
from hotloop.kernel.python.source import syntax_of
from hotloop.stencils.backend import Backend
from hotloop.targets.cache import cache_directory, digest, store

FORMAT = 1

_BUDGET = 30.0  # seconds, after which no further schedule is tried
_SHORTEST_TRIAL = 0.02  # seconds; a quicker call is repeated
_MARGIN = 0.97  # a smaller gain is taken for noise


@dataclass(frozen=True)
class Tuning:
    schedules: tuple[Any, ...]
    seconds_before: float
    seconds: float
    trials: int

    def __repr__(self) -> str:
        return f"Tried {self.trials} schedules: {self.seconds_before:.3g} s a call before, {self.seconds:.3g} s now"


def tune(function: FunctionType, backend: Backend[Any], start: Sequence[Any]) -> Tuning:
    """Changes one setting at a time, and keeps a change that wins twice against the best so far."""

    def timer(schedules: Sequence[Any]) -> Callable[[], float]:
        time_once = backend.stopwatch(schedules)

        def seconds() -> float:
            deadline, shortest = time.perf_counter() + _SHORTEST_TRIAL, time_once()
            while time.perf_counter() < deadline:
                shortest = min(shortest, time_once())
            return shortest

        return seconds

    deadline = time.monotonic() + _BUDGET
    best, time_best = tuple(start), timer(start)
    before = shortest = min(time_best(), time_best())
    tried = {best}
    while time.monotonic() < deadline:
        options_left = (
            (*best[:place], changed, *best[place + 1 :])
            for place, group in enumerate(backend.plan.groups)
            for changed in backend.neighbours(best[place], group)
            if backend.fits(changed, group)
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

    path = _path(function, backend)
    try:
        store(path, json.dumps({"format": FORMAT, "schedules": [*map(asdict, best)]}, indent=1).encode())
    except OSError as error:
        raise Error(f"The tuning result could not be stored in {path.parent}: {error}") from error
    return Tuning(best, before, shortest, len(tried))


def _path(function: FunctionType, backend: Backend[Any]) -> Path:
    node, values = syntax_of(function), backend.call.values
    key = [
        [line.strip() for line in linecache.getlines(function.__code__.co_filename)[node.lineno - 1 : node.end_lineno]],
        [
            [shape, strides, dtype.name]
            for shape, strides, dtype, *_ in map(values.__getitem__, backend.plan.geometries.values())
        ],
        [backend.options.target, backend.options.math, *backend.hardware()],
    ]
    return cache_directory() / "tuning" / f"{digest(json.dumps(key).encode())}.json"


def recall(function: FunctionType, backend: Backend[Any]) -> list[Any] | None:
    """What `tune` found for such a call. A result that is damaged, or is for another plan, is passed over."""
    try:
        stored = json.loads(_path(function, backend).read_bytes(), object_hook=_frozen)
        schedules = [backend.revive(**fields) for fields in stored["schedules"]]
        pairs = zip(schedules, backend.plan.groups, strict=True)
        if stored["format"] == FORMAT and all(backend.fits(schedule, group) for schedule, group in pairs):
            return schedules
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    return None


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
