"""Loops over elements and rows, whether their passes are independent or not."""

import numpy as np
import pytest
from devices import on
from numpy_oracle import check, field

import hotloop
from hotloop.stencils.plans import plan_for
from hotloop.stencils.program import Loop, nodes

U, GRID = field(30), field(13, 17)


def thomas(a, b, c, d):
    n = len(d)
    for i in range(1, n):
        w = a[i] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    x = np.empty_like(d)
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_chain_of_divisions_by_constants_has_numpys_bits(dtype):
    def divide(x, out):
        for i in range(1, len(x)):
            for k, divisor in enumerate((9.0, -3.0, 2.5, 65535.0, 7 / 1024, 0.1)):
                out[k, i] = x[i] / divisor
            out[6, i] = out[6, i - 1]

    bits = np.random.default_rng(0).bytes(30_000 * np.dtype(dtype).itemsize)
    limits = np.finfo(dtype)
    special = [0, -0.0, np.inf, -np.inf, limits.max, limits.smallest_subnormal, *range(1, 200)]
    x = np.concatenate([np.frombuffer(bits, dtype), np.array(special, dtype)])
    check(divide, x, np.zeros((7, len(x)), dtype))


def nine_point_sor(u, rows, columns, w):
    for _ in range(2):
        for i in range(rows, 0, -1):
            for j in range(2, columns):
                mean = (u[i - 1, j - 2] + u[i + 1, j + 3] + u[i, j - 1] + u[i + 1, j - 2] + u[i - 1, j + 1]) / 5
                u[i, j] += w * (mean - u[i, j])


def with_a_residual(u, rows, columns, w):
    total = 0.0
    for i in range(1, rows):
        for j in range(1, columns):
            u[i, j] = w * (u[i - 1, j] + u[i, j - 1])
            total += u[i, j]
    return total


@pytest.mark.parametrize("function", [nine_point_sor, with_a_residual])
def test_rows_of_a_recurrence_keep_their_order_at_any_size(function):
    stencil = hotloop.stencil(function)
    for rows, columns in [(14, 37), (9, 5), (8, 13), (3, 20), (5, 3)]:
        check(stencil, field(16, 40), rows, columns, 1.3)


def alternating_directions(u, steps, r):
    for _ in range(steps):
        for v in (u, u.T):
            p, q = np.zeros_like(v), np.zeros_like(v)
            for i in range(1, v.shape[0] - 1):
                for j in range(1, v.shape[1] - 1):
                    pivot = 1 + 2 * r - r * p[i, j - 1]
                    p[i, j] = r / pivot
                    q[i, j] = (v[i, j] + r * q[i, j - 1]) / pivot
                for j in range(v.shape[1] - 2, 0, -1):
                    v[i, j] = p[i, j] * v[i, j + 1] + q[i, j]


def gauss_seidel(u, steps):
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4


def over_relaxation(u, omega, tolerance):
    for sweep in range(500):  # noqa: B007
        worst = 0
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                change = omega * ((u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4 - u[i, j])
                u[i, j] += change
                worst = max(worst, abs(change))
        if worst < tolerance:
            break
    return sweep, worst


def red_black(u):
    for colour in range(2):
        for i in range(1 + colour, len(u) - 1, 2):
            u[i] = (u[i - 1] + u[i + 1]) / 2


def jacobi(u):
    new = u.copy()
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            across = u[i, j - 1] + u[i, j + 1]
            new[i, j] = (across + u[i - 1, j] + u[i + 1, j]) / 4
    return new


def upwind(u, speed):
    new = u.copy()
    for i in range(len(u)):
        if speed[i] > 0 and i > 0:
            slope = u[i] - u[i - 1]
        elif i < len(u) - 1:
            slope = u[i + 1] - u[i]
        else:
            continue
        new[i] -= speed[i] * slope
    return new


def limited(u, speed):
    new = u.copy()
    for i in range(1, len(u) - 1):
        if speed[i] > 0:  # noqa: SIM108
            slope = u[i] - u[i - 1]
        else:
            slope = u[i + 1] - u[i]
        if slope > 0.3:
            new[i] = 0
        else:
            new[i] -= speed[i] * max(slope, 0.0)
    return new


def running(u):
    total, best, place, previous = 0, -1.0, -1, 0.0
    for i in range(len(u)):
        total += u[i]
        if u[i] > best:
            best, place = u[i], i
        u[i], previous = total - previous, u[i]
    return total, best, place, previous


def last_value(u):
    for i in range(len(u)):
        half = u[i] / 2
        u[i] = half
    return half, i


def triangular(a, b):
    for i in range(len(a)):
        for j in range(i):
            b[i] -= a[i, j] * b[j]
            a[j, i] = a[i, j]
        for j in range(i + 1, len(a)):
            a[i, j] *= 2


def shifted(u, by):
    for i in range(len(u) - 3):
        u[i] = u[i + by] + 1


def insertion_sort(u):
    for i in range(1, len(u)):
        key, j = u[i], i - 1
        while j >= 0 and u[j] > key:
            u[j + 1] = u[j]
            j -= 1
        u[j + 1] = key


CASES = {
    thomas: [(U, U + 4, U / 2, U + 1), (U[:1], U[:1], U[:1] + 1, U[:1] + 2)],
    alternating_directions: [(GRID, 3, 0.4)],
    gauss_seidel: [(GRID, 4), (GRID[:2], 4)],
    over_relaxation: [(GRID, 1.5, 1e-3), (GRID.astype(np.float32), 1.5, 1e-3), (GRID[:2], 1.5, 1e-3)],
    red_black: [(U,), (U[:-1],)],
    jacobi: [(GRID,), (GRID[:2],)],
    upwind: [(U, U - 0.5), (U, 0.5 - U)],
    limited: [(U, field(30, seed=1) - 0.5), (U.astype(np.float32), (U - 0.5).astype(np.float32))],
    running: [(U,), (U - 5,), (U.astype(np.float32),), (U[:0],)],
    last_value: [(U,)],
    triangular: [(field(14, 14), field(14))],
    shifted: [(U, 0), (U, 3), (U, -2)],
    insertion_sort: [(U,)],
}


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_on_the_processor(function):
    compiled = hotloop.stencil(function)
    for arguments in CASES[function]:
        check(compiled, *(x.copy() if isinstance(x, np.ndarray) else x for x in arguments))


@on("opencl")
@pytest.mark.parametrize("function", [thomas, over_relaxation, limited, insertion_sort], ids=lambda f: f.__name__)
def test_on_a_gpu(gpu, function):
    check(gpu.stencil(function), *CASES[function][0])


@pytest.mark.parametrize("function", [jacobi, red_black, limited], ids=lambda function: function.__name__)
def test_independent_passes_become_an_axis(function):
    assert not any(isinstance(node, Loop) for node in nodes(plan_for(function, CASES[function][0], []).program.body))


def search(u, limit):
    i = 0
    while u[i] < limit:
        i += 1
    return i


@pytest.mark.parametrize(("function", "arguments"), [(shifted, (4,)), (shifted, (-31,)), (search, (2.0,))])
def test_an_index_out_of_range(function, arguments):
    for run in (function, hotloop.stencil(function)):
        with pytest.raises(IndexError):
            run(U.copy(), *arguments)
