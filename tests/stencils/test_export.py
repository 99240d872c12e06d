"""Exports give NumPy's bits, at sizes unlike the example's, from C, C++, Fortran and an emulated GPU."""

import copy
import math
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from exported import Exported, StatusError, run

import hotloop

# So that modest grids take every path through the model.
TINY = ["-DHOTLOOP_L1=4096", "-DHOTLOOP_L2=16384", "-DHOTLOOP_L3=262144", "-DHOTLOOP_L3_CORES=4"]
WEIGHTS = np.array([0.25, 0.5, 0.25])


def field(*shape, dtype="f8"):
    return np.random.default_rng(sum(shape)).random(shape).astype(dtype)


def heat(u, steps, k):
    for _ in range(steps):
        u[1:-1, 1:-1] += k * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])


def wave(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 2 * a[1:-1, 1:-1] - b[1:-1, 1:-1] + 0.1 * (a[2:, 1:-1] + a[:-2, 1:-1] - a[1:-1, 2:])
        a, b = b, a
    return a


def periodic(u, steps):
    for _ in range(steps):
        u = WEIGHTS[0] * np.roll(u, 1) + WEIGHTS[1] * u + WEIGHTS[2] * np.roll(u, -1)
    return u


def relax(p, wall, where, tolerance):
    passes, change = 0, np.inf
    while change > tolerance:
        old = p.copy()
        p[1:-1] = (old[2:] + old[:-2]) / 2
        p[wall] = 0
        p[where] = 1
        change = np.abs(p - old).max()
        passes += 1
    return passes, change


def relax_arguments(n):
    return field(n), np.arange(n) % 7 == 0, np.arange(30) % n, 1e-3


def exported(folder, function, *example, flags=("-O1", "-march=native", "-fopenmp", *TINY), **options):
    return Exported(hotloop.stencil(function, **options).export(*example, to=folder), flags)


def assert_as_numpy(export, function, *arguments, **options):
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    results, expected = export(*ours, **options), function(*theirs)
    if function is wave:
        results = [ours[results[0]]]
    expected = [] if expected is None else expected if isinstance(expected, tuple) else [expected]
    for found, wanted in zip([*ours, *results], [*theirs, *expected], strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_any_size_and_threads(tmp_path):
    export = exported(tmp_path, heat, field(100, 100), 10, 0.1)
    for threads, shape in zip(
        [1, 2, 3, 4, 4, 2], [(3, 3), (301, 413), (9, 9001), (2001, 9), (64, 640), (555, 100)], strict=True
    ):
        for steps in (0, 1, 23):
            assert_as_numpy(export, heat, field(*shape), steps, 0.2, threads=threads, keeps=steps > 1)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_swapped_arrays(tmp_path, target):
    export = exported(tmp_path, wave, *(field(40, 41, 42, dtype="f4") for _ in "ab"), 10, target=target)
    assert [name for *_, name in export.parameters] == ["a_n0", "a_n1", "a_n2", "a", "b", "steps", "result"]
    for shape, steps in [((13, 30, 5), 7), ((4, 5, 70), 2)]:
        options = {"threads": 3} if target == "cpu" else {"entry": "run_on_device" if steps == 2 else "run"}
        assert_as_numpy(export, wave, field(*shape, dtype="f4"), field(*shape, dtype="f4") / 2, steps, **options)
    with pytest.raises(StatusError, match="overlaps"):
        export(*[field(5, 5, 5, dtype="f4")] * 2, 3)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_new_array_and_a_global_table(tmp_path, target):
    export = exported(tmp_path, periodic, field(1000), 10, target=target, flags=["-O1"])
    for n, steps in [(5, 2), (3001, 7), (64, 10)]:
        assert_as_numpy(export, periodic, field(n), steps)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_reductions_masks_and_index_arrays(tmp_path, target):
    export = exported(tmp_path, relax, *relax_arguments(100), target=target)
    for n in (9, 133):
        assert_as_numpy(export, relax, *relax_arguments(n))
    with pytest.raises(StatusError, match="BoundsError") as caught:
        export(field(9), np.zeros(9, bool), np.arange(30), 1e-3)
    assert caught.value.args[0] > 0


@dataclass
class Model:
    dt: float
    levels: int
    is_damped: bool = True


def scalars(u, model, radius, shifts):
    dx = 1 / u.shape[0]
    k = min(model.dt / dx**2, 0.25) * math.exp(-model.dt) + model.levels // 3 + 2**model.levels
    if model.is_damped and model.dt > 0:
        u[radius:] = k * u[:-radius] + np.float32(model.dt) * 3
    u[:] = np.roll(u, shifts[1])
    return k, round(1 / (model.dt - 2))


def test_the_hosts_arithmetic_follows_the_arguments(tmp_path):
    shifts = np.array([0, 2])
    export = exported(tmp_path, scalars, field(50), Model(1e-5, 4), 2, shifts)
    assert "model_is_damped = True" in export.header
    for n, dt in zip(range(9, 200), np.geomspace(1e-7, 3, 191).tolist(), strict=True):
        u, expected = field(n), field(n)
        assert export(u, dt, n % 9, 2, shifts) == list(scalars(expected, Model(dt, n % 9), 2, shifts))
        np.testing.assert_array_equal(u, expected)
    for *arguments, message in [
        (0.1, 4, 3, shifts, "radius == 2"),
        (-0.1, 4, 2, shifts, "model_dt"),
        (2.0, 4, 2, shifts, "divide by zero"),
        (0.1, 70, 2, shifts, r"2 \*\* model_levels"),
        (0.1, 4, 2, shifts + 1, r"shifts\[1\]"),
    ]:
        with pytest.raises(StatusError, match=message):
            export(u := field(20), *arguments)
        assert (u == field(20)).all()


def test_sums_and_functions_have_the_calls_bits_whatever_the_flags(tmp_path):
    compiled, u = hotloop.stencil(lambda u, k: (np.exp(u) * k + u).sum()), field(1001)
    paths = compiled.export(field(50), 0.3, to=tmp_path, prefix="total")
    for flags in (["-O2"], ["-O3", "-march=native", "-ffp-contract=fast"]):
        assert Exported(paths, flags)(u, 0.7) == [compiled(u, 0.7)]


def test_fast_math_has_the_calls_bits(tmp_path):
    ours, theirs = field(70, 90), field(70, 90)
    exported(tmp_path, heat, field(400, 400), 10, 0.1, math="fast")(ours, 9, 0.2)
    hotloop.stencil(heat, math="fast")(theirs, 9, 0.2)
    np.testing.assert_array_equal(ours, theirs)


def awkward(double, U, u, size, new, note="*/ ??/"):
    if u[0, 0] < 0:
        raise ValueError('*/ "it\'s" ??/ \\\n é')
    double[...] = U * size + u[:, 1:] + new
    return {"a b": double.max(), "A_b": double * 2}


FORTRAN = """
use awkward_stencil_mod
real(8) :: d(3, 2), a(3, 2) = 1, b(4, 2), most, twice(3, 2)
integer :: status, i
type(awkward_workspace) :: workspace
b = reshape([(i, i = 1, 8)], [4, 2])
call awkward_run(d, a, b, 2, 0.5d0, most, twice, workspace=workspace)
call awkward_release(workspace)
print *, d, most, twice
call awkward_run(d, a, a, 2, 0.5d0, most, twice, status)
print *, status
call awkward_run(d, a, -b, 2, 0.5d0, most, twice, status)
print *, trim(awkward_message(status))
end
"""
C = """
#include <stdio.h>
#include "awkward_stencil.h"
int main(void) {
  double d[2][3], a[2][3] = {{1, 1, 1}, {1, 1, 1}}, b[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}}, most, twice[2][3];
  int status = awkward_run(2, 3, *d, *a, *b, 2, 0.5, &most, *twice, NULL);
  printf("%d %g %g ", status, most, twice[0][1]);
  printf("%d ", awkward_run(-2, 3, *d, *a, *b, 2, 0.5, &most, *twice, NULL));
  printf("%d", awkward_run(1LL << 40, 1LL << 40, *d, *a, *b, 2, 0.5, &most, *twice, NULL));
}
"""


@pytest.mark.skipif(not shutil.which("gfortran"), reason="gfortran is not installed")
def test_from_programs_with_awkward_names(tmp_path):
    example = field(20, 30), field(20, 30), field(20, 31), 3, 0.1, "*/ ??/"
    source, _, module = hotloop.stencil(awkward).export(*example, to=tmp_path)
    (tmp_path / "main.f90").write_text(FORTRAN, "utf-8")
    (tmp_path / "main.c").write_text(C)
    run(tmp_path, "gcc", "-Wall", "-Werror", "-c", source, "-o", "stencil.o")
    flags = ["-std=f2018", "-Wall", "-Werror", "-fcheck=all", "-ffpe-trap=invalid,zero,overflow"]
    run(tmp_path, "gfortran", *flags, module, "main.f90", "stencil.o", "-o", "main")
    numbers, status, message = run(tmp_path, "./main").splitlines()
    results = awkward(d := np.empty((2, 3)), np.ones((2, 3)), np.arange(1.0, 9).reshape(2, 4), 2, 0.5)
    assert [*map(float, numbers.split())] == [*d.flat, results["a b"], *results["A_b"].flat]
    assert int(status) == -1 and message.strip() == 'ValueError: */ "it\'s" ??/ \\ é'
    for language in ("c", "c++"):
        run(tmp_path, "gcc", "-Wall", "-Werror", "stencil.o", "-x", language, "main.c", "-o", "main", "-lm")
        assert run(tmp_path, "./main") == "0 10.5 11 -1 -3"


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_nvcc_takes_it(tmp_path):
    source, *_ = hotloop.stencil(relax, target="cuda", arch="sm_80").export(*relax_arguments(100), to=tmp_path)
    run(tmp_path, "nvcc", "-arch=sm_80", "-Werror", "all-warnings", "-c", source)


def grows(u, steps):
    sums = []
    for _ in range(steps):
        sums.append(u.sum())
    return sums


def assigns(u, model):
    model.dt += u.sum()


def writes_a_global(u):
    WEIGHTS[:] = u[:3]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (grows, (field(9), 500), "list that grows"),
        (assigns, (field(9), Model(0.1, 1)), "attribute"),
        (writes_a_global, (field(9),), "WEIGHTS is no argument"),
        (heat, (field(9, 9).T, 5, 0.1), "C order"),
        (wave, (*[field(9, 9, 9)] * 2, 5), "the same"),
        (lambda u: u[1:], (field(9),), "view"),
        (lambda u: u * np.linspace(0, 1, len(u)), (field(9),), "np.linspace"),
        (lambda u, x: u * math.gamma(x), (field(9), 0.5), r"gamma\(x\)"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, function, arguments, message):
    with pytest.raises(hotloop.UnsupportedError, match=message):
        hotloop.stencil(function).export(*arguments, to=tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_opencl_is_refused(tmp_path):
    with pytest.raises(hotloop.InputError, match="cpu or cuda"):
        hotloop.stencil(heat, target="opencl").export(field(9, 9), 5, 0.1, to=tmp_path)
