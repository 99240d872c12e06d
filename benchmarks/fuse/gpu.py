"""Kernel time on a GPU before and after fusion, by each program's own clock."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean

from benchmarks.deadlines import Deadline
from benchmarks.fuse.programs import Copy, Program, Size, copy_of
from benchmarks.fuse.steps import CHECKOUT, FUSED, StepError, call, fuse
from benchmarks.verdicts import Verdict

SPEEDUP, NOISE, REPEATS = 1.5, 0.03, 3


def find_arch() -> str | None:
    """Of the first GPU, if there is one and nvcc is there to build for it."""
    if not (shutil.which("nvidia-smi") and shutil.which("nvcc")):
        return None
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    found = re.match(r"(\d+)\.(\d)", subprocess.run(query, capture_output=True, text=True).stdout)
    return f"sm_{found[1]}{found[2]}" if found else None


def _time(copy: Copy, source: str, arch: str, deadline: Deadline) -> tuple[float, str]:
    """The least time, and everything else that the program prints."""
    build = ["nvcc", "-std=c++17", "-O3", "-w", f"-arch={arch}", "-o", "timed", source, *copy.program.others]
    call([*build, *copy.options, *copy.libraries], copy, deadline)
    times = []
    for _ in range(REPEATS):
        output = call([copy.folder / "timed", *copy.size.arguments.split()], copy, deadline).stdout
        times.append(sum(map(float, re.findall(copy.program.timer, output))))
    if not min(times):
        raise StepError(f"{source} printed no kernel time")
    rest = re.sub(rf"{copy.program.timer}|CPU Time in seconds:\s*\S+", "", output)
    # Sums by atomicAdd differ from run to run of the original too.
    return min(times), re.sub(r"d_(mass|te):.*", "", rest)


def compare_times(copy: Copy, arch: str, deadline: Deadline) -> tuple[Verdict, float]:
    (slow, expected), (fast, printed) = (_time(copy, file, arch, deadline) for file in (copy.program.source, FUSED))
    figure = f"{slow:.4g} -> {fast:.4g} ({slow / fast:.2f}x)"
    if printed != expected:
        return Verdict(copy.program.name, "wrong", figure, "it prints other results"), slow / fast
    return Verdict(copy.program.name, "passed", figure), slow / fast


def judge_speed(speedups: list[float]) -> list[Verdict]:
    if not speedups:
        return []
    least, mean = min(speedups), geometric_mean(speedups)
    return [
        Verdict(f"fusion: none slower, within {NOISE:.0%}", "met" if least >= 1 - NOISE else "missed", f"{least:.2f}x"),
        Verdict(f"fusion: {SPEEDUP}x, geometric mean", "met" if mean >= SPEEDUP else "missed", f"{mean:.2f}x"),
    ]


def run_on_gpu(deadline: Deadline) -> list[Verdict]:
    """The project's own examples, which need no other checkout."""
    if not (arch := find_arch()):
        return [Verdict("fuse", "skipped", reason="it needs nvcc and nvidia-smi")]
    verdicts, speedups = [], []
    for file in sorted((CHECKOUT / "examples/fuse").glob("*.cu")):
        program = Program(f"fuse {file.stem}", "examples", "examples/fuse", file.name, timer=r"kernel seconds: (\S+)")
        with tempfile.TemporaryDirectory() as scratch:
            copy = copy_of(program, Size(), CHECKOUT, Path(scratch))
            try:
                print(fuse(copy, deadline, arch), flush=True)
                verdict, speedup = compare_times(copy, arch, deadline)
            except StepError as error:
                if "hotloop[fuse]" in str(error):  # The command names the extra that it lacks.
                    return [Verdict("fuse", "skipped", reason=str(error))]
                verdicts.append(Verdict(program.name, "failed", reason=str(error)))
                continue
        verdicts.append(verdict)
        speedups.append(speedup)
    return [*verdicts, *judge_speed(speedups)] or [Verdict("fuse", "skipped", reason="examples/fuse is empty")]
