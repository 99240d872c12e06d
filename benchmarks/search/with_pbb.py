"""jangmys/pbb's multicore/bb, built elsewhere, at its best setting for each instance.

Its beam search starts from an upper bound of 0, and so finds nothing, unless common/src/pbab.cpp sets a large `p->ub`
before `run_loop`. A setting that gives a wrong optimum, as that one then does, is named and left out.
"""

import itertools
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.isolation import Failure
from benchmarks.search.cases import FlowShopCase
from benchmarks.search.runs import Run, fastest

CAP_SECONDS = 120  # For a setting, until one has finished.
START_SECONDS = 0.1  # For the process to start and end.
STARTS = ("beam", "neh", "inf")
BRANCHINGS = (2, 3, 1, -3, -2, -1)  # The likeliest first, since the best time so far caps the rest.
BOUNDS = ("0", "2", "1", "1 --primary-bound j")


@dataclass(frozen=True)
class Setting:
    start: str
    branch: int = BRANCHINGS[0]
    bound: str = BOUNDS[0]

    @property
    def options(self) -> str:
        return f"--branch {self.branch} --bound {self.bound}"


def measure(program: Path, case: FlowShopCase, threads: int, every_setting: bool = False) -> Run | Failure:
    """Tries each start with the two best rules of branching, then the other rules, then the other bounds."""
    starts = [str(case.optimum)] if case.from_optimum else STARTS
    race = _Race(program, case, threads)
    race.enter([Setting(start, branch) for start in starts for branch in BRANCHINGS[:2]])
    if every_setting:
        race.enter([Setting(*choice) for choice in itertools.product(starts, BRANCHINGS, BOUNDS)])
    if race.leader is None:
        return Failure("failed", f"no setting of pbb solved {case} within {CAP_SECONDS} s")
    race.enter([replace(race.leader, branch=branch) for branch in BRANCHINGS])
    race.enter([replace(race.leader, bound=bound) for bound in BOUNDS])
    first, again = race.runs[race.leader], fastest(lambda: race.run(race.leader, CAP_SECONDS))
    return again if isinstance(again, Run) and again.seconds < first.seconds else first


class _Race:
    def __init__(self, program: Path, case: FlowShopCase, threads: int) -> None:
        self._program, self._case, self._threads = program.absolute(), case, threads
        self.runs: dict[Setting, Run | Failure] = {}

    @property
    def leader(self) -> Setting | None:
        seconds = {setting: run.seconds for setting, run in self.runs.items() if isinstance(run, Run)}
        return min(seconds, key=seconds.get, default=None)

    def enter(self, settings: list[Setting]) -> None:
        for setting in settings:
            if setting not in self.runs:
                cap = self.runs[self.leader].seconds + START_SECONDS if self.leader else CAP_SECONDS
                run = self.runs[setting] = self.run(setting, cap)
                if isinstance(run, Failure) and run.status != "late":
                    print(f"pbb o={setting.start} {setting.options}, {self._case}: {run}", flush=True)

    def run(self, setting: Setting, cap: float) -> Run | Failure:
        problem = f"p=fsp,i=ta{int(self._case.name[2:])},o={setting.start}"
        command = [self._program, "-z", problem, "-t", str(self._threads), *setting.options.split()]
        environment = {**os.environ, "OMP_NUM_THREADS": str(self._threads)}
        with tempfile.TemporaryDirectory() as folder:  # It writes a log where it runs.
            began = time.perf_counter()
            try:
                done = subprocess.run(command, cwd=folder, env=environment, timeout=cap, capture_output=True, text=True)
            except subprocess.TimeoutExpired:
                return Failure("late", f"no result in {cap:.1f} s")
            whole_process = time.perf_counter() - began
        report = r"TOT-BRANCHED:\s+(\d+).*?(?:Min Cmax:|makespan is >=)\s+(\d+).*Walltime\s*:\s*([\d.]+)"
        if not (figures := re.search(report, done.stdout, re.DOTALL)):
            return Failure("failed", f"it ended with code {done.returncode} and no report")
        if int(figures[2]) != self._case.optimum:
            return Failure("wrong", f"it gave {figures[2]} for {self._case.optimum}")
        if self._case.from_optimum:
            return Run(float(figures[3]), int(figures[1]), setting.options)
        # Its own clock leaves out the first schedule.
        return Run(whole_process, int(figures[1]), f"o={setting.start} {setting.options}")
