"""From a mechanism's file to a first result, with the start of Python and every import counted."""

import compileall
import importlib.util
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.chem.cells import Cells, draw_cells, make_solver
from benchmarks.chem.jobs import run_job, without_figure
from benchmarks.chem.problems import Problem
from benchmarks.deadlines import Deadline
from benchmarks.isolation import Failure
from benchmarks.machine import empty_cache
from benchmarks.verdicts import Verdict

CACHED_SECONDS = 1
CELL_COUNT = 2  # One alone would have scalar kernels, which compile sooner.


def run_startup(limits: list[tuple[Problem, float]], deadline: Deadline) -> Iterator[Verdict]:
    """`limits` pairs each problem with the seconds that it may take with an empty cache."""
    (package,) = importlib.util.find_spec("hotloop").submodule_search_locations
    compileall.compile_dir(package, quiet=2)  # As pip does. An editable install may have no bytecode.
    for problem, first_seconds in limits:
        with empty_cache():
            for claim, limit in (("first result", first_seconds), ("from the cache", CACHED_SECONDS)):
                subject, began = f"{problem.title}: {claim} under {limit:g} s", time.time()
                reply = run_job(problem, deadline, _first_result, problem)
                if isinstance(reply, Failure):
                    yield without_figure(subject, reply)
                    break
                ended, species = reply
                figure = f"{ended - began:.2f} s, {species} species" + ", rates given" * (not problem.inputs_at)
                yield Verdict(subject, "met" if ended - began < limit else "missed", figure)


def _first_result(problem: Problem) -> tuple[float, int]:
    """When it came, by the clock that processes share, and the number of species."""
    mechanism = problem.load()
    cells = draw_cells(problem, mechanism, CELL_COUNT) if problem.inputs_at else _invented_cells(mechanism)
    conc = cells.integrate(make_solver(mechanism)).conc
    if not np.isfinite(conc).all() or np.array_equal(conc, cells.conc):
        raise ArithmeticError("the concentrations are unchanged or not finite")
    return time.time(), len(mechanism.species)


def _invented_cells(mechanism: Any, amount: float = 1e8, frequency: float = 1e-4) -> Cells:
    """Every species has the same amount, and every reaction the same speed."""
    rates = [frequency * amount ** (1 - len(reaction.reactants)) for reaction in mechanism.reactions]
    return Cells(np.full((1, len(mechanism.species)), amount), rates=np.array([rates])).repeated(CELL_COUNT)
