"""Hotloop's costs other than throughput: importing, compiling, calling and extra memory."""

import os
import re
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.isolation import Failure, isolated
from benchmarks.stencils.contenders import CONTENDERS
from benchmarks.stencils.inputs import Inputs, stored_inputs
from benchmarks.stencils.measure import Settings
from benchmarks.stencils.throughput import run_case
from benchmarks.stencils.workloads import Case

# A bare interpreter, because this package has already imported much of what Hotloop needs.
IMPORT_SCRIPT = (
    "import time, numpy; t = time.perf_counter(); from hotloop import stencil; print(time.perf_counter() - t)"
)


@dataclass(frozen=True)
class Cost:
    name: str
    workload: str
    value: float | Failure
    unit: str
    is_peer: bool = False


def measure_costs(cases: list[Case], settings: Settings) -> Iterator[Cost]:
    yield Cost("importing `hotloop.stencil` after NumPy", "", isolated(_import_seconds), "s")
    for case in cases:
        yield from _call_costs(case, settings) if case.times_a_call else _first_call_costs(case, settings.threads)


def _call_costs(case: Case, settings: Settings) -> Iterator[Cost]:
    for result in run_case(case, [CONTENDERS[name] for name in ("exact", "in-place", "numba")], settings):
        value = result.seconds * 1e6 if result.seconds else next(iter(result.failures.values()))
        yield Cost(f"one call, {result.contender.title}", case.name, value, "µs", result.contender.is_peer)


def _first_call_costs(case: Case, threads: int | None) -> Iterator[Cost]:
    with stored_inputs(case) as inputs, tempfile.TemporaryDirectory() as cache:
        for name in ("first call, empty cache", "first call, later process"):
            yield Cost(name, case.name, isolated(_first_call_seconds, inputs, cache, threads), "s")
        if case.workload.in_place_program or case.workload.kind == "fdtd":  # FDTD's only form is in place.
            yield Cost("peak extra memory, in place", case.name, isolated(_extra_arrays, inputs, threads), "arrays")


def _import_seconds() -> float:
    """With bytecode at hand, as pip leaves it. An editable install may have none."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", IMPORT_SCRIPT]
        return min(float(subprocess.check_output(command, env=environment)) for _ in range(5))


def _first_call_seconds(inputs: Inputs, cache: str, threads: int | None) -> float:
    """What decorating and the first call take beyond a later call. At full size, since the size decides the plan."""
    os.environ["HOTLOOP_CACHE"] = cache
    from hotloop import stencil

    program, arguments = inputs.program_call(in_place=False)
    start = time.perf_counter()
    compiled = stencil(program, threads=threads)
    compiled(*arguments)
    first = time.perf_counter() - start
    return first - min(timeit.repeat(lambda: compiled(*arguments), number=1, repeat=2))


def _extra_arrays(inputs: Inputs, threads: int | None) -> float:
    """The peak growth of resident memory over a first call, in units of the field. Linux only."""
    from hotloop import stencil

    program, arguments = inputs.program_call(in_place=inputs.case.workload.in_place_program is not None)
    compiled = stencil(program, threads=threads)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before = _peak_resident_bytes()
    compiled(*arguments)
    return (_peak_resident_bytes() - before) / arguments[0].nbytes


def _peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])
