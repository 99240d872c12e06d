"""A case's arrays: generated once, then read afresh by each measurement."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks.stencils.workloads import Case

SHARED_MEMORY = Path("/dev/shm")


@dataclass(frozen=True)
class Inputs:
    case: Case
    files: tuple[Path, ...]

    def load(self) -> list[np.ndarray]:
        """New arrays, in the order that the workload's program takes them."""
        return [np.load(file) for file in self.files]

    def program_call(self, in_place: bool) -> tuple[Callable, list]:
        """The workload's NumPy function and new arguments for it."""
        return program_call(self.case, self.load(), in_place)


def program_call(case: Case, arrays: list, in_place: bool = False) -> tuple[Callable, list]:
    """The workload's NumPy function, and its arguments made from `arrays`."""
    workload, arguments = case.workload, list(arrays)
    if in_place and workload.kind == "wave":
        arguments[1].fill(0)  # Two equal time levels are a wave at rest.
    elif in_place:
        del arguments[1]
    if workload.kind != "hdiff":
        arguments.append(case.steps)
    return workload.in_place_program if in_place else workload.program, arguments


@contextmanager
def stored_inputs(case: Case) -> Iterator[Inputs]:
    arrays = generate(case)
    # Files on a disk would be written back while the contenders are being timed.
    in_memory = SHARED_MEMORY.is_dir() and shutil.disk_usage(SHARED_MEMORY).free > 2 * sum(a.nbytes for a in arrays)
    with tempfile.TemporaryDirectory(prefix="hotloop-bench-", dir=SHARED_MEMORY if in_memory else None) as folder:
        files = tuple(Path(folder, f"{index}.npy") for index in range(len(arrays)))
        for file in files:
            np.save(file, arrays.pop(0))
        yield Inputs(case, files)


def generate(case: Case, xp: ModuleType = np) -> list:
    """Fields in [0, 1) and coefficients inside the stability limits, so that long runs stay near 1.

    `xp` is NumPy or CuPy. Each gives the same values every time.
    """
    generator = xp.random.default_rng(0)

    def random(scale: float = 1, shape: tuple[int, ...] = case.shape) -> np.ndarray:
        values = generator.random(shape, dtype=case.workload.dtype)
        values *= scale
        return values

    kind = case.workload.kind
    if kind == "hdiff":
        nx, ny, nz = case.shape
        return [random(shape=(nx + 4, ny + 4, nz)), random(), random()]
    if kind == "fdtd":
        return [random(), random(), random(), random(shape=(case.steps,))]
    field = random()
    coefficient_scales = {"bioheat": [1 / 7] * 8, "wave": [0.08]}.get(kind, [])
    return [field, field.copy(), *map(random, coefficient_scales)]
