"""The options of a compiled function, and what follows from them."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

from hotloop.errors import InputError, UnsupportedError
from hotloop.stencils.cpu import model
from hotloop.stencils.cpu.schedule import MOST_THREADS, Schedule
from hotloop.stencils.cpu.sweeps import Arithmetic
from hotloop.stencils.plans import Call, Plan
from hotloop.targets.cpu.machine import this_machine, usable_cores


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    math: str = "exact"
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.target in ("cuda", "opencl"):
            raise UnsupportedError(f"This version has no {self.target} target. Use cpu.")
        if self.target != "cpu":
            raise InputError(f"The target must be cpu, not {self.target!r}.")
        if self.math not in ("exact", "fast"):
            raise InputError(f"math must be 'exact' or 'fast', not {self.math!r}.")
        if self.threads is not None and not (isinstance(self.threads, Integral) and self.threads >= 1):
            raise InputError(f"threads must be a whole number from 1, not {self.threads!r}.")

    def thread_count(self) -> int:
        return min(int(self.threads or usable_cores()), MOST_THREADS)

    def arithmetic(self) -> Arithmetic:
        return Arithmetic(this_machine(), self.math == "fast")

    def schedules(self, plan: Plan, call: Call) -> list[Schedule]:
        return [model.choose(group, call.assumptions, this_machine(), self.thread_count()) for group in plan.groups]
