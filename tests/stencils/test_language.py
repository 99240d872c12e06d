"""Python and NumPy as scientists write them, against the plain function."""

import enum
import functools
import importlib.util
import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from numpy_oracle import check, field

import hotloop
from hotloop.kernel.python.outside import is_array
from hotloop.stencils.plans import Plan
from hotloop.targets.cpu.compiler import Kernel

INNER = np.s_[1:-1, 1:-1]
TABLE = np.arange(12.0)


def laplacian(z, h=1.0):
    return (z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[INNER]) / h**2


def gray_scott(U, V, steps, Du=0.16, Dv=0.08, *, F=0.06, k=0.062):
    u, v = U[INNER], V[INNER]
    for _ in range(steps):
        Lu, Lv = laplacian(U), laplacian(V)
        uvv = u * v * v
        u += Du * Lu - uvv + F * (1 - u)
        v += Dv * Lv + uvv - (F + k) * v
        for Z in (U, V):
            Z[0, :], Z[-1, :] = Z[1, :], Z[-2, :]
            Z[:, 0] = Z[:, 1]
    return U, V


def shallow_water(eta, steps, dt, g=9.81):
    nx, ny = eta.shape
    dx = 1.0 / (nx - 1)
    u, v = np.zeros((nx + 1, ny)), np.zeros([nx, ny + 1], dtype=eta.dtype)
    for _ in range(steps):
        u[1:nx] -= g * dt / dx * (eta[1:] - eta[:-1])
        v[:, 1:ny] -= g * dt / dx * (eta[:, 1:] - eta[:, :-1])
        flux = np.zeros(u.shape)
        flux[1:-1] = u[1:-1] * np.where(u[1:-1] > 0, eta[:-1], eta[1:])
        eta = eta - dt * ((flux[1:] - flux[:-1]) + (v[:, 1:] - v[:, :-1])) / dx
    return {"eta": eta, "u": u, "v": v}


def burgers(u, nt, dt, nu):
    for n in range(nt + 1):  # noqa: B007
        un = u.copy()
        u[1:-1] = un[1:-1] - un[1:-1] * dt * (un[1:-1] - un[:-2]) + nu * dt * (un[2:] - 2 * un[1:-1] + un[:-2])
        u[0] = un[0] - un[0] * dt * (un[0] - un[-2])
        u[-1] = u[0]
    return u


def wave(old, now, c, source, traces, steps):
    new = np.zeros_like(now)
    middle = now.shape[0] // 2
    for t in range(steps):
        new[INNER] = 2 * now[INNER] - old[INNER] + c[INNER] ** 2 * laplacian(now)
        new[middle, 3] += source[t]
        traces[t, :] = new[2, ::2]
        old, now, new = now, new, old
    return now


def runge_kutta(u, dt, steps):
    def rate(y):
        change = np.zeros_like(y)
        change[INNER] = laplacian(y, h=2.0)
        return change

    time = 0.0
    for _ in range(steps):
        k1 = rate(u)
        k2 = rate(u + dt / 2 * k1)
        k3 = rate(u + dt / 2 * k2)
        k4 = rate(u + dt * k3)
        u = u + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        time += dt
    return u, time


def life(board, steps):
    n, m = board.shape
    for _ in range(steps):
        near = sum(board[i : n - 2 + i, j : m - 2 + j] for i in range(3) for j in range(3) if (i, j) != (1, 1))
        board[INNER] = (near == 3) | ((board[INNER] == 1) & (near == 2))


def blur(image):
    wide = image.astype(np.uint16)
    rows = wide[:-2] + 2 * wide[1:-1] + wide[2:]
    both = (rows[:, :-2] + (rows[:, 1:-1] << 1) + rows[:, 2:] + 8) // 16
    return both.astype(np.uint8), np.clip(image * 1.5, a_min=0, a_max=255).astype("uint8"), image + image


def with_out(u, work, steps):
    for _ in range(steps):
        np.add(u[2:], u[:-2], out=work)
        np.multiply(work, 0.5, work)
        np.copyto(u[1:-1], work)
        np.clip(u, 0.2, 0.8, out=u)


def any_rank(u, weights, outer, inner):
    for frame in range(outer):
        for _ in range(inner):
            total = 0
            for axis in range(u.ndim):
                key = [slice(1, -1)] * u.ndim
                for weight, part in zip(weights, (slice(2, None), slice(None, -2)), strict=True):
                    key[axis] = part
                    total = total + weight * u[tuple(key)]
            u[(slice(1, -1),) * u.ndim] = total
        u[..., 0] = frame


def multigrid(fine):
    coarse = 0.25 * (fine[:-1:2, :-1:2] + fine[1::2, :-1:2] + fine[:-1:2, 1::2] + fine[1::2, 1::2])
    fine[1::2, 1::2] += coarse[::-1]
    x, y = np.linspace(0, 1, fine.shape[0]), np.arange(fine.shape[1])
    return coarse, fine * x[:, None] + y[np.newaxis, :], np.full(fine.shape, 2), np.ones_like(fine, dtype=bool)


def axes(u):
    return np.flip(u, 0) + np.flip(u), np.moveaxis(u, 0, -1) * 2, u.swapaxes(0, 1) + 1, u.T.copy(), np.size(u, 1)


def recurrence(a, b):
    for i, x in enumerate(a[:-1]):
        a[i + 1] = x + 1
    for i in reversed(range(len(b) - 1)):
        b[i] += 0.5 * b[i + 1]


def statements(u, steps, mode="plain"):
    global TABLE
    from math import pi

    assert u.ndim == 1, f"{u.ndim!r} axes"
    shifted = {side: u[1 + side : len(u) - 1 + side] for side in (-1, 1)}
    spare = u * 2
    for _ in range(steps):
        if mode in {"plain", "other"}:
            u[1:-1] = (shifted[-1] + shifted[1]) / pi
    del spare
    level = 0
    while level < 2:
        TABLE[:] *= 1
        level += 1
    return len(range(1, steps, 2)), float(u[3]), u[2:3].item()


class Tissue(enum.IntEnum):
    BONE = 7


class Settings(dict):
    __getattr__ = dict.get


SETTINGS = Settings(gain=2.5)


def conveniences(image, labels, x):
    image[0, 0] = x, 1, 2
    grey = image * [0.3, 0.6, x] + np.eye(3)[0] * SETTINGS.gain
    rounded = np.round(grey), np.round(image, 2), np.round(x, 1)
    return rounded, divmod(grey, x), pow(grey, 2), np.expand_dims(labels, (0, 2)), labels + Tissue.BONE


def numbers_and_shapes(u, n, m):
    rows = u.shape[0]
    for t in range(0, n, m):
        u[t % rows, t // 4] = 2**t + abs(t - 5) + (t >> 1) + int(u[1, 1] * 10) + math.floor(t / 3)
    return 1 / (rows - 1), min(u.shape), np.zeros((*u.shape, m)), u[m - 1 :, ::m], f"{n} by {u.shape}", u[5:2]


def forcing(u, steps, dt):
    for t in range(1, steps):
        u[0] = math.sin(2 * math.pi * t * dt) * np.exp(-(((t - 3) / 2) ** 2)) + t**-1
        u[1] = 1.0 if t % 2 == 0 else 0.5
        u[2:] = u[1:-1] * min(1.0, t * dt)


PROGRAMS = [
    (gray_scott, field(20, 37), field(20, 37, seed=1), 7),
    (shallow_water, field(18, 21), 5, 1e-3),
    (burgers, field(101, dtype=np.float32), 9, 0.1, 0.07),
    (wave, field(12, 20), field(12, 20, seed=1), field(12, 20, seed=2) / 2, field(11), np.zeros((11, 10)), 11),
    (runge_kutta, field(15, 19), 0.1, 5),
    (life, field(20, 70, dtype=bool).astype(np.int8), 6),
    (blur, field(9, 80, 3, dtype=np.uint8)),
    (with_out, field(50), np.empty(48), 5),
    (any_rank, field(9, 8, 21), (0.1, 0.2), 3, 4),
    (any_rank, field(5, 6, 4, 11), [0.1, 0.05], 2, 3),
    (multigrid, field(11, 20)),
    (axes, field(3, 4, 5)),
    (recurrence, field(6), field(300)),
    (statements, field(30), 6),
    (conveniences, field(4, 9, 3, dtype=np.float32), field(9, dtype=np.uint8), 0.17),
    (numbers_and_shapes, field(6, 7), 12, np.int32(2)),
]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program[0].__name__)
def test_program(program):
    check(*program)


def test_functions_of_time():
    check(forcing, field(20), 9, 0.13, ulps=8)


def test_keywords_in_any_order():
    compiled = hotloop.stencil(gray_scott)
    check(compiled, field(6, 7), field(6, 7, seed=1), k=0.01, F=0.02, steps=3)
    check(compiled, field(6, 7), field(6, 7, seed=1), F=0.01, k=0.02, steps=3)
    with pytest.raises(TypeError, match="steps"):
        compiled(field(6, 7), field(6, 7))


def test_flags_choose_on_every_call():
    @hotloop.stencil
    def step(u, edge, source=None, damp=False, rate=0.0):
        if edge == "fixed":
            u[0] = 0
        if source is not None and not damp:
            u += source
        if rate > 0:
            u *= rate

    for arguments in [("fixed",), ("free",), ("free", 1.0), ("free", 1.0, True), ("free", None, False, 0.5)]:
        check(step, field(5), *arguments)
    check(step, field(5), "free", None, False, -0.5)


def test_return_values():
    @hotloop.stencil
    def results(u, v, steps, options):
        for _ in range(steps):
            v[1:] = u[:-1]
            u, v = v, u
        new = u + 1
        return u, u[1:, ::-2], new, new, u[1, 2], steps * 2, None, options, u.copy(), np.zeros_like(u), u.dtype

    for steps in (3, 4):
        u, v, options = np.asfortranarray(field(4, 5)), np.asfortranarray(field(4, 5, seed=1)), [1, 2]
        check(results, u, v, steps, options)
        last, view, new, again, *_, same_options, copied, like, _ = results(u, v, steps, options)
        assert last is (v if steps % 2 else u) and view.base is last
        assert new is again and same_options is options
        assert new.flags.f_contiguous and like.flags.f_contiguous and copied.flags.c_contiguous


def test_counts_and_floats_compile_nothing_new(monkeypatch):
    compiled = hotloop.stencil(gray_scott)
    check(compiled, field(9, 9), field(9, 9, seed=1), 5, 0.1)
    for made in (Plan, Kernel):
        monkeypatch.setattr(made, "__init__", lambda *arguments: pytest.fail("compiled again"))
    for steps, rate in [(0, 0.2), (1, 0.0), (2, -0.1), (33, 0.05), (-1, 1.0)]:
        check(compiled, field(9, 9), field(9, 9, seed=1), steps, rate)


def test_fast_math_stays_close():
    u = field(20, 30)
    got, _ = hotloop.stencil(math="fast")(runge_kutta)(u, 0.1, 5)
    np.testing.assert_allclose(got, runge_kutta(u, 0.1, 5)[0], rtol=1e-13)


@dataclass
class Model:
    u: np.ndarray
    rate: float

    @property
    def doubled(self):
        return self.u * 2

    def __call__(self, x):
        return x * self.rate


class Grid(NamedTuple):
    dx: float

    def scale(self, x):
        return x / self.dx


def test_objects():
    def step(model, same, grid, helper):
        model.u[1:] = model.doubled[:-1]
        if isinstance(model, Model) and model is same and callable(helper):
            model.u[...] = grid.scale(model(model.doubled))
        return helper(model.u)

    model = Model(field(6, 7), 0.3)
    compiled = hotloop.stencil(step)
    check(compiled, model, model, Grid(0.1), functools.partial(laplacian, h=0.3))
    check(compiled, model, Model(field(2), 1.0), Grid(0.1), functools.partial(laplacian, h=0.4))


def test_decorators_factories_and_methods():
    def twice(function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            return function(function(*arguments, **keywords), **keywords)

        return wrapper

    def scaler(factor):
        return lambda u: u * factor

    @twice
    def shifted(u: np.ndarray, by: float = 1.0) -> np.ndarray:
        """Adds."""
        return u + by

    class Solver:
        def __init__(self, rate):
            self.rate = rate

        @hotloop.stencil
        def step(self, u, scale):
            return scale(shifted(u, by=self.rate))

    u, options = field(5), [lambda u: u + 1, lambda u: u - 1]
    for rate, scale in [(0.5, scaler(2.0)), (0.25, scaler(3.0)), (0.25, options[0]), (0.25, options[1])]:
        assert (Solver(rate).step(u, scale) == scale(shifted(u, by=rate))).all()


def test_one_compiled_function_calls_another():
    inner = hotloop.stencil(laplacian)
    check(lambda u: inner(inner(u)), field(8, 9))


def test_a_sum_of_hundreds_of_terms(tmp_path):
    path = tmp_path / "generated.py"
    terms = " + ".join(f"u[{i % 5}:{i % 5 - 5}]" for i in range(600))
    path.write_text(f"def long_sum(u, v, steps):\n    for _ in range(steps):\n        v += {terms}\n")
    spec = importlib.util.spec_from_file_location("generated", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    check(module.long_sum, field(25), field(20), 3)


def test_a_numpy_number_with_dlpack_is_still_a_number():
    class Number(np.float64):  # as all are from NumPy 2.6
        __dlpack__ = None

    assert not is_array(Number(1)) and not is_array(np.int32(1))


@pytest.mark.skipif(sys.version_info < (3, 15), reason="it is Python 3.15's syntax")
def test_lazy_imports_and_unpacking_in_comprehensions(tmp_path):
    path = tmp_path / "newest.py"
    path.write_text(
        "lazy import math\ndef lazily(u): return u * math.pi\ndef merged(u): return {**part for part in [{'u': u}]}\n"
    )
    spec = importlib.util.spec_from_file_location("newest", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert (hotloop.stencil(module.lazily)(np.ones(3)) == math.pi).all()
    with pytest.raises(hotloop.UnsupportedError, match=r"newest\.py:3"):
        hotloop.stencil(module.merged)(np.ones(3))
