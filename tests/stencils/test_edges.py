"""np.roll, np.pad and edges that wrap round."""

import numpy as np
import pytest
from devices import on
from numpy_oracle import check, field
from on_schedules import axes_blocked_in_time, check_on_schedules

import hotloop
from hotloop.stencils.plans import plan_for

MODES = ("constant", "edge", "wrap", "reflect", "symmetric")
VELOCITIES = ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1))


def laplacian(u):
    total = -2 * u.ndim * u
    for axis in range(u.ndim):
        total = total + np.roll(u, 1, axis) + np.roll(u, -1, axis)
    return total


def heat(u, steps):
    for _ in range(steps):
        u += 0.1 * laplacian(u)


def heat_with_ghosts(u, steps):
    for _ in range(steps):
        u[0], u[-1] = u[-2], u[1]
        u[:, 0], u[:, -1] = u[:, -2], u[:, 1]
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])


def wave_with_wide_ghosts(u, v, steps):
    for _ in range(steps):
        v[2:-2, 2:-2] += 0.1 * (u[4:, 3:-1] + u[:-4, 2:-2] + u[1:-3, 4:] + u[2:-2, :-4] - 4 * u[2:-2, 2:-2])
        u += v
        u[:2], u[-2:] = u[-4:-2], u[2:4]
        u[:, :2], u[:, -2:] = u[:, -4:-2], u[:, 2:4]


def heat_with_ends(u, steps):
    new = np.empty_like(u)
    for _ in range(steps):
        new[1:-1] = 0.5 * (u[2:] + u[:-2])
        new[0] = 0.5 * (u[1] + u[-1])
        new[-1] = 0.5 * (u[0] + u[-2])
        u, new = new, u
    return u


def gray_scott(u, v, steps):
    for _ in range(steps):
        reaction = u * v * v
        u, v = u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u), v + 0.08 * laplacian(v) + reaction - 0.1 * v
    return u, v


def stream(f, steps):
    for _ in range(steps):
        for k, velocity in enumerate(VELOCITIES):
            f[k] = np.roll(f[k], velocity, (0, 1))


def padded_heat(u, steps, mode):
    for _ in range(steps):
        p = np.pad(u, 1, mode)
        u += 0.1 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u)


def red_black(u, steps):
    for _ in range(steps):
        u[1:-1:2] = 0.5 * (u[:-2:2] + u[2::2])
        u[2:-1:2] = 0.5 * (u[1:-2:2] + u[3::2])


LOOPS = {
    "heat 1": (1, heat, field(101), 13),
    "heat 2": (2, heat, field(23, 37, dtype=np.float32), 9),
    "heat 3": (3, heat, np.asfortranarray(field(19, 7, 9)), 7),
    "ghosts": (2, heat_with_ghosts, field(21, 30), 8),
    "wide ghosts": (2, wave_with_wide_ghosts, field(25, 33), field(25, 33, seed=1), 11),
    "ends": (1, heat_with_ends, field(61), 70),
    "gray-scott": (2, gray_scott, field(17, 29), 0.3 * field(17, 29, seed=1), 7),
    "d2q9": (2, stream, field(9, 13, 21), 5),
    "red-black": (2, red_black, field(21, 19), 6),
    **{mode: (2, padded_heat, field(14, 27), 7, mode) for mode in MODES},
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops_are_blocked_in_time(name):
    axes, *call = LOOPS[name]
    check_on_schedules(*call)
    assert axes_blocked_in_time(*call) == axes


@on("opencl", "cuda")
@pytest.mark.parametrize("name", ["heat 2", "ghosts", "constant"])
def test_loops_on_a_gpu(gpu, name):
    _, function, *arguments = LOOPS[name]
    check(gpu.stencil(function), *arguments)


@pytest.mark.parametrize("shape", [(1, 2), (3, 0)])
def test_a_ring_shorter_than_the_stencil(shape):
    check_on_schedules(heat, field(*shape), 5)


def test_ghost_cells_lean_no_more_than_the_stencil():
    (group,) = (group for group in plan_for(heat_with_ghosts, (field(21, 30), 8), []).groups if group.loop)
    assert [slant.skew for slant in group.slants.values()] == [1, 1]


@pytest.mark.parametrize("shape", [(3, 3), (4, 5), (5, 4)])
def test_ghost_cells_round_a_short_ring(shape):
    check_on_schedules(heat_with_ghosts, field(*shape), 9, tilings=3)


def test_any_shift():
    def rolls(u, n):
        return np.roll(u, n, 0), np.roll(u, (-40, 2, 1), (1, 0, 1))[0], np.roll(u[::-1, 3], len(u) // 2)

    check(rolls, field(7, 19), 9)


@pytest.mark.parametrize("length", [1, 3])
def test_margins_wider_than_the_axis(length):
    check(lambda u: [np.pad(u, (8, 5), mode) for mode in MODES], field(length, dtype=np.int16))


def test_each_side_has_its_own_constant():
    def pads(u):
        return np.pad(u, ((1, 2), (3, 0)), constant_values=((1, 2), (3, 4))), np.pad(u[:0], 1, constant_values=7)

    check(pads, field(4, 18))


def test_an_empty_axis_has_no_edge_to_repeat():
    with pytest.raises(hotloop.Error, match="empty axis"):
        hotloop.stencil(lambda u: np.pad(u, 1, "edge"))(np.ones(0))


def test_transposed_reads():
    def symmetrise(u, steps):
        for _ in range(steps):
            u[...] = 0.5 * (u.T + np.roll(u, 1, 0))

    check_on_schedules(symmetrise, field(19, 19), 3)
