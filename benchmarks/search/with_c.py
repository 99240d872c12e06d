"""The knapsack recursion in C, compiled for this processor."""

import ctypes
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.isolation import Failure
from benchmarks.search.cases import KnapsackCase
from benchmarks.search.runs import Run, fastest

SOURCE = Path(__file__).with_name("knapsack.c")
FLAGS = ("-O3", "-march=native", "-shared", "-fPIC")


def measure(case: KnapsackCase) -> Run | Failure:
    solve, optimum = _build(), case.optimum()
    weights, values, capacity = case.instance()

    def run_once() -> Run | Failure:
        chosen = np.zeros(case.items, bool)
        began = time.perf_counter()
        nodes = solve(case.items, weights, values, capacity, chosen)
        seconds = time.perf_counter() - began
        if weights[chosen].sum() > capacity or values[chosen].sum() != optimum:
            return Failure("wrong", f"the C recursion chose {np.flatnonzero(chosen)}, and the optimum is {optimum}")
        return Run(seconds, nodes)

    return fastest(run_once)


def _build() -> Callable[..., int]:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "knapsack.so")
        subprocess.run([*shlex.split(os.environ.get("CC", "cc")), *FLAGS, SOURCE, "-o", library], check=True)
        solve = ctypes.CDLL(library).solve
    numbers, flags = (np.ctypeslib.ndpointer(dtype, flags="C") for dtype in (np.int64, bool))
    solve.argtypes, solve.restype = [ctypes.c_int, numbers, numbers, ctypes.c_int64, flags], ctypes.c_int64
    return solve
