"""Indexing by masks and by short lists."""

import numpy as np
import pytest
from numpy_oracle import check, field

import hotloop

OPPOSITE = [0, 5, 6, 7, 8, 1, 2, 3, 4]


def test_stores_and_updates():
    def step(u, v, mask, steps):
        mask = mask | (v > 0.9)
        held = v[mask]
        for _ in range(steps):
            u[1:-1] += 0.1 * (u[2:] - u[:-2])
            u[u > 0.9] = 0.25
            u[~mask] = v[~mask] * 2 - np.sqrt(abs(u[~mask]))
            u[mask] += np.where(held > 0.5, held, -v[mask]).clip(-0.2, 0.7)
            v[u < 0.3] *= u[u < 0.3] ** 2
            u[mask[:, 0]] -= v[0]
            u[:, mask[0]] = v[:, :1]

    check(step, field(9, 21, dtype=np.float32), field(9, 21, seed=1), field(9, 21, dtype=bool, seed=2), 4)


def test_a_selection_is_a_copy_and_the_rest_is_harmless():
    def step(n, d, mask):
        before = n[mask]
        n[d != 0] //= d[d != 0]
        n += 1
        before -= 3
        d[mask] = before
        total = n[mask]
        mask[mask] = False
        return total.sum(), len(total)

    check(step, field(30, dtype=np.int32), field(30, dtype=np.int32, seed=1) % 3, field(30, dtype=bool, seed=2))


def test_bounce_back():
    def step(first, last, solid, steps):
        for _ in range(steps):
            out = first * 0.9 + 0.01
            for i in range(3):
                first[i, solid] = out[2 - i, solid]
            first[:, solid] += out[[2, 0, 1]][:, solid]
            first[0, :, solid[0]] = out[1, :, solid[0]][:, ::-1]
            boundary = last[solid, :]
            boundary[:, 0] = boundary[:, 1:3].max(axis=1)
            last[solid, :] = boundary[:, OPPOSITE]
            last[..., 1][solid] = first[:, solid][2]

    check(step, field(3, 6, 11), field(6, 11, 9), field(6, 11, dtype=bool), 3)


def test_reductions():
    def measure(u, n, mask):
        hot = u[mask]
        exact = hot.max(), np.min(n[mask]), n[mask].sum(), (hot > 0.5).any(), hot.size, np.all(hot > 0)
        return exact, hot.sum(), hot.mean(), hot.std(), n[mask].mean(), u[:, mask[0]].sum(axis=1)

    arrays = field(7, 12, dtype=np.float32), field(7, 12, dtype=np.uint8), field(7, 12, dtype=bool, seed=1)
    check(measure, *arrays, ulps=4)
    with pytest.raises(ValueError, match="selects nothing"):
        hotloop.stencil(measure)(*arrays[:2], np.zeros((7, 12), bool))


def test_short_lists():
    def step(u, f):
        u[[0, -1]] = 0
        u[:, [0, 1]] = u[:, 1::-1]
        u[[2, 2, 3]] += u[[1, 4, 5]]
        f[0, :, [1, 2]] = f[1, :, [0, 3]]
        return u[[True, False] * 3].sum(axis=1).max() > 0, f[..., [3, 0]], u[1, [2, 2]]

    check(step, field(6, 8), field(2, 5, 4))


def changed(u, mask):
    values = u[mask]
    mask[0] = ~mask[0]
    u[mask] = values


def changed_in_a_later_pass(u, mask):
    values = u[mask]
    for _ in range(1000):
        u[mask] = values
        mask[...] = mask[::-1]


def recomputed(u, mask):
    values = u[u > 0.5]
    u[...] = u[::-1]
    u[u > 0.5] = values


@pytest.mark.parametrize("function", [changed, changed_in_a_later_pass, recomputed])
def test_a_mask_that_has_changed_is_refused(function):
    with pytest.raises(hotloop.UnsupportedError, match="has changed"):
        hotloop.stencil(function)(field(8), field(8, dtype=bool))


def test_a_selection_that_a_branch_or_a_loop_replaces():
    def branch(u, mask):
        values = u[mask]
        if u[0] < 2:
            values = values + 1
        u[mask] = values

    def loop(u, mask):
        values = u[mask]
        for _ in range(1000):
            values = values + 1
        u[mask] = values

    def in_place(u, mask):
        values = u[mask]
        for _ in range(1000):
            values += u[mask]
        u[mask] = values

    check(in_place, field(8), field(8, dtype=bool))
    for function, advice in ((branch, "write into it"), (loop, "write into them")):
        with pytest.raises(hotloop.UnsupportedError, match=advice):
            hotloop.stencil(function)(field(8), field(8, dtype=bool))
