"""Runs every kind of kernel, for Oclgrind to watch. With an argument, it runs one kernel with that fault planted."""

import sys

from numpy_oracle import check, field
from random_programs.gpu_schedules import Prescribed, features

from benchmarks.stencils import programs
from hotloop import Stencil
from hotloop.stencils.gpu.schedule import Part, Schedule, Tile
from hotloop.targets.gpu import numbered_device
from hotloop.targets.gpu.dialects import OpenClPrinter

FAULTS = {
    "race": ("barrier(CLK_LOCAL_MEM_FENCE)", ""),
    "overrun": ("_buffer + ", "_buffer + 800 + "),
}


def streamed(threads, points, depth, stages=1, **options):
    single, deep = (Part(stages, Tile(threads, points, d, **options), chunks=2) for d in (1, depth))
    return Schedule((single,), deep)


def fields(count, *shape):
    return [field(*shape, seed=seed) for seed in range(count)]


def accumulate(total, u, steps):
    for _ in range(steps):
        total[1:-1, 1:-1] += u[2:, 1:-1] - u[1:-1, :-2]


CASES = [
    (programs.jacobi, streamed((12,), (1,), 3), [*fields(2, 11, 20), 8]),
    (programs.jacobi, Schedule((Part(rows=3),)), [*fields(2, 11, 20), 2]),
    (programs.jacobi_in_place, streamed((7,), (2,), 3, barriers=2), [field(11, 20), 7]),
    (accumulate, streamed((8,), (1,), 2, inputs="shared"), [*fields(2, 11, 20), 5]),
    (programs.fdtd, streamed((10,), (1,), 2, stages=4), [*fields(3, 9, 15), field(5), 5]),
    (programs.heat_in_place, streamed((4, 8), (2, 1), 2), [field(7, 9, 10), 3]),
    (programs.bioheat, streamed((7, 4), (1, 2), 2, inputs="shared", barriers=2), [*fields(10, 6, 8, 9), 3]),
]


def run(cases):
    assert "Oclgrind" in numbered_device("opencl", None).name
    seen = set()
    for function, schedule, arguments in cases:
        check(compiled := Stencil(function, Prescribed("opencl", schedule=schedule)), *arguments)
        seen |= features(compiled)
    print(*sorted(seen), sep="\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        source = OpenClPrinter.source
        OpenClPrinter.source = lambda *arguments: source(*arguments).replace(*FAULTS[sys.argv[1]])
    run(CASES[:1] if sys.argv[1:] else CASES)
