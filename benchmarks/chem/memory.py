"""The peak resident memory of a whole process that integrates many cells, beyond their input and output."""

import resource
import sys
from collections.abc import Iterator

import numpy as np

from benchmarks.chem.cells import draw_cells, make_solver
from benchmarks.chem.jobs import run_job, without_figure
from benchmarks.chem.problems import Problem
from benchmarks.deadlines import Deadline
from benchmarks.isolation import Failure
from benchmarks.verdicts import Verdict

MOST_EXTRA_MB = 200
DISTINCT_CELLS = 1000
SHORT_INTERVAL_SECONDS = 1e-5  # One step needs as much memory as many.


def run_memory(problem: Problem, count: int, deadline: Deadline) -> Iterator[Verdict]:
    subject = f"{problem.title}: {count:,} cells within {MOST_EXTRA_MB} MB of their arrays"
    reply = run_job(problem, deadline, _megabytes, problem, count)
    if isinstance(reply, Failure):
        yield without_figure(subject, reply)
    else:
        extra, arrays = reply
        yield Verdict(subject, "met" if extra <= MOST_EXTRA_MB else "missed", f"{extra:.0f} MB beyond {arrays:.0f} MB")


def _megabytes(problem: Problem, count: int) -> tuple[float, float]:
    """Those beyond the arrays, and those of the arrays."""
    mechanism = problem.load()
    solver, distinct = make_solver(mechanism), draw_cells(problem, mechanism, min(count, DISTINCT_CELLS))
    cells = distinct.repeated(count)
    result = cells.integrate(solver, SHORT_INTERVAL_SECONDS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    expected = distinct.integrate(solver, SHORT_INTERVAL_SECONDS).conc
    if not np.array_equal(result.conc[-1], expected[(count - 1) % len(distinct)]):
        raise ArithmeticError("the last cell's result depends on the size of the batch")
    arrays = cells.conc, *cells.inputs.values(), *vars(result).values()
    array_bytes = sum(array.nbytes for array in arrays)
    return (peak - array_bytes) / 1e6, array_bytes / 1e6
