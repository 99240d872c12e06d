"""sudden6/m-queens, built elsewhere with OpenMP."""

import os
import re
import subprocess
from pathlib import Path

from benchmarks.isolation import Failure
from benchmarks.search.cases import QUEENS_COUNTS, QueensCase
from benchmarks.search.runs import Run, fastest


def measure(program: Path, case: QueensCase, threads: int) -> Run | Failure:
    def run_once() -> Run | Failure:
        environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
        output = subprocess.check_output([program.absolute(), str(case.n)], env=environment, text=True)
        figures = re.search(r"Solutions +(\d+),.*Time ([\d.]+) sec", output)
        if not figures or int(figures[1]) != QUEENS_COUNTS[case.n]:
            return Failure("wrong", f"m-queens printed {output!r}")
        return Run(float(figures[2]))

    return fastest(run_once)
