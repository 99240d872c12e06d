"""What plans are made of, and programs that were once planned wrongly."""

import tracemalloc
from random import Random

import numpy as np
import pytest
from random_programs.comparison import assert_same_bits
from random_programs.interpreter import Interpreted
from random_programs.programs import Program
from random_programs.schedules import OnCpu

import hotloop
from hotloop.stencils.dependences import Dependence, dependences, slant
from hotloop.stencils.groups import Repeat
from hotloop.stencils.plans import plan_for
from hotloop.stencils.program import Kind, Rebind


def grids(shape=(40, 50)):
    return [np.random.default_rng(seed).random(shape) for seed in range(3)]


def plan_of(function):
    return plan_for(function, [*grids(), 20], [])


def allocated(plan):
    return {buffer for buffer in plan.buffers if buffer.kind is Kind.ALLOCATED}


def time_loop(plan):
    assert not any(isinstance(step, Repeat) for step in plan.steps)
    (group,) = (group for group in plan.groups if group.loop is not None)
    return group


def around(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]


def in_place(a, b, c, steps):
    for _ in range(steps):
        a[1:-1, 1:-1] += 0.1 * (around(a) - 4 * a[1:-1, 1:-1])


def from_a_copy(a, b, c, steps):
    for _ in range(steps):
        old = a.copy()
        a[1:-1, 1:-1] = 0.25 * around(old)


def through_fluxes(a, b, c, steps):
    for _ in range(steps):
        down = b[1:] * (a[1:] - a[:-1])
        across = b[:, 1:] * (a[:, 1:] - a[:, :-1])
        change = down[1:, 1:-1] - down[:-1, 1:-1]
        change += across[1:-1, 1:] - across[1:-1, :-1]
        a[1:-1, 1:-1] += 0.1 * change


def copied_back(a, b, c, steps):
    for _ in range(steps):
        new = a.copy()
        new[1:-1, 1:-1] = 0.25 * around(a)
        a[...] = new


def swapped(a, b, c, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * around(a)
        a, b = b, a


def leapfrog(a, b, c, steps):
    for _ in range(steps):
        c[1:-1, 1:-1] = 0.5 * around(b) - a[1:-1, 1:-1]
        a, b, c = b, c, a


def staggered_with_edges(a, b, c, steps):
    time = 0.0
    for t in range(steps):
        b[0, :] = time
        b[1:, :] -= 0.5 * (a[1:, :] - a[:-1, :])
        c[:, 1:] -= 0.5 * (a[:, 1:] - a[:, :-1])
        c[:, 0] = c[:, 1]
        a[:-1, :-1] -= 0.7 * (c[:-1, 1:] - c[:-1, :-1] + b[1:, :-1] - b[:-1, :-1])
        a[7, 9] += t
        time += 0.1


def two_half_steps(a, b, c, steps):
    for _ in range(steps):
        a[1:-1, 1:-1] += 0.01 * around(a)
        a[1:-1, 1:-1] -= b[1:-1, 1:-1] * 0.01 * around(a)


def limited_diffusion(a, b, c, steps):
    laplacian = 4 * a[1:-1, 1:-1] - around(a)
    flux = laplacian[1:, 1:-1] - laplacian[:-1, 1:-1]
    flux = np.where(flux * (a[2:-1, 2:-2] - a[1:-2, 2:-2]) > 0, 0, flux)
    c[2:-2, 2:-2] = a[2:-2, 2:-2] - b[2:-2, 2:-2] * (flux[1:] - flux[:-1] + laplacian[1:-1, 2:] - laplacian[1:-1, :-2])


def test_a_chain_of_temporaries_becomes_one_statement():
    plan = plan_of(limited_diffusion)
    (group,) = plan.groups
    (stage,) = group.stages
    assert stage.locals
    assert not allocated(plan)


@pytest.mark.parametrize("function", [in_place, from_a_copy, through_fluxes, swapped, leapfrog])
def test_a_pass_is_one_sweep_and_a_swap(function):
    group = time_loop(plan_of(function))
    assert len(group.stages) == 1
    assert sum(isinstance(node, Rebind) for node in group.body) == 1
    assert [leaning.skew for leaning in group.slants.values()] == [1, 1]


def reaction(a, b, c, steps):
    u, v = a[1:-1, 1:-1], b[1:-1, 1:-1]
    for _ in range(steps):
        spread_u, spread_v, reacted = around(a) - 4 * u, around(b) - 4 * v, u * v * v
        u += 0.16 * spread_u - reacted
        v += 0.08 * spread_v + reacted


def test_coupled_fields_take_one_shadow_each():
    plan = plan_of(reaction)
    assert len(time_loop(plan).stages) == len(allocated(plan)) == 2


def test_margins_that_never_change_are_not_copied_at_each_update():
    assert len(time_loop(plan_of(two_half_steps)).stages) == 2


def test_edges_points_and_carried_numbers_are_blocked_in_time_with_the_rest():
    group = time_loop(plan_of(staggered_with_edges))
    assert len(group.stages) == 6
    assert list(group.slants) == [0, 1]


def test_a_mirror_costs_only_its_own_axis():
    def mirrored(a, b, c, steps):
        for _ in range(steps):
            a[1:-1, 1:-1] = 0.25 * around(a)
            a[0] = a[1, ::-1]

    assert list(time_loop(plan_of(mirrored)).slants) == [0]


def test_a_periodic_edge_makes_only_its_own_axis_a_ring():
    def periodic(a, b, c, steps):
        for _ in range(steps):
            a[1:-1, 1:-1] = 0.25 * around(a)
            a[:, 0] = a[:, -2]

    assert [slant.period is not None for slant in time_loop(plan_of(periodic)).slants.values()] == [False, True]


@pytest.mark.parametrize(
    ("function", "copies"),
    [
        *((function, 1) for function in (in_place, from_a_copy, through_fluxes, copied_back, two_half_steps)),
        *((function, 0) for function in (swapped, leapfrog, staggered_with_edges, limited_diffusion)),
    ],
)
def test_extra_memory_is_scratch_and_one_copy_of_each_array_updated_from_itself(function, copies):
    arrays, compiled = grids((1000, 1000)), hotloop.stencil(function, threads=2)
    compiled(*arrays, 4)
    tracemalloc.start()
    try:
        compiled(*arrays, 4)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= (copies + 0.1) * arrays[0].nbytes


def test_the_dependences_of_a_long_loop_grow_with_its_length_and_not_its_square():
    def dependence_count(length):
        lines = [f"        {'abc'[i % 3]}[1:-1] = {'bca'[i % 3]}[2:] + {'bca'[i % 3]}[:-2]\n" for i in range(length)]
        source = "def program(a, b, c, steps):\n    for _ in range(steps):\n" + "".join(lines)
        plan = plan_of(Program(source, 2, ()).function())
        group = time_loop(plan)
        return len(list(dependences(plan.program, group.body, group.positions, group.loop.counter)))

    assert dependence_count(100) <= 2.2 * dependence_count(50)


def test_a_slant_is_legal_and_has_the_least_skew():
    def is_feasible(found, skew):
        shifts = [0] * 5
        for _ in range(6):
            before = list(shifts)
            for source, sink, passes, (distance,), *_ in found:
                shifts[sink] = max(shifts[sink], shifts[source] + distance - passes * skew)
        return shifts == before

    for random in map(Random, range(300)):
        ends = [(random.randrange(5), random.randrange(5)) for _ in range(8)]
        found = [
            Dependence(a, b, random.randint(int(a >= b), 2), (random.randint(-3, 4),), False, (None,)) for a, b in ends
        ]
        leaning = slant(range(5), found, 0)
        shifts, skew = leaning.shifts, leaning.skew
        assert all(shifts[d.sink] + d.passes * skew >= shifts[d.source] + d.distance[0] for d in found)
        assert skew == 0 or not is_feasible(found, skew - 1)


def names_come_to_share_an_array(a, b, c, steps):
    for _ in range(steps):
        a[1:-1, 1:-1] = 0.25 * around(b)
        a, b = b, c


def an_outer_pass_makes_inner_names_share_an_array(a, b, c, steps):
    for _ in range(steps):
        p, q = a, c
        for _ in range(steps % 4):
            p[1:-1, 1:-1] = 0.25 * around(q)
            p, q = q, p
        a = c


def a_count_is_carried(a, b, c, steps):
    count = 1
    for _ in range(steps):
        in_place(a, b, c, count)
        count = count % 3 + 1


def a_count_is_an_element(a, b, c, steps):
    for _ in range(steps):
        swapped(a, b, c, int(a[3, 3] * 7))


def a_condition_is_folded_away(a, b, c, steps):
    x, y = a.copy(), a.copy()
    c[...] = np.where(b > 0.5, x, y)


def a_loop_overwrites_what_a_temporary_was_made_from(a, b, c, steps):
    first = a * 0.5
    for _ in range(steps):
        b[...] = 0.5 * b + first
        a[...] = 0.1 * b


def each_row_comes_from_the_last(a, b, c, steps):
    for row in range(len(a) - 1):
        a[row + 1, 1:-1] = 0.5 * (a[row, 2:] + a[row, :-2])


def relaxed(u, source, count):
    other = u.copy()
    for _ in range(count):
        other[1:-1, 1:-1] = 0.24 * around(u) + 0.01 * source[1:-1, 1:-1]
        u, other = other, u
    return u


def a_solver_gives_its_argument_or_a_new_array(a, b, c, steps):
    for t in range(steps):
        a = relaxed(a, b, t % 3)
        b = relaxed(b, a, 3)
        a[5] = c[5]
    return a, b


def two_names_are_carried_through_one_solver(a, b, c, steps):
    for t in range(steps):
        a, b = relaxed(b, a, t % 4), a
    return a, b


@pytest.mark.parametrize("target", [Interpreted, OnCpu])
@pytest.mark.parametrize(
    "function",
    [
        names_come_to_share_an_array,
        an_outer_pass_makes_inner_names_share_an_array,
        a_count_is_carried,
        a_count_is_an_element,
        a_condition_is_folded_away,
        a_loop_overwrites_what_a_temporary_was_made_from,
        each_row_comes_from_the_last,
        reaction,
        a_solver_gives_its_argument_or_a_new_array,
        two_names_are_carried_through_one_solver,
    ],
)
def test_hard_cases_give_numpys_bits(function, target):
    compiled = target(function, 0)
    for steps in (131, 6, 5):  # the first is too many to unroll
        actual, expected = grids((12, 21)), grids((12, 21))
        actual += compiled(*actual, steps) or ()
        expected += function(*expected, steps) or ()
        for got, wanted in zip(actual, expected, strict=True):
            assert_same_bits(got, wanted)
            assert [got is array for array in actual] == [wanted is array for array in expected]


SEEN_TWICE = np.zeros((12, 21))


def test_a_swap_leaves_alone_a_global_that_is_also_an_argument():
    def swap_then_read(a, b, steps):
        for _ in range(steps):
            b[1:-1, 1:-1] = around(a) + 1
            a, b = b, a
        return SEEN_TWICE

    assert hotloop.stencil(swap_then_read)(SEEN_TWICE, np.ones((12, 21)), 3) is SEEN_TWICE
