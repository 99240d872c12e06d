"""What timing one contender yields."""

import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass

LEAST_REPEATS = 3  # As in KPP's driver.
LEAST_SECONDS = 0.7


@dataclass(frozen=True)
class Timing:
    """Each figure is a mean over the cells."""

    seconds: float
    steps: float
    error: float | None  # In tolerances. None if the contender does not show its results.
    variant: str = ""


def best_seconds(
    run: Callable[[], object], least_seconds: float = 0, clock: Callable[[], float] = time.perf_counter
) -> float:
    seconds, end = [], time.perf_counter() + (least_seconds or LEAST_SECONDS)
    while len(seconds) < LEAST_REPEATS or time.perf_counter() < end:
        seconds.append(timeit.timeit(run, timer=clock, number=1))
    return min(seconds)
