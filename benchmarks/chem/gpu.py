"""saprc99 on a GPU, checked against the CPU in every cell: the `chem` section of `make gpu-check`."""

from typing import Any

import numpy as np

from benchmarks.chem.accuracy import cell_errors
from benchmarks.chem.cells import Cells, draw_cells, make_solver
from benchmarks.chem.jobs import run_job, without_figure
from benchmarks.chem.problems import Problem, saprc99
from benchmarks.deadlines import Deadline
from benchmarks.gpu.device import Device
from benchmarks.isolation import Failure
from benchmarks.verdicts import Verdict

MOST_NANOSECONDS = 40  # For a cell and solver step, on an H100.
CELLS = 2**19  # About twice the threads that an H100 holds.
DISTINCT_CELLS = 4099  # A prime, so that a cell that lands a whole block or chunk away is noticed.
LARGEST_DIFFERENCE = 1  # In tolerances. Rounding can change which steps a cell takes.


def run_on_gpu(deadline: Deadline, target: str = "cuda", count: int = CELLS) -> list[Verdict]:
    """Targets other than `cuda` have only NumPy arrays, and no speed to reach."""
    problem, device, verdicts = saprc99(), Device(target), []
    placements = [True, False] if device.is_cuda else [False]
    for on_device, share in zip(placements, deadline.split([1] * len(placements)), strict=True):
        subject = f"saprc99, device arrays: under {MOST_NANOSECONDS} ns" if on_device else "saprc99, NumPy arrays"
        # The job stays in the section's process group, to end with it.
        reply = run_job(problem, share, _measure, problem, device, count, on_device, whole_group=False)
        verdicts.append(
            without_figure(subject, reply) if isinstance(reply, Failure) else _judge(subject, reply, on_device)
        )
        print(subject, verdicts[-1].outcome, verdicts[-1].figure, sep=", ", flush=True)
    return verdicts


def _judge(subject: str, nanoseconds: float, has_target: bool) -> Verdict:
    outcome = "passed" if not has_target else "met" if nanoseconds < MOST_NANOSECONDS else "missed"
    return Verdict(subject, outcome, f"{nanoseconds:.1f} ns a cell and step")


def _measure(problem: Problem, device: Device, count: int, on_device: bool) -> float | Failure:
    """Nanoseconds for a cell and solver step, with rates held."""
    mechanism = problem.load()
    on_cpu, on_gpu = make_solver(mechanism), make_solver(mechanism, target=device.target)
    distinct = draw_cells(problem, mechanism, min(count, DISTINCT_CELLS)).with_rates_held(on_cpu)
    cells = distinct.repeated(count)
    if on_device:
        cells = Cells(device.xp.asarray(cells.conc), rates=device.xp.asarray(cells.rates))
    result = cells.integrate(on_gpu)
    device.synchronise()
    if on_device and isinstance(result.conc, np.ndarray):
        return Failure("wrong", "the result left the device")
    conc, steps = (_on_host(array, device) for array in (result.conc, result.steps))
    expected = np.resize(distinct.integrate(on_cpu).conc, conc.shape)
    difference = cell_errors(conc, expected, mechanism.variable_count).max()
    if not difference <= LARGEST_DIFFERENCE:
        return Failure("wrong", f"a cell is {difference:.3g} tolerances from the CPU's result")
    return 1e9 * device.median_seconds(lambda: cells.integrate(on_gpu)) / int(steps.sum())


def _on_host(array: Any, device: Device) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else device.to_host(device.xp.from_dlpack(array))
