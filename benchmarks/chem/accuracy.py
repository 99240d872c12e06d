"""How far a result is from a much tighter solution of the same cells."""

from typing import Any

import numpy as np

from benchmarks.chem.cells import ATOL, RTOL, Cells, make_solver

CHECKED_CELLS = 128
REFERENCE_TOLERANCE_FACTOR = 1e-3
LARGEST_ERROR = 3  # In tolerances. A solver bounds the error of each step, and the errors of several steps add up.


def cell_errors(conc: np.ndarray, expected: np.ndarray, variable_count: int) -> np.ndarray:
    """In the solvers' own norm: the root mean square over the variable species, in tolerances."""
    scaled = (conc - expected) / (ATOL + RTOL * abs(expected))
    return np.sqrt(np.mean(scaled[:, :variable_count] ** 2, axis=1))


class Reference:
    """Hotloop computes it, so a peer's small error also shows that both solve the same equations."""

    def __init__(self, mechanism: Any, cells: Cells) -> None:
        self._variable_count = mechanism.variable_count
        self._conc = cells[:CHECKED_CELLS].integrate(make_solver(mechanism, REFERENCE_TOLERANCE_FACTOR)).conc

    def mean_error(self, conc: np.ndarray) -> float:
        return float(cell_errors(conc[:CHECKED_CELLS], self._conc, self._variable_count).mean())
