"""Times exported C beside the call. Each workload is exported at its standard size, and run at its odd size too."""

import ctypes
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hotloop
from benchmarks.stencils.inputs import generate, program_call
from benchmarks.stencils.measure import Settings
from benchmarks.stencils.workloads import SIZE_SETS, Case

FLAGS = ["-O2", "-march=native", "-fopenmp"]
LEAST_SECONDS = 1.0
SETTLING_SECONDS = 0.05  # in which the other's idle threads stop spinning


@dataclass(frozen=True)
class Pair:
    case: Case
    in_place: bool
    call: float  # seconds
    export: float  # with a workspace that is kept
    is_same: bool


def measure_all(workloads: list[str], settings: Settings) -> list[Pair]:
    pairs = []
    for example in (case for case in SIZE_SETS["standard"] if case.name in workloads and not case.times_a_call):
        cases = [example, *(case for case in SIZE_SETS["odd"] if case.name == example.name)]
        for in_place in (False, True)[: 1 + (example.name == "heat3d")]:
            with tempfile.TemporaryDirectory(prefix="hotloop-bench-") as folder:
                for case in cases:
                    pairs.append(_measure(case, in_place, Path(folder), settings))
                    print(_row(pairs[-1]), flush=True)
    return pairs


def _measure(case: Case, in_place: bool, folder: Path, settings: Settings) -> Pair:
    program, arguments = program_call(case, generate(case), in_place)
    compiled = hotloop.stencil(program, threads=settings.threads)
    if not (built := folder / "export.so").exists():
        source, *_ = compiled.export(*arguments, to=folder, prefix="f")
        subprocess.run([os.environ.get("CC", "gcc"), *FLAGS, "-shared", "-fPIC", source, "-o", built], check=True)
    library, workspace = ctypes.CDLL(str(built)), (ctypes.c_longlong * 2)()
    prototype = re.search(r"int f_run\(.*?;", (folder / "f_stencil.h").read_text(), re.S)[0]
    named = dict(zip(program.__code__.co_varnames, arguments, strict=False))
    passed = [ctypes.c_longlong(named[name].shape[int(axis)]) for name, axis in re.findall(r"(\w+)_n(\d)", prototype)]
    passed += [ctypes.c_longlong(a) if isinstance(a, int) else ctypes.c_void_p(a.ctypes.data) for a in arguments]
    passed += [None] * prototype.count("*result")

    def export() -> None:
        if status := library.f_run(*passed, workspace):
            raise RuntimeError(f"the export gave the status {status}")

    copies = [a.copy() if settings.check and isinstance(a, np.ndarray) else a for a in arguments]
    compiled(*copies)
    export()
    is_same = all(map(np.array_equal, arguments, copies))
    del copies
    seconds = _best_in_turns([lambda: compiled(*arguments), export], settings)
    library.f_release(workspace)
    return Pair(case, in_place, *seconds, is_same)


def _best_in_turns(runs: list[Callable], settings: Settings) -> list[float]:
    clock = time.process_time if settings.threads == 1 else time.perf_counter
    times: list[list[float]] = [[] for _ in runs]
    while len(times[0]) < settings.repeats or sum(times[0]) + SETTLING_SECONDS * len(times[0]) < LEAST_SECONDS:
        for run, found in zip(runs, times, strict=True):
            time.sleep(SETTLING_SECONDS)
            began = clock()
            run()
            found.append(clock() - began)
    return list(map(min, times))


def _row(pair: Pair) -> str:
    case, share = pair.case, f"{pair.call / pair.export:.0%}" if pair.is_same else "wrong"
    rates = " | ".join(f"{case.updates / seconds / 1e9:.2f}" for seconds in (pair.call, pair.export))
    return f"| {case.name}{' in place' * pair.in_place} | {case.size} | {rates} | {share} |"


def table(pairs: list[Pair]) -> str:
    return "\n".join(["| Workload | Size | Call | Export | Share |", "| --- " * 5 + "|", *map(_row, pairs)])
