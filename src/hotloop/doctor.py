"""Finds the compilers and devices of this machine, and tries each."""

from __future__ import annotations

import platform
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hotloop.errors import Error, ToolchainError
from hotloop.stencils import stencil
from hotloop.stencils.explanation import counted, in_bytes
from hotloop.targets import gpu
from hotloop.targets.cache import cache_directory
from hotloop.targets.cpu.compiler import compiler_command
from hotloop.targets.cpu.machine import this_machine, usable_cores
from hotloop.targets.gpu import nvrtc


@dataclass(frozen=True)
class Finding:
    target: str
    state: str  # found, ok, missing or FAILED
    text: str

    @property
    def is_fault(self) -> bool:
        """A GPU may be absent, but what is there must work."""
        return self.state == "FAILED" or (self.target, self.state) == ("cpu", "missing")


def examine() -> Iterator[Finding]:
    versions = f"{platform.python_version()} with NumPy {np.__version__}"
    yield Finding("python", "found", f"{versions}; kernels are cached in {cache_directory()}")
    for target, findings in (("cpu", _processor()), *((target, _devices(target)) for target in gpu.TARGETS)):
        try:
            yield from findings
        except ToolchainError as error:
            yield Finding(target, "missing", str(error))


def _processor() -> Iterator[Finding]:
    path = compiler_command()[0]
    banner = subprocess.run([path, "--version"], capture_output=True, text=True, errors="replace").stdout
    yield Finding("cpu", "found", f"compiler {path}: {next(iter(banner.splitlines()), 'no version')}")
    facts = f"{platform.machine()}, {counted(usable_cores(), 'core')}, {this_machine().vector_bytes}-byte vectors"
    yield _trial("cpu", None, facts)


def _devices(target: str) -> Iterator[Finding]:
    if target == "cuda":
        yield Finding(target, "found", f"compiler NVRTC {nvrtc.version()}")
    for number, device in enumerate(gpu.devices(target)):
        facts = f"{counted(device.architecture.units, 'unit')}, {in_bytes(device.memory)}"
        yield _trial(target, number, f"device {number}: {device.name}, {facts}")


def _relax(u: Any, steps: int) -> None:
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def _trial(target: str, device: int | None, facts: str) -> Finding:
    found = np.random.default_rng(0).random((200, 300))
    expected = found.copy()
    _relax(expected, 20)
    try:
        stencil(_relax, target=target, device=device)(found, 20)
    except Error as error:
        return Finding(target, "FAILED", f"{facts}: {error}")
    if not np.array_equal(found, expected):
        return Finding(target, "FAILED", f"{facts}: a kernel ran, but its result is not NumPy's")
    return Finding(target, "ok", f"{facts}: a kernel gave NumPy's result")
