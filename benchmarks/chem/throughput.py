"""Times every contender on one case. They share a process and run in turn, so that they meet the same machine."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.chem.accuracy import Reference
from benchmarks.chem.cells import draw_cells, make_solver
from benchmarks.chem.problems import Problem
from benchmarks.chem.timing import Timing
from benchmarks.chem.with_hotloop import time_hotloop
from benchmarks.chem.with_kpp import DriverRun, run_driver
from benchmarks.chem.with_musica import time_musica
from benchmarks.isolation import Failure, failure_from, usable_cores

KPP, MUSICA = "KPP", "musica"
ONE_CORE, TWO_CORES, ALONE, COMPUTED = (
    "Hotloop",
    "Hotloop, two cores",
    "Hotloop, a call for each cell",
    "Hotloop, rates from inputs",
)

Timings = dict[str, Timing | Failure]


@dataclass(frozen=True)
class Case:
    problem: Problem
    cell_count: int
    driver: Path | None
    warm: bool = False
    with_musica: bool = False

    @property
    def title(self) -> str:
        return self.problem.title + ", warm start" * self.warm


def measure_case(case: Case) -> Timings:
    mechanism = case.problem.load()
    solver = make_solver(mechanism)
    computed = draw_cells(case.problem, mechanism, case.cell_count)
    if case.warm:
        computed = computed.warmed(solver)
    kpp = _run_kpp(case, mechanism)
    # The driver's own cells also carry its rates, in which literals have single precision and may underflow.
    held = kpp.cells if isinstance(kpp, DriverRun) and kpp.cells else computed.with_rates_held(solver)
    reference = Reference(mechanism, held)

    timings: Timings = {ONE_CORE: time_hotloop(mechanism, held, reference, threads=1)}
    if usable_cores() > 1:
        timings[TWO_CORES] = time_hotloop(mechanism, held, reference, threads=2)
    timings[ALONE] = time_hotloop(mechanism, held, reference, threads=1, alone=True)
    timings[COMPUTED] = time_hotloop(mechanism, computed, Reference(mechanism, computed), threads=1)
    timings[KPP] = _faster_run(kpp, _run_kpp(case, mechanism), reference)  # Once on either side of Hotloop.
    if case.with_musica:
        timings[MUSICA] = _attempt(time_musica, mechanism, held, reference)
    return timings


def _run_kpp(case: Case, mechanism: Any) -> DriverRun | Failure:
    if not case.driver:
        return Failure("missing", "no KPP driver was given")
    return _attempt(run_driver, case.driver, mechanism, case.cell_count, case.warm)


def _faster_run(first: DriverRun | Failure, second: DriverRun | Failure, reference: Reference) -> Timing | Failure:
    if failures := [run for run in (first, second) if isinstance(run, Failure)]:
        return failures[0]
    error = reference.mean_error(first.final_conc) if first.cells else None
    return Timing(min(first.seconds, second.seconds), first.steps, error)


def _attempt(peer: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return peer(*arguments)
    except Exception as error:
        return failure_from(error)
