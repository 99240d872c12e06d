"""What is measured: the workloads, and their sizes in each set."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.stencils import programs


@dataclass(frozen=True)
class Workload:
    name: str
    program: Callable
    in_place_program: Callable | None
    dtype: str
    radius: int  # The width of the boundary that is never updated.

    @property
    def kind(self) -> str:
        return self.program.__name__


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("jacobi2d", programs.jacobi, programs.jacobi_in_place, "float32", 1),
        Workload("heat3d", programs.heat, programs.heat_in_place, "float64", 1),
        Workload("heat3d_f32", programs.heat, programs.heat_in_place, "float32", 1),
        Workload("bioheat3d", programs.bioheat, programs.bioheat_in_place, "float32", 1),
        Workload("wave3d", programs.wave, programs.wave_in_place, "float32", 4),
        Workload("fdtd2d", programs.fdtd, None, "float64", 0),
        Workload("hdiff", programs.hdiff, None, "float64", 0),
        Workload("jacobi2d_f64", programs.jacobi, programs.jacobi_in_place, "float64", 1),
        Workload("box27", programs.box27, None, "float64", 1),
        Workload("box125", programs.box125, None, "float64", 2),
        Workload("small", programs.jacobi, programs.jacobi_in_place, "float32", 1),
    )
}
TIME_STEPPING = ("jacobi2d", "heat3d", "heat3d_f32", "bioheat3d", "wave3d", "fdtd2d")


@dataclass(frozen=True)
class Case:
    """A workload at one size."""

    name: str
    shape: tuple[int, ...]
    steps: int

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    @property
    def updates(self) -> int:
        return self.steps * math.prod(n - 2 * self.workload.radius for n in self.shape)

    @property
    def size(self) -> str:
        return f"{'x'.join(map(str, self.shape))}, {self.steps} step{'s' * (self.steps > 1)}"

    @property
    def fits_in_cache(self) -> bool:
        return math.prod(self.shape) <= 10**6

    @property
    def times_a_call(self) -> bool:
        """Whether the figure of interest is the cost of a call, rather than a rate."""
        return self.name == "small"


def _in_cache(name: str, shapes: list[tuple[int, ...]], updates: float) -> list[Case]:
    """Cases with steps enough for `updates`, chosen to take about 0.1 s."""
    return [Case(name, shape, round(updates / Case(name, shape, 1).updates)) for shape in shapes]


_SQUARES = [(n, n) for n in (64, 200, 500, 1000)]
_CUBES = [(n, n, n) for n in (32, 64, 100)]
ONE_SMALL_STEP = Case("small", (64, 64), 1)

SIZE_SETS = {
    "standard": [
        Case("jacobi2d", (8192, 8192), 40),
        Case("heat3d", (384, 384, 384), 20),
        Case("heat3d_f32", (512, 512, 512), 20),
        Case("bioheat3d", (320, 320, 320), 20),
        Case("wave3d", (384, 384, 384), 20),
        Case("fdtd2d", (4000, 4000), 20),
        Case("hdiff", (256, 256, 160), 1),
        ONE_SMALL_STEP,
    ],
    "odd": [
        Case("jacobi2d", (6001, 7013), 37),
        Case("heat3d", (301, 411, 353), 23),
        Case("heat3d_f32", (451, 383, 509), 21),
        Case("bioheat3d", (271, 333, 299), 19),
        Case("wave3d", (301, 411, 353), 21),
        Case("fdtd2d", (3001, 4507), 23),
        Case("hdiff", (301, 233, 141), 1),
    ],
    "cache": [
        *_in_cache("jacobi2d", _SQUARES, 6e8),
        *_in_cache("heat3d", _CUBES, 2.5e8),
        *_in_cache("heat3d_f32", _CUBES, 4e8),
        *_in_cache("bioheat3d", _CUBES, 1.5e8),
        *_in_cache("wave3d", _CUBES, 1e8),
        *_in_cache("fdtd2d", _SQUARES, 1.5e8),
        *(Case("hdiff", shape, 1) for shape in _CUBES[:2]),
    ],
    # Too short to time: it shows that every contender builds and is right.
    "smoke": [
        *(Case(name, (67, 85) if name.endswith("2d") else (37, 45, 51), 7) for name in TIME_STEPPING),
        Case("hdiff", (37, 45, 51), 1),
        ONE_SMALL_STEP,
    ],
}
