"""Look-ups, sources and receivers."""

import numpy as np
import pytest
from devices import on
from numpy_oracle import check, field
from on_schedules import axes_blocked_in_time, check_on_schedules

import hotloop
from hotloop.stencils.plans import plan_for
from hotloop.stencils.reader.gathers import numbers_widen_at

ROWS, COLUMNS = np.array([3, -2, 3, 0, 11]), np.array([5, 7, 5, -1, -30], np.int32)


def tissue(u, labels, table, steps):
    for _ in range(steps):
        u[1:-1] += table[labels[1:-1]] * (u[2:] + u[:-2] - 2 * u[1:-1])


def wave(u, old, rows, columns, wavelet, traces):
    for t in range(len(wavelet)):
        old[1:-1, 1:-1] = 0.5 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) - old[1:-1, 1:-1]
        old[rows, columns] += wavelet[t]
        traces[t] = old[columns % 7, rows]
        u, old = old, u


def deposit(u, rows, columns, amounts, steps):
    for _ in range(steps):
        u[...] = 0.5 * (np.roll(u, 1, 0) + np.roll(u, -1, 1))
        np.add.at(u, (rows, columns), amounts)
        u[rows, 2] = amounts


def survey(u, rows, columns, wavelet, traces):
    for t in range(len(wavelet)):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
        u[rows, columns] += wavelet[t]
        traces[t] = u[rows, columns]


LOOPS = {
    "look-up": (tissue, field(19, 43), field(19, 43, dtype=np.uint8) % 5, field(5) / 4, 6),
    "wave": (wave, field(22, 30), field(22, 30, seed=1), ROWS, COLUMNS, field(9), np.zeros((9, 5))),
    "survey": (survey, field(22, 30), ROWS, COLUMNS, field(9), np.zeros((9, 5))),
    "add.at": (deposit, field(22, 30), ROWS, COLUMNS, field(5), 7),
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops_are_blocked_in_time(name):
    function, *arguments = LOOPS[name]
    check_on_schedules(function, *arguments)
    assert axes_blocked_in_time(function, *arguments) == 2
    text = hotloop.stencil(function).explain(*arguments).text
    assert "check the indices at" in text
    assert "not blocked" not in text


@on("opencl", "cuda")
@pytest.mark.parametrize("name", ["look-up", "wave", "add.at"])
def test_loops_on_a_gpu(gpu, name):
    function, *arguments = LOOPS[name]
    check(gpu.stencil(function), *arguments)


def test_hundreds_of_single_receivers_are_planned():
    def record(u, traces, places, steps):
        for t in range(steps):
            u[1:-1] = (u[2:] + u[:-2]) / 2
            for k, (i, j) in enumerate(places):
                traces[t, k] = u[i, j]

    arguments = field(20, 20), np.zeros((3, 260)), [(k % 20, k // 20) for k in range(260)], 3
    plan = plan_for(record, arguments, [])
    (group,) = plan.groups[-2:-1]
    first, stop = map(plan.match(arguments).assumptions.sample, group.bounds(0))
    assert (group.loop is not None, first, stop) == (True, 0, 20)


def test_sources_that_move():
    def drift(u, rows, columns, steps):
        for _ in range(steps):
            u[1:-1] = 0.5 * (u[2:] + u[:-2])
            u[rows, columns] = 1
            rows[:] = (rows + 5) % len(u)

    check_on_schedules(drift, field(22, 30), ROWS, COLUMNS, 6)


def test_a_sum_over_points_beside_a_sweep():
    def total(n, m, rows, columns):
        m[...] = n + 1
        return m[rows, columns].sum()

    check_on_schedules(total, *[field(22, 30, dtype=np.int64)] * 2, ROWS, COLUMNS)


def test_add_at_rounds_each_sum_from_the_wider_type():
    wide = 300 if numbers_widen_at() else np.int64(300)

    def add(u, n, where, amounts):
        np.add.at(u, where, 0.1)
        np.add.at(u, where, amounts)
        np.add.at(u, 2, 0.3)
        np.add.at(n, where, wide)

    check(add, field(12, dtype=np.float32), field(12, dtype=np.int8), np.tile(ROWS, 8), field(40))


def test_where_the_new_axes_go():
    def picks(u, i):
        return u[i], u[:, i, 1], u[i, :, i], u[1, ..., i[:, None]], u[[0, -1], None, 2:]

    check(picks, field(4, 5, 6), np.array([1, -4, 1], np.int8))


def test_an_index_that_is_worked_out_and_used_twice():
    def chase(u, links):
        ahead = (links + 1) % len(links)
        u[ahead] = u[ahead[ahead]]
        links[links] = links[::-1]

    check(chase, field(9), np.array([3, 1, 4, 1, 5, 8, 2, 6, 5]))


@pytest.mark.parametrize("index", [4, -5, 2**40])
def test_an_index_out_of_range_raises_before_anything_is_stored(index):
    u = np.zeros(4)
    with pytest.raises(IndexError, match="out of bounds"):
        hotloop.stencil(scatter)(u, np.array([0, index]))
    assert not u.any()


def test_every_index_is_checked_and_earlier_stores_stay():
    def store(u, rows, columns):
        u[...] = 2
        picked = u[rows, columns]
        u[...] = picked[0]

    compiled = hotloop.stencil(store)
    for rows, columns in [([9], [0]), ([0], [9])]:
        u = np.zeros((4, 4))
        with pytest.raises(IndexError):
            compiled(u, np.array(rows * 2), np.array(columns * 2))
        assert (u == 2).all()


@on("opencl", "cuda")
def test_so_it_does_on_a_gpu(gpu):
    with pytest.raises(IndexError, match="out of bounds"):
        gpu.stencil(scatter)(np.zeros(4), np.array([0, 4]))


def scatter(u, where):
    u[where] = 1
