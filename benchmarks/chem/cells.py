"""The work that every contender does: the cells, interval and tolerances of KPP's driver."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from benchmarks.chem.problems import DAY_SECONDS, Problem

INTERVAL_SECONDS = 1200.0
RTOL, ATOL = 1e-3, 1.0


@dataclass(frozen=True)
class Cells:
    """Each array has a row for each cell. Given `rates` are held; otherwise they follow from `inputs`."""

    conc: Any
    inputs: dict[str, Any] | None = None
    rates: Any = None
    first_step: Any = None

    def __len__(self) -> int:
        return len(self.conc)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        def pick(value: Any) -> Any:
            return value[rows] if np.ndim(value) else value

        inputs = self.inputs and {name: pick(value) for name, value in self.inputs.items()}
        return Cells(self.conc[rows], inputs, pick(self.rates), pick(self.first_step))

    def repeated(self, count: int) -> Self:
        return self[np.arange(count) % len(self)]

    def integrate(self, solver: Any, seconds: float = INTERVAL_SECONDS) -> Any:
        return solver.integrate(self.conc, 0, seconds, inputs=self.inputs, rates=self.rates, first_step=self.first_step)

    def with_rates_held(self, solver: Any) -> Self:
        return Cells(self.conc, None, solver.rates(self.conc, 0, inputs=self.inputs), self.first_step)

    def warmed(self, solver: Any) -> Self:
        """One interval later, with the step sizes carried over."""
        result = self.with_rates_held(solver).integrate(solver)
        return Cells(result.conc, self.inputs, None, result.next_step)


def make_solver(mechanism: Any, tolerance_factor: float = 1, **options: Any) -> Any:
    from hotloop import chem

    return chem.Solver(
        mechanism, method="rodas3", rtol=RTOL * tolerance_factor, atol=ATOL * tolerance_factor, **options
    )


def draw_cells(problem: Problem, mechanism: Any, count: int) -> Cells:
    """From the driver's random numbers. KPP orders species its own way, so the factors fall on other species."""
    variables = mechanism.variable_count
    draws = driver_random_numbers(count * (2 + variables)).reshape(count, -1)
    conc = np.tile(mechanism.initial, (count, 1))
    for name, amount in problem.amounts.items():
        conc[:, mechanism.column(name)] = amount
    conc[:, :variables] *= 2 ** (2 * draws[:, 2:] - 1)
    return Cells(conc, {"TEMP": 250 + 60 * draws[:, 0], **problem.inputs_at(DAY_SECONDS * draws[:, 1])})


def driver_random_numbers(count: int, seed: int = 12345) -> np.ndarray:
    """Park and Miller's generator."""
    multiplier, modulus = 48271, 2**31 - 1
    states = np.array([seed * multiplier % modulus], np.int64)
    while len(states) < count:
        states = np.concatenate([states, states * pow(multiplier, len(states), modulus) % modulus])
    return states[:count] / modulus
