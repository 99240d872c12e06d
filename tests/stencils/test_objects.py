"""Methods, objects that hold parameters and state, and labelled arrays."""

import copy
import functools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import xarray
from numpy_oracle import assert_same, check, field

import hotloop


@dataclass(frozen=True)
class Material:
    k: float

    @property
    def half(self):
        return self.k / 2


class Grid(NamedTuple):
    dx: float
    source: np.ndarray


class Wave:
    calls = 0

    def __init__(self):
        self.u, self.old, self.t, self.peak = field(9, 20), field(9, 20, seed=1), 0, None

    @hotloop.stencil
    def kick(self):
        self.calls += 2

    def advance(self, dt):
        self.old[1:-1] = 2 * self.u[1:-1] - self.old[1:-1] + dt * np.diff(self.u, 2, axis=0)
        self.u, self.old = self.old, self.u
        self.t += dt

    def swap(self, steps, dt):
        self.kick()
        for _ in range(steps):
            self.advance(dt)
            self.u[0] = self.t
        self.peak = self.u.max()
        return self.u

    def renew(self, steps, dt):
        for _ in range(steps):
            self.old, self.u = self.u, 0.5 * (self.u + np.roll(self.old, 1, 1))
            if self.u[0, 0] > 0.5:
                self.calls += 1
        self.made = self.u[1:]

    def until(self, end, dt):
        while self.t < end:
            self.advance(dt)
            if self.u[4, 4] > 3:
                break

    @functools.cached_property
    def later(self):
        return self.t + 1


def test_parameters_and_updates_in_place():
    def step(self, material, grid, options):
        for _ in range(options["steps"]):
            self.u += material.half * grid.source / grid.dx
            self.old[...] = self.u * options["gain"]
            options["total"] += self.old

    options = {"steps": 3, "gain": 0.5, "total": field(9, 20)}
    check(step, Wave(), Material(0.3), Grid(0.1, field(20)), options)


@pytest.mark.parametrize("method", [Wave.swap, Wave.renew, Wave.until])
def test_attributes_are_rebound_call_after_call(method):
    compiled, ours, theirs = hotloop.stencil(method), Wave(), Wave()

    def identities(wave, result, before):
        return [[a is b for b in (*before, wave.u)] for a in (wave.u, wave.old, result)]

    for steps in (5, 6, 0):
        before = (ours.u, ours.old), (theirs.u, theirs.old)
        results = compiled(ours, steps, 0.1), method(theirs, steps, 0.1)
        assert_same(*results)
        assert_same(dict(sorted(vars(ours).items())), dict(sorted(vars(theirs).items())))
        assert_same(*before)
        assert identities(ours, results[0], before[0]) == identities(theirs, results[1], before[1])


def test_two_names_for_one_object():
    @hotloop.stencil
    def step(a, b, u):
        a.t += 1
        b.t *= 2
        u += a.t

    one, other = SimpleNamespace(t=1.0), SimpleNamespace(t=5.0)
    for pair in [(one, one), (one, other), (other, other)]:
        check(step, *pair, field(4))


def test_explaining_and_tuning_set_nothing():
    @hotloop.stencil
    def step(self):
        self.t += 1

    before = copy.deepcopy(wave := Wave())
    step.explain(wave)
    step.tune(wave)
    assert_same(wave, before)
    step(wave)
    assert wave.t == 1


def frozen(wave, material):
    material.k = 1.0


def cached(wave, material):
    wave.t += 1
    wave.u += wave.later


def listed(wave, material):
    wave.peak = [wave.u]


def at_times(wave, material):
    return wave.u[0, 0] > 2 and bump(wave)


def bump(wave):
    wave.t += 1
    return True


@pytest.mark.parametrize(
    ("function", "advice"),
    [(frozen, "plain attributes"), (cached, "plain property"), (listed, "only an array"), (at_times, "np.where")],
)
def test_refused_assignments(function, advice):
    with pytest.raises(hotloop.UnsupportedError, match=advice):
        hotloop.stencil(function)(wave := Wave(), Material(1))
    assert wave.t == 0


def test_labelled_arrays():
    def step(u, data):
        u.values[1:] += data.k.data * u.values[:-1] / u.shape[0]

    def inputs():
        return xarray.DataArray(field(5, 8), dims=("y", "x")), xarray.Dataset({"k": ("x", field(8))})

    compiled, ours, theirs = hotloop.stencil(step), inputs(), inputs()
    for _ in range(2):
        compiled(*ours)
        step(*theirs)
    assert_same(ours[0].values, theirs[0].values)


def diffuse(u, k, steps):
    for _ in range(steps):
        u[1:-1] += k[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2]) / u.shape[0]
    return u


def test_a_labelled_array_stands_for_its_values():
    u, k = (xarray.DataArray(field(5, 8, seed=seed), {"y": np.arange(5)}, ("y", "x")) for seed in (0, 1))
    compiled = hotloop.stencil(diffuse)
    for _ in range(2):
        assert compiled(u, k, 3) is u
    assert_same(u.values, diffuse(field(5, 8), k.values, 6))
    with pytest.raises(hotloop.InputError, match="Transpose"):
        compiled(u, k.rename(x="y", y="x"), 1)


def test_a_labelled_array_that_is_read_anew_from_its_file(tmp_path):
    xarray.Dataset({"u": (("y", "x"), field(5, 8))}).to_netcdf(tmp_path / "u.nc")
    compiled = hotloop.stencil(diffuse)
    with xarray.open_dataset(tmp_path / "u.nc", cache=False) as data:
        compiled(data.u.copy().load(), field(5, 8), 1)
        with pytest.raises(hotloop.UnsupportedError, match="load"):
            compiled(data.u, field(5, 8), 1)
    with xarray.open_dataset(tmp_path / "u.nc") as data:
        compiled(data.u, field(5, 8), 2)
        assert_same(data.u.values, diffuse(field(5, 8), field(5, 8), 2))
