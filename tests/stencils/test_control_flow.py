"""Branches and loops on values that only the running kernel knows, against the plain function."""

import runpy

import numpy as np
import pytest
import random_control_flow
import random_simulations
from devices import on
from numpy_oracle import check, field
from on_schedules import axes_blocked_in_time

import hotloop

U, U32 = field(40), field(40, dtype=np.float32)


def smooth(u):
    u[1:-1] = (u[2:] + u[:-2] + 2 * u[1:-1]) / 4


def until_settled(u, tolerance, most):
    change, passes = 1.1, 0
    while change > tolerance and passes < most:
        old = u.copy()
        smooth(u)
        change = np.abs(u - old).max()
        passes += 1
    return change, passes


def with_jumps(u, steps, limit):
    v, skipped, step = u.copy(), 0, -1
    for step in range(steps):
        if step % 3 == 1:
            skipped += 1
            continue
        v[1:-1] = (u[2:] + u[:-2]) / 2
        u, v = v, u
        if u[5] - v[5] > limit:
            break
    else:
        u += 1
    return u, v, skipped, step


def fixed_step(u, end, dt):
    t = 0
    while t < end:
        u[1:-1] += dt * (u[2:] - u[:-2]) + t
        t += dt
    return t


def adaptive_step(u, end):
    t = 0.0
    while t < end:
        dt = min(0.3 / np.abs(u).max(), end - t)
        u[1:-1] -= dt * u[1:-1] * (u[1:-1] - u[:-2])
        t += dt
    return t


def nested(u, v, steps):
    gain, turns = 1, 0
    for step in range(steps):
        if u[step] > 0.5:
            if v[step] > 0.5:
                gain = 0.25
            else:
                u, v = v, u
            turns += 1
        elif u[step] < 0.2:
            v = u * gain + 0.125
        else:
            gain = v[0]
        u[1:] += v[:-1] / 16
    return u, v, gain, turns


def bound_in_branches(u, limit):
    if u[0] > limit:
        both, w, only = 1, u + 1, u[1]
    else:
        both, w = u[2], u * 2
    if u[0] > limit or u[0] < -limit:
        w += only
    return both, w


def snapshots(u, steps, every):
    out = np.zeros((steps // every + 1, len(u)))
    for t in range(steps):
        smooth(u)
        if t % every == 0:
            out[t // every] = u
    return out


def counted_snapshots(u, steps, out):
    taken = 0
    for t in range(1, steps):
        if t % 5 == 4:
            out[taken] = u
            taken += 1
        smooth(u)
    return taken


def first_above(u, limit):
    i = 0
    while u[i] < limit:
        i += 1
        if i == len(u):
            break
    j = 0
    while j < len(u) and u[j] < limit:
        j += 1
    return i, j


def weak_until_assigned(u, limit):
    scale = 0.1
    if u[0] > limit:
        scale = u[1]
    u *= scale
    return scale, scale * 3, scale > 0.5, np.sqrt(scale)


def checked(u, steps, limit):
    for _ in range(steps):
        u += 1
        assert u[0] < limit, "too large"
        if u[1] > 2 * abs(limit) or u[1] < 0:
            u[2] = 0
            raise FloatingPointError("diverged")


def effects_in_the_test(u):
    def halve():
        u[:] /= 2
        return u[0]

    while halve() > 0.01:
        u[1] += 1


def returns_from_loops(u, tolerance, most):
    for outer in range(most):
        while u[0] < outer:
            u[0] += 0.75
            if u[0] > tolerance * 1000:
                return u, -outer
        new = u.copy()
        smooth(new)
        if np.abs(new - u).max() < tolerance:
            return new, outer
        u = new
    return u, most


def converges_or_raises(u, most):
    def clipped(x):
        if x > 0.5:
            return 0.5
        return x

    for _ in range(most):
        u[0] = clipped(u[0]) / 2
        if u[0] < 0.01:
            return u[0]
    raise RuntimeError("no convergence")


def returns_from_no_passes(u, steps):
    for step in range(steps):
        if u[step] > 0.9:
            return step
    if u[0] > 5:
        return step
    return -1


def share(u, limit):
    above = 0
    for i in range(len(u)):
        if u[i] > limit:
            above += 1
    return 100 // above, -100 % above


CASES = {
    returns_from_loops: [(U, 0.2, 50), (U, 0.004, 50), (U, 0.05, 3), (U, 0.1, 0)],
    converges_or_raises: [(U, 20)],
    returns_from_no_passes: [(U, 0), (U, 40)],
    share: [(U, 0.5)],
    until_settled: [(U, 0.01, 99), (U, 0.0, 7), (U, 2.0, 5), (U32, 0.01, 99), (U32, 2.0, 5)],
    with_jumps: [(U, 20, 9.0), (U, 20, 0.01), (U, 0, 0.0), (U, 1, -9.0)],
    fixed_step: [(U, 1.0, 0.03), (U, 0.0, 0.03), (U32, 0.5, 0.1)],
    adaptive_step: [(U, 3.0), (U, 0.0), (U32, 3.0)],
    nested: [(U, field(40, seed=1), 30), (U, field(40, seed=2), 1), (U, U + 1, 0)],
    bound_in_branches: [(U, 0.0), (U, 2.0)],
    snapshots: [(U, 23, 5), (U, 20, 5), (U, 3, 7), (U, 0, 5), (U, 5, 1)],
    counted_snapshots: [(U, 23, np.zeros((4, 40))), (U, 3, np.zeros((4, 40)))],
    first_above: [(U, 0.9), (U, 2.0), (U, -1.0)],
    weak_until_assigned: [(U32, 0.0), (U32, 2.0)],
    checked: [(U, 5, 99.0)],
    effects_in_the_test: [(U,), (U / 1000,)],
}


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_on_the_processor(function):
    compiled = hotloop.stencil(function)
    for arguments in CASES[function]:
        check(compiled, *arguments)


@on("opencl")
@pytest.mark.parametrize("function", [until_settled, with_jumps, fixed_step, snapshots], ids=lambda f: f.__name__)
def test_on_a_gpu(gpu, function):
    check(gpu.stencil(function), *CASES[function][0])


@pytest.mark.parametrize(
    ("function", "arguments", "error"),
    [
        (converges_or_raises, (U, 2), RuntimeError),
        (share, (U, 2.0), ZeroDivisionError),
        (checked, (U, 9, 4.0), AssertionError),
        (checked, (U - 3, 9, 4.0), FloatingPointError),
        (bound_in_branches, (U - 9, 2.0), UnboundLocalError),
        (counted_snapshots, (U, 40, np.zeros((4, 40))), IndexError),
    ],
)
def test_errors_come_where_they_would(function, arguments, error):
    ours, theirs = ([np.copy(x) if isinstance(x, np.ndarray) else x for x in arguments] for _ in range(2))
    for run, given in ((function, theirs), (hotloop.stencil(function), ours)):
        with pytest.raises(error):
            run(*given)
    np.testing.assert_array_equal(ours[0], theirs[0])


def test_a_loop_is_blocked_between_branches_of_two_periods():
    def run(u, frames, tops, steps):
        for t in range(steps):
            u[1:-1] = (u[2:] + u[:-2]) / 2
            if t % 12 == 1:
                frames[t // 12] = u
            if t % 8 == 5:
                tops[t // 8] = u.max()

    call = run, field(20, 21), np.zeros((4, 20, 21)), np.zeros(5), 39
    check(*call)
    assert axes_blocked_in_time(*call) == 2


@pytest.mark.parametrize("seed", range(6))
def test_random_control_flow(seed):
    random_control_flow.compare(seed)


@pytest.mark.parametrize("seed", [4, 5])
def test_random_simulations(seed):
    random_simulations.compare(seed)


def test_a_long_chain_of_branches(tmp_path):
    arms = "".join(f"  elif u[i] < {k / 20}:\n   total += u[i]\n   v = u + {k}\n" for k in range(1, 17))
    source = f"def chain(u, v):\n total = 0\n for i in range(len(u)):\n  if u[i] < 0:\n   pass\n{arms} return total, v"
    (tmp_path / "chain.py").write_text(source)
    check(runpy.run_path(str(tmp_path / "chain.py"))["chain"], U, U + 1)


def endless(u):
    while True:
        u += 1


def precision_depends_on_the_way(u):
    scale = 0.1
    if u[0] > 0.5:
        scale = np.float64(u[1])
    return u * scale


def view_outlives_its_loop(u):
    table = np.ones((200, 3))
    for i in range(200):
        row = table[i]
        if u[i % 9] > 0.5:
            break
    return row + 1


def returns_unlike_things(u):
    if u[0] > 0.5:
        return None
    return u


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (returns_unlike_things, "Return a flag"),
        (endless, "`break`"),
        (precision_depends_on_the_way, "one type"),
        (view_outlives_its_loop, "Copy it"),
    ],
)
def test_refusals(function, advice):
    with pytest.raises(hotloop.UnsupportedError, match=advice):
        hotloop.stencil(function)(U32.copy())
