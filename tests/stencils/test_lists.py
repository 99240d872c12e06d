"""Lists that grow in a time loop: snapshots and histories."""

import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
from devices import on
from numpy_oracle import check, field
from on_schedules import axes_blocked_in_time, check_plan

import hotloop
from hotloop.stencils.reader import capacity

U = field(21, 30)
Frame = namedtuple("Frame", "time values")


def smooth(u):
    u[1:-1] = (u[2:] + u[:-2] + 2 * u[1:-1]) / 4


def snapshots(u, steps, every):
    frames, times = [u.copy()], [0]
    for t in range(1, steps + 1):
        smooth(u)
        if t % every == 0:
            frames.append(u.copy())
            times.append(t * 0.1)
    return frames, np.array(times), np.stack(frames, axis=-1)


def until(u, steps, every):
    frames, time, step = [], 0, 0
    while time < steps / 4:
        smooth(u)
        time += 0.25
        if step % every == 0:
            frames.append(Frame(time, u[::2].T.copy()))
        step += 1
    return frames


def probe(u, steps, every):
    history = []
    for _ in range(steps):
        smooth(u)
        history.append(u[3, 4])
    return history


def renewed(u, steps, every):
    frames = [u]
    for t in range(steps):
        u = (np.roll(u, 1, 0) + u) / 2
        if t % every == 1 or t == steps - 1:
            frames.append(u)
    return np.array(frames, dtype=np.float32)


def converging(u, steps, every):
    log, best = {"change": [], "notes": list()}, 0  # noqa: C408
    while len(log["change"]) < steps:
        old = u.copy()
        smooth(u)
        log["change"].append(np.abs(u - old).max())
        if log["change"][-1] < 0.02:
            break
        log["notes"] += [best]
        if u[2, 2] > best:
            best = u[2, 2]
            log["notes"].append({"what": "best", "row": u[2] * 2, "is_late": len(log["change"]) > every})
    return log


def chosen(u, steps, every):
    frames, late = [], np.array([250, 4])
    for t in range(steps):
        smooth(u)
        if t in (0, every, 100) or (t not in {4, 5} and t in late):
            frames.append(u.copy())
        if t == 280:
            return np.array(frames)
    return np.array(frames)


@pytest.mark.parametrize("function", [snapshots, until, probe, renewed, converging, chosen])
def test_lists_are_pythons(function):
    compiled = hotloop.stencil(function)
    for steps, every in [(300, 7), (9, 20), *[(0, 4)] * (function is snapshots)]:
        check(compiled, U, steps, every)


@pytest.mark.parametrize("function", [snapshots, probe])
def test_the_steps_between_are_blocked_in_time(function):
    assert axes_blocked_in_time(function, U, 200, 9) == 2


@on("opencl", "cuda")
def test_on_a_gpu(gpu):
    check(gpu.stencil(until), U[0], 30, 7)


class Model:
    def __init__(self):
        self.u, self.time, self.frames = U.copy(), 0.0, [U]

    def run(self, steps, totals):
        for t in range(steps):
            smooth(self.u)
            self.time += 0.5
            totals.append(self.u.max() + len(self.frames))
            if not t % 50:
                self.frames.append((self.time, self.u.copy()))
        return totals


def test_the_callers_lists_are_extended():
    compiled, model, totals = hotloop.stencil(Model.run), Model(), [0] * 5000
    for _ in range(2):
        check(compiled, model, 200, totals)
        assert compiled(model, 200, totals) is totals
    assert sum(map(len, compiled._plans.values())) == 1
    check(compiled, model, 200, model.frames)


def test_memory_is_taken_only_for_the_snapshots():
    compiled = hotloop.stencil(snapshots)
    compiled(U.copy(), 20_000, 5000)
    tracemalloc.start()
    compiled(U.copy(), 20_000, 5000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * U.nbytes


def test_a_list_that_outgrows_its_room(monkeypatch):
    monkeypatch.setattr(capacity, "_SHARE", 2**60)
    with pytest.raises(MemoryError, match="Append less often"):
        hotloop.stencil(until)(U.copy(), 300, 7)


def test_a_short_list_that_is_read_is_unrolled():
    def series(u):
        terms = [u]
        for _ in range(12):
            terms.append(terms[-1] / 2)
        return sum(terms)

    check_plan(series, U)


def uncopied(u, steps):
    frames = []
    for _ in range(steps):
        smooth(u)
        frames.append(u[0])
    return frames


def swapped(u, steps):
    frames, v = [], u.copy()
    for _ in range(steps):
        v[1:] = u[:-1]
        u, v = v, u
        frames.append(u)
    return frames


def averaged(u, steps):
    return np.mean(probe(u, steps, 1))


@pytest.mark.parametrize(("function", "advice"), [(uncopied, "copy"), (swapped, "copy"), (averaged, "after the call")])
def test_refusals(function, advice):
    with pytest.raises(hotloop.UnsupportedError, match=advice):
        hotloop.stencil(function)(U.copy(), 1000)
