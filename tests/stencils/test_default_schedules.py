"""The cost model's own choices, on machines so small that modest grids take every path through it."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import hotloop
from hotloop.stencils import Stencil
from hotloop.stencils.cpu import model
from hotloop.stencils.options import Options
from hotloop.targets.cpu.machine import this_machine

TINY = replace(this_machine(), l1=4 << 10, l2=16 << 10, l3=256 << 10, l3_cores=4)


@dataclass(frozen=True)
class OnTinyMachine(Options):
    def backend(self, plan, call):
        backend = super().backend(plan, call)
        schedules = [model.choose(group, call.assumptions, TINY, self.threads) for group in plan.groups]
        assert all(schedule.fits(group) for schedule, group in zip(schedules, plan.groups, strict=True))
        backend.choose = lambda: schedules
        return backend


def inner(u, reach, axis=0, shift=0):
    return u[tuple(slice(reach + shift * (a == axis), n - reach + shift * (a == axis)) for a, n in enumerate(u.shape))]


def star(u, reach):
    shifts = [shift for shift in range(-reach, reach + 1) if shift]
    return sum(inner(u, reach, axis, shift) for axis in range(u.ndim) for shift in shifts) / (len(shifts) * u.ndim)


def smooth(u, reach, steps):
    for _ in range(steps):
        inner(u, reach)[...] = star(u, reach)


def smoothed_twice(u, out):
    out[...] = star(star(u, 1), 1)


def field(shape):
    return np.random.default_rng(0).random(shape, np.float32)


@pytest.mark.parametrize(
    ("shape", "reach"),
    [
        ((200_003,), 1),
        ((301, 413), 1),
        ((7, 40_001), 2),
        ((20_001, 9), 1),
        ((50, 61, 67), 1),
        ((32, 32, 32), 4),
        ((15, 16, 5001), 1),
        ((17, 19, 21, 23), 1),
        ((3, 3), 1),
    ],
)
def test_loops(shape, reach):
    for threads, steps in ((1, 11), (3, 1), (8, 26)):
        u, expected = field(shape), field(shape)
        Stencil(smooth, OnTinyMachine(threads=threads))(u, reach, steps)
        smooth(expected, reach, steps)
        np.testing.assert_array_equal(u, expected)


@pytest.mark.parametrize("shape", [(300_001,), (90, 5003), (41, 43, 300)])
def test_a_single_sweep_past_the_cache(shape):
    u, out, expected = field(shape), *np.zeros((2, *(n - 4 for n in shape)), np.float32)
    Stencil(smoothed_twice, OnTinyMachine(threads=3))(u, out)
    smoothed_twice(u, expected)
    np.testing.assert_array_equal(out, expected)


def test_recycled_working_memory_leaves_no_trace():
    compiled = hotloop.stencil(smooth)
    for scale in (1, 7):
        u, expected = field((3000, 3001)) * scale, field((3000, 3001)) * scale
        compiled(u, 1, 3)
        smooth(expected, 1, 3)
        np.testing.assert_array_equal(u, expected)
