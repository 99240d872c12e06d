"""What a search costs before it searches: with an empty cache, and then for another instance of the same size."""

import importlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.deadlines import Deadline
from benchmarks.machine import empty_cache
from benchmarks.search.cases import Case, FlowShopCase, KnapsackCase, QueensCase
from benchmarks.search.runs import run_alone, without_figure
from benchmarks.verdicts import Verdict

MOST_SECONDS = 3
SEARCH_SECONDS = 0.05


@dataclass(frozen=True)
class RandomAssignment:
    size: int
    seed: int

    def search(self, **options: Any) -> Any:
        from hotloop.search import QuadraticAssignment, minimize

        flow, distance = np.random.default_rng(self.seed).integers(100, size=(2, self.size, self.size))
        return minimize(QuadraticAssignment(flow, distance), **options)


PAIRS = {
    "16 queens": (QueensCase(16), QueensCase(16)),
    "20 x 20 flow shop": (FlowShopCase("ta029", 2237), FlowShopCase("ta030", 2178)),
    "QAP of 12": (RandomAssignment(12, seed=1), RandomAssignment(12, seed=2)),
    "knapsack of 50": (KnapsackCase(50, seed=1), KnapsackCase(50, seed=2)),
}


def run_startup(deadline: Deadline, pairs: dict[str, tuple[Any, Any]] = PAIRS) -> Iterator[Verdict]:
    for name, (first, second) in pairs.items():
        with empty_cache():
            subject = f"{name}: first compile under {MOST_SECONDS} s"
            seconds = run_alone(deadline, _overhead, first)
            if verdict := without_figure(subject, [seconds]):
                yield verdict
                continue
            yield Verdict(subject, "met" if seconds < MOST_SECONDS else "missed", f"{seconds:.2f} s")

            subject, before = f"{name}: no compile for the next", _cached_files()
            seconds = run_alone(deadline, _overhead, second)
            added = _cached_files() - before
            yield without_figure(subject, [seconds]) or Verdict(
                subject, "missed" if added else "met", f"{seconds:.2f} s, {len(added)} new files in the cache"
            )


def _overhead(case: Case | RandomAssignment) -> float:
    """The seconds of a short call that are not spent searching."""
    importlib.import_module("hotloop.search")
    began = time.perf_counter()
    result = case.search(time_limit=SEARCH_SECONDS)
    return time.perf_counter() - began - result.seconds


def _cached_files() -> set[Path]:
    return {path for path in Path(os.environ["HOTLOOP_CACHE"]).rglob("*") if path.is_file()}
