"""Hotloop, in this process or on ranks. As a script, it is one of those ranks."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.isolation import Failure
from benchmarks.search.cases import Case, FlowShopCase
from benchmarks.search.runs import ABSENT, Run, fastest

WARM_UP_SECONDS = 0.05


def measure(case: Case, threads: int | None, target: str = "cpu") -> Run | Failure:
    case.search(threads=threads, target=target, time_limit=WARM_UP_SECONDS)
    return fastest(lambda: run_once(case, threads, target))


def run_once(case: Case, threads: int | None, target: str = "cpu") -> Run | Failure:
    began = time.perf_counter()
    result = case.search(threads=threads, target=target)
    whole_call = time.perf_counter() - began
    if result.status != "complete" or not case.is_right(result):
        return Failure("wrong", f"{case} gave {result.as_dict()}")
    finds_first_schedule = isinstance(case, FlowShopCase) and not case.from_optimum
    return Run(whole_call if finds_first_schedule else result.seconds, result.nodes, traffic=dict(result.traffic or {}))


def measure_on_ranks(case: Case, ranks: int) -> Run | Failure:
    """Each rank has one thread."""
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if mpiexec is None:
        return Failure(ABSENT, "there is no mpiexec")
    with tempfile.TemporaryDirectory() as folder:
        question, answer = Path(folder, "case"), Path(folder, "run")
        question.write_bytes(pickle.dumps(case))
        command = [mpiexec, "-n", str(ranks), sys.executable, "-m", __spec__.name, question, answer]

        def launch() -> Run | Failure:
            subprocess.run(command, check=True, stdin=subprocess.DEVNULL, cwd=Path(__file__).parents[2])
            return pickle.loads(answer.read_bytes())

        # Repeats are launched from here, because ranks that each read a clock could disagree on when to stop.
        return fastest(launch)


def _serve_as_rank(question: Path, answer: Path) -> None:
    from hotloop.targets.ranks import launched

    case = pickle.loads(question.read_bytes())
    with launched() as ranks:
        case.search(threads=1, time_limit=WARM_UP_SECONDS)
        run = run_once(case, threads=1)
        if ranks.rank == 0:
            answer.write_bytes(pickle.dumps(run))


if __name__ == "__main__":
    _serve_as_rank(*map(Path, sys.argv[1:]))
