"""Shifts, indices and slice bounds that come from small arrays of integers."""

import numpy as np
import pytest
from numpy_oracle import check, check_views, field
from on_schedules import check_plan

import hotloop
from hotloop.stencils.plans import plan_for
from hotloop.stencils.program import Kind, Loop, nodes, statements

DIRECTIONS = np.array([[x, y] for x in (0, 1, -1) for y in (0, 1, -1)])


def made_inside(f, steps):
    xs, ys = np.array([0, 0, 0, 1, 1, 1, -1, -1, -1]), np.array([0, 1, -1] * 3, np.int8)
    for _ in range(steps):
        for i, x, y in zip(np.arange(9), xs, ys):  # noqa: B905
            f[i] = np.roll(f[i], (x, -y), axis=(0, 1))


def from_a_global(f, steps):
    for _ in range(steps):
        for i in range(9):
            f[i] = np.roll(np.roll(f[i], DIRECTIONS[i, 0], 0), DIRECTIONS[i, 1], 1)


def from_arguments(f, steps, directions=DIRECTIONS, opposite=DIRECTIONS[:, 0] + 1):
    for _ in range(steps):
        old = f[opposite]
        for i, (x, y) in enumerate(directions):
            f[i, 1:-1, 1:-1] = old[i, 1 - x : f.shape[1] - 1 - x, 1 - y : f.shape[2] - 1 - y]


@pytest.mark.parametrize("function", [made_inside, from_a_global, from_arguments])
def test_the_kernel_reads_no_table(function):
    body = check_plan(function, field(9, 5, 6), 2).program.body
    read = {touch.buffer for statement in statements(body) for touch in statement.reads}
    assert not [buffer for buffer in read if buffer.type.kind != "f" and buffer.kind is not Kind.SCALAR]
    assert not [inner for loop in body if isinstance(loop, Loop) for inner in nodes(loop.body) if type(inner) is Loop]


def shifted(u, shifts):
    u[...] = np.roll(u, shifts[0])
    u[...] = np.roll(u, shifts[1])


def test_a_table_that_changes_between_calls():
    compiled, shifts = hotloop.stencil(shifted), np.array([1, 2])
    check(compiled, np.arange(9), shifts)
    shifts[1] = -3
    check(compiled, np.arange(9), shifts)
    check_views(compiled, np.array([1, -3, 4, 5, 6, 7, 8, 9, 10]), lambda base: (base, base[:2]))


def test_tables_that_change_during_a_call():
    def walk(u, place, steps):
        stride = np.array([1, 2])
        for t in range(steps):
            if t > 0:
                u[place[0]] += stride[0]
            place[0] = t
            stride[0] += stride[1]

    for start in (0, 1000):
        check(walk, field(12), np.array([start]), 5)


def test_a_closures_table_and_list_that_change():
    calls, seen = np.array([1]), []

    def count(u):
        u[calls[0]] = 1
        calls[0] += 1
        seen.append(calls[0])

    compiled, u = hotloop.stencil(count), np.zeros(4)
    compiled(u), compiled(u)
    assert (u.tolist(), seen) == ([0, 1, 1, 0], [2, 3])


def test_a_source_moves_without_a_new_plan():
    def inject(u, place):
        u[place[0], place[1]] += 1

    plan = plan_for(inject, (field(40, 40), np.array([3, 4])), [])
    assert plan.match((field(40, 40), np.array([30, 7])))
