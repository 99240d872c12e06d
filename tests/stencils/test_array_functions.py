"""Differences, running totals and joins."""

import numpy as np
import pytest
from numpy_oracle import check, field


def test_differences():
    def step(u, n, steps):
        for _ in range(steps):
            u[1:-1] += 0.1 * np.diff(u, 2, axis=0)
            u -= 0.1 * np.diff(u, prepend=u[:, -1:])
        return np.diff(u, axis=0, append=0), np.diff(n), np.diff(n > 99)

    check(step, field(8, 13, dtype=np.float32), field(9, dtype=np.uint8), 3)


@pytest.mark.parametrize("order", [1, 2])
def test_gradient(order):
    def slopes(u, n, dx, dy):
        both = np.gradient(u, dx, dy, edge_order=order)
        return both, np.gradient(n, edge_order=order), np.gradient(u[0], 3, axis=-1, edge_order=order)

    check(slopes, field(7, 12, dtype=np.float32), field(order + 1, dtype=np.uint8), 0.3, np.float64(0.7))


def test_joins():
    def step(u, line, n, steps):
        for _ in range(steps):
            wide = np.concatenate([u[:, -1:], u, u[:, :1]], axis=1)
            u = 0.5 * (wide[:, 2:] + wide[:, :-2])
            line = np.hstack((0, line[:-2], [line[0] * 2]))
        return (
            np.stack([u, -u], axis=-1),
            np.vstack([u, line]),
            np.array([[u[0], line], [line, u[1]]]),
            np.array([u[0, 0], 2]),
            np.array([line * 9, line], dtype=np.int16),
            np.column_stack([n, n]),
            np.concatenate((n[:0], [1], n)),
        )

    check(step, field(5, 9, dtype=np.float32), field(9), field(4, dtype=np.int32), 4)


def test_take_and_running_totals():
    def step(u, n):
        row = np.take(u, 1, axis=0)
        u += 1
        taken = row, np.take(u, n % 5, axis=1), u[0].take((2, -1))
        return taken, np.cumsum(u, axis=0), u.cumsum(1), n.cumsum(), np.cumprod(u[0]), (n > 99).cumsum()

    check(step, field(6, 19, dtype=np.float32), field(7, dtype=np.uint8))
