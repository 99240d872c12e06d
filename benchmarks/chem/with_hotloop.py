"""Hotloop, timed through its Python interface, with the checks and copies of a whole call."""

from typing import Any

import numpy as np

from benchmarks.chem.accuracy import Reference
from benchmarks.chem.cells import Cells, make_solver
from benchmarks.chem.timing import Timing, best_seconds

MOST_CELLS_ALONE = 512


def time_hotloop(mechanism: Any, cells: Cells, reference: Reference, threads: int, alone: bool = False) -> Timing:
    """With `alone`, each cell has a call to itself."""
    solver = make_solver(mechanism, threads=threads)
    cells = cells[:MOST_CELLS_ALONE] if alone else cells
    batches = [cells[row : row + 1] for row in range(len(cells))] if alone else [cells]
    results = [batch.integrate(solver) for batch in batches]
    conc, steps = np.concatenate([r.conc for r in results]), np.concatenate([r.steps for r in results])

    def run() -> None:
        for batch in batches:
            batch.integrate(solver)

    return Timing(best_seconds(run) / len(cells), float(steps.mean()), reference.mean_error(conc))
