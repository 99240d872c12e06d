"""The options of a compiled function."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from hotloop.errors import InputError
from hotloop.stencils.backend import Backend
from hotloop.stencils.cpu.backend import CpuBackend
from hotloop.stencils.plans import Call, Plan
from hotloop.targets.arrays import is_distributed
from hotloop.targets.choice import check_arrays, check_choice


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    math: str = "exact"
    threads: int | None = None
    device: int | None = None
    arch: str | None = None

    def __post_init__(self) -> None:
        check_choice(self.target, self.threads, self.device)
        if self.math not in ("exact", "fast"):
            raise InputError(f"math must be 'exact' or 'fast', not {self.math!r}.")
        if self.arch is not None:
            if self.target == "cpu":
                raise InputError("arch names a GPU. Choose the target cuda or opencl too.")
            from hotloop.targets.gpu.architecture import named

            named(self.arch)

    @property
    def is_fast(self) -> bool:
        return self.math == "fast"

    def backend(self, plan: Plan, call: Call) -> Backend[Any]:
        check_arrays(self.target, plan.device_arrays(call))
        if any(is_distributed(call.values[source]) for source in plan.recorder.given.values()):
            from hotloop.stencils.ranks.backend import RanksBackend

            return RanksBackend(plan, call, self)
        if self.target == "cpu":
            return CpuBackend(plan, call, self)
        from hotloop.stencils.gpu.backend import GpuBackend

        return GpuBackend(plan, call, self)
