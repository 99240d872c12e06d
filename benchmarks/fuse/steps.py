"""Fusing, building and running one copy of a program, each in a process of its own."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.deadlines import Deadline
from benchmarks.fuse.programs import Copy

CHECKOUT = Path(__file__).resolve().parents[2]
FUSED = "fused.cu"


class StepError(Exception):
    pass


def call(
    command: Sequence[object], copy: Copy, deadline: Deadline, **variables: str
) -> subprocess.CompletedProcess[str]:
    environment = os.environ | variables
    if copy.mpi:
        folders = [str(copy.mpi / "lib"), os.environ.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    words = list(map(str, command))
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": deadline.seconds_left}
    try:
        done = subprocess.run(words, cwd=copy.folder, env=environment, **options)
    except subprocess.TimeoutExpired:
        raise StepError(f"{Path(words[0]).name} ran out of time") from None
    if done.returncode:
        lines = done.stderr.splitlines()
        cause = next((line for line in lines if "error" in line), lines[-1] if lines else "no message")
        raise StepError(f"{Path(words[0]).name} ended with status {done.returncode}: {cause}")
    return done


def fuse(copy: Copy, deadline: Deadline, arch: str = "sm_90") -> str:
    """Writes the fused program and the report beside the source, and gives the command's summary."""
    command = [sys.executable, "-c", "from hotloop.cli import main; main()", "fuse", copy.program.source]
    outputs = ["-o", FUSED, "--report", "report.html", "--write-plan", "plan.toml"]
    return call([*command, *outputs, "--arch", arch, *copy.options], copy, deadline).stdout


def spills(copy: Copy, source: str, deadline: Deadline) -> dict[str, int]:
    """The bytes that each kernel spills on sm_90."""
    command = ["nvcc", "-std=c++17", "-w", "-arch=sm_90", "-Xptxas=-v", "-cubin", *copy.options, source]
    log = call(command, copy, deadline).stderr
    return {name: int(n) for name, n in re.findall(r"properties for (\S+)\s+.*?(\d+) bytes spill stores", log)}
