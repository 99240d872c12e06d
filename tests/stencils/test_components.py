"""Arrays with a short axis of components."""

import numpy as np
import pytest
from devices import on
from numpy_oracle import check, field
from on_schedules import axes_blocked_in_time, check_on_schedules

import hotloop

SHIFTS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
WEIGHTS = np.array([0.1, 0.2, 0.3, 0.4])


def lattice(f, wall, steps):
    for _ in range(steps):
        for k, (down, right) in enumerate(SHIFTS):
            f[:, :, k] = np.roll(np.roll(f[:, :, k], down, axis=0), right, axis=1)
        bounced = f[wall, :][:, [2, 3, 0, 1]]
        f += 0.7 * ((f[..., 0] + f[..., 1] + f[..., 2] + f[..., 3])[..., None] * WEIGHTS - f)
        f[wall, :] = bounced


def mixes_components(v, steps):
    for _ in range(steps):
        v[1:, :, 0], v[:, 1:, 1], v[..., 2] = v[:-1, :, 1] / 2, v[:, :-1, -1], v[..., 0] + 1
        v[...] = v[..., ::-1]
        v[..., 1:] += v[..., :-1]
        v -= np.roll(v, 1, axis=2) / 4


def in_two_loops(v, steps):
    tops = np.zeros((steps, 2))
    for step in range(steps):
        v[..., 0], v[..., 1] = v[..., 1] + 1, v[..., 0] / 2
        tops[step] = v.max(axis=(0, 1))
    v[0] *= 2
    for _ in range(steps):
        v[1:] += v[:-1]
        v[..., 1] -= v.min()
    return tops


def picks_at_run_time(v, steps):
    for step in range(steps):
        v[..., 0], v[..., 1] = v[..., 1] + 1, v[..., step % 2] / 2


def returns_new_components(u, steps):
    flow = np.zeros((*u.shape, 2))
    for _ in range(steps):
        flow[1:, :, 0] += u[1:] - u[:-1]
        flow[:, 1:, 1] += u[:, 1:] - u[:, :-1]
        u -= 0.1 * np.abs(flow).max(axis=2)
    return flow


def rolls_all_components(v, steps):
    for _ in range(steps):
        v += (np.roll(v, 1, 0) + np.roll(v, -1, 1) - 2 * v) / 4


def test_components_last_are_blocked_in_time():
    call = lattice, field(13, 21, 4), field(13, 21) < 0.2, 7
    check_on_schedules(*call, tilings=3)
    assert axes_blocked_in_time(*call) == 2


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (mixes_components, (7, 19, 3)),
        (rolls_all_components, (7, 19, 3)),
        (in_two_loops, (7, 19, 2)),
        (picks_at_run_time, (7, 19, 2)),
        (returns_new_components, (7, 19)),
    ],
)
def test_any_use_of_components(function, shape):
    stencil = hotloop.stencil(function)
    for steps in (5, 0):
        check(stencil, field(*shape), steps)


def test_what_was_written_before_an_error_stays():
    def grow(v, steps):
        for _ in range(steps):
            v[..., 0], v[..., 1] = v[..., 0] + 1, v[..., 1] + 2
            assert v.max() < 6
            v += 10
            v -= 10

    v = np.zeros((3, 9, 2))
    with pytest.raises(AssertionError):
        hotloop.stencil(grow)(v, 9)
    assert (v == [3, 6]).all()


@on("opencl")
def test_components_on_a_gpu(gpu):
    check(gpu.stencil(mixes_components), field(7, 19, 3), 3)
