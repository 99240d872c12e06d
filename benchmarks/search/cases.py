"""The searches that are timed. Each builds its problem, runs it, and knows its answer by other means."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.isolation import Failure
from benchmarks.search.runs import ABSENT

QUEENS_COUNTS = {8: 92, 10: 724, 16: 14_772_512, 17: 95_815_104, 20: 39_029_188_884}  # OEIS A000170.


@dataclass(frozen=True)
class QueensCase:
    n: int

    def __str__(self) -> str:
        return f"{self.n} queens"

    def search(self, **options: Any) -> Any:
        from hotloop.search import Queens, count

        return count(Queens(self.n), **options)

    def is_right(self, result: Any) -> bool:
        return result.solutions == QUEENS_COUNTS[self.n]


@dataclass(frozen=True)
class FlowShopCase:
    """From the optimum, the search only proves that nothing is better."""

    name: str
    optimum: int
    from_optimum: bool = False

    def __str__(self) -> str:
        return f"{self.name} from {'the optimum' if self.from_optimum else 'nothing'}"

    def search(self, **options: Any) -> Any:
        from hotloop.search import FlowShop, minimize

        return minimize(FlowShop.load(self.name), incumbent=self.optimum if self.from_optimum else None, **options)

    def is_right(self, result: Any) -> bool:
        if self.from_optimum and result.solution is None:
            return result.bound == self.optimum
        return result.objective == result.bound == self.optimum == self._makespan(result.solution)

    def _makespan(self, order: list[int] | None) -> int | None:
        from hotloop.search.problems.flowshop_files import read_times

        times = read_times(self.name)
        if sorted(order or ()) != list(range(len(times))):
            return None
        ends = [0] * (times.shape[1] + 1)
        for job in order:
            for machine, duration in enumerate(times[job], start=1):
                ends[machine] = max(ends[machine], ends[machine - 1]) + int(duration)
        return ends[-1]


@dataclass(frozen=True)
class KnapsackCase:
    """Strongly correlated, which is hard for Dantzig's bound: each value is its weight plus a constant."""

    items: int
    seed: int

    def __str__(self) -> str:
        return f"knapsack of {self.items} items, seed {self.seed}"

    def instance(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Weights, values and capacity. The lightest come first, as they have the most value for their weight."""
        # Unlike a Generator's, this stream is the same in every release of NumPy, and with it the time to solve.
        weights = np.sort(np.random.RandomState(self.seed).randint(1, 1001, self.items, np.int64))
        return weights, weights + 100, int(weights.sum()) // 2

    def search(self, **options: Any) -> Any:
        from examples.knapsack import Knapsack
        from hotloop.search import maximize

        return maximize(Knapsack(*self.instance()), **options)

    def is_right(self, result: Any) -> bool:
        return result.objective == self.optimum()

    def optimum(self) -> int:
        """By dynamic programming."""
        weights, values, capacity = self.instance()
        best = np.zeros(capacity + 1, np.int64)
        for weight, value in zip(weights, values, strict=True):
            best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
        return int(best[-1])


Case = QueensCase | FlowShopCase | KnapsackCase


def read_optima() -> dict[str, int] | Failure:
    path = Path(os.environ.get("HOTLOOP_DATA", ""), "search", "optima.csv")
    if not path.is_file():
        return Failure(ABSENT, "HOTLOOP_DATA does not name a folder with search/optima.csv")
    with path.open(encoding="utf-8", newline="") as file:
        return {row["instance"]: int(row["optimum"]) for row in csv.DictReader(file) if row["status"] == "optimal"}
