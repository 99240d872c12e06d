"""Launches and traffic, counted by running a program on the CPU with every access instrumented."""

import re
import shutil
import sys
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.deadlines import Deadline
from benchmarks.fuse.programs import Copy
from benchmarks.fuse.steps import CHECKOUT, FUSED, StepError, call, spills
from benchmarks.verdicts import Verdict

FEWER_LAUNCHES, TRAFFIC_CUT = 6, 0.3
ORDERS = ("forward", "reverse")


@dataclass(frozen=True)
class Count:
    launches: int
    traffic: int
    digests: list[list[str]]  # Of each copy to the host, in each order of the threads.

    def __str__(self) -> str:
        return f"{self.launches} launches, {self.traffic / 1e6:.2f} MB"


def count(copy: Copy, source: str, deadline: Deadline) -> Count:
    build = [sys.executable, CHECKOUT / "tools/cuda_on_cpu.py", "--traffic", "--digests", "-o", "counted"]
    call([*build, source, *copy.program.others, *copy.options, *copy.libraries], copy, deadline)
    command = [copy.folder / "counted", *copy.size.arguments.split()]
    logs = [call(command, copy, deadline, ORDER=order, HOTLOOP_FUSE_VERBOSE="1").stderr for order in ORDERS]
    if fallback := re.search(r"hotloop fuse: (.*)", logs[0]):
        raise StepError(fallback[1])
    traffic, launches = re.findall(r"traffic: (\d+) bytes in (\d+) launches", logs[0])[-1]
    digests = [re.findall(r"to host: (.*)", log) for log in logs]
    if not all(digests):
        raise StepError("it copies nothing to the host, so there is nothing to compare")
    return Count(int(launches), int(traffic), digests)


def judge_results(name: str, before: Count, after: Count) -> Verdict:
    figure = (
        f"launches {before.launches} -> {after.launches}, "
        f"MB {before.traffic / 1e6:.2f} -> {after.traffic / 1e6:.2f} ({after.traffic / before.traffic - 1:+.0%})"
    )
    if before.digests != after.digests:
        return Verdict(name, "wrong", figure, "the copies to the host differ")
    return Verdict(name, "passed", figure)


def judge_spills(copy: Copy, deadline: Deadline) -> Verdict:
    subject = f"{copy.program.name}: no new spills"
    if not shutil.which("nvcc"):
        return Verdict(subject, "skipped", reason="nvcc is not installed")
    after = spills(copy, FUSED, deadline)
    before = spills(copy, copy.program.source, deadline) if any(after.values()) else {}
    new = {kernel: size for kernel, size in after.items() if size > before.get(kernel, 0)}
    return Verdict(subject, "failed" if new else "passed", f"{sum(new.values())} bytes", ", ".join(new))


def judge_targets(pairs: list[tuple[Count, Count]], expected: int) -> list[Verdict]:
    """The mean is over every program that is run, the unchanged ones too."""
    subjects = f"{FEWER_LAUNCHES} programs with fewer launches", f"{TRAFFIC_CUT:.0%} less traffic, geometric mean"
    if not pairs:
        return [Verdict(subject, "skipped", reason="no program was compared") for subject in subjects]
    fewer = sum(after.launches < before.launches for before, after in pairs)
    cut = 1 - geometric_mean(after.traffic / before.traffic for before, after in pairs)
    gap = f"only {len(pairs)} of {expected} programs were compared" if len(pairs) < expected else ""
    return [
        Verdict(subjects[0], "met" if fewer >= FEWER_LAUNCHES else "missed", f"{fewer} of {len(pairs)}", gap),
        Verdict(subjects[1], "missed" if cut < TRAFFIC_CUT else "unproven" if gap else "met", f"{cut:.1%}", gap),
    ]
