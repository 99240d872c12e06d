"""Checks and times one contender on one case. It runs in the contender's own process."""

import importlib
import math
import timeit
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.isolation import Failure, failure_from
from benchmarks.stencils.contenders import Contender, Prepared
from benchmarks.stencils.inputs import Inputs
from benchmarks.stencils.reference import Reference, WrongResultError, check_normal

SHORTEST_TIMING_SECONDS = 0.02  # Shorter calls are timed in batches.
LEAST_TOTAL_SECONDS = 1.5  # Short runs get more repeats than were asked for, to outlast a noisy moment.
HOPELESS = 1.5  # A variant this many times slower than the best peer so far is timed only once.


@dataclass(frozen=True)
class Settings:
    threads: int | None  # None leaves each contender to its default.
    repeats: int
    check: bool


def measure(
    contender: Contender, inputs: Inputs, reference: Reference | None, settings: Settings, to_beat: float
) -> dict[str, float | Failure]:
    """The best seconds a run for each of the contender's variants."""
    module = importlib.import_module(contender.module)
    outcomes: dict[str, float | Failure] = {}
    for variant in contender.variants or module.variants(inputs.case):
        try:
            prepared = module.prepare(inputs, variant, settings.threads)
            outcomes[variant] = seconds = _check_and_time(prepared, reference, settings.repeats, to_beat)
            to_beat = min(to_beat, seconds)
        except WrongResultError as error:
            outcomes[variant] = Failure("wrong", str(error))
        except Exception as error:
            outcomes[variant] = failure_from(error)
        prepared = None  # Frees the arrays before the next variant loads its own.
    return outcomes


def _check_and_time(prepared: Prepared, reference: Reference | None, repeats: int, to_beat: float) -> float:
    field = prepared.run()  # It may compile, so it is never a timing.
    if reference is not None:
        reference.check_close(field)
        if prepared.exact_arguments is not None:
            reference.check_bits(prepared.exact_arguments)

    def run() -> None:
        nonlocal field
        field = prepared.run()

    first = timeit.timeit(run, number=1)
    if first < SHORTEST_TIMING_SECONDS:
        seconds = _best_of_batches(prepared.run, math.ceil(SHORTEST_TIMING_SECONDS / first))
        run()
    else:
        times = [first]
        while sum(times) < LEAST_TOTAL_SECONDS or (len(times) < repeats and min(times) < HOPELESS * to_beat):
            times.append(timeit.timeit(run, number=1))
        seconds = min(times)
    check_normal(field)
    return seconds


def _best_of_batches(run: Callable, calls: int) -> float:
    times: list[float] = []
    while sum(times) < LEAST_TOTAL_SECONDS:
        times.append(timeit.timeit(run, number=calls))
    return min(times) / calls
