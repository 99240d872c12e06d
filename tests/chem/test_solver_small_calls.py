"""Small calls are replayed, and a lone cell has scalar kernels. Neither may show in the result."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from solver_models import DAY, DECAY, NOON, SMOG, of_cells, random_model, smog_box, smog_cells, with_arrays
from solver_oracle import assert_same_bits

from hotloop.chem import IntegrationError, Series, Solver, Sun, replay
from hotloop.errors import InputError


@pytest.fixture
def afresh(monkeypatch):
    """Makes a call as a large one is made."""

    def call(method, *arguments, **keywords):
        with monkeypatch.context() as patch:
            patch.setattr(replay, "MOST_NUMBERS", -1)
            return method(*arguments, **keywords)

    return call


@pytest.mark.parametrize("cells", [2, [2], np.array([[2]]), [2, 0], np.arange(-8, 4).reshape(3, 4)], ids=str)
def test_each_call_has_its_own_values_and_times_and_keeps_its_result(afresh, cells):
    solver, calls = Solver(SMOG.mechanism), []
    for turn, seconds in enumerate([0, 60, 900, 1]):
        whole = smog_box(9) | {"start": NOON - 1000 * turn, "end": NOON + seconds}
        times, picked = np.linspace(0, DAY, 2 + 100 * turn), np.add(cells, turn)
        whole["emissions"] = {"NO": Series(times, 1e7 * np.sin(times) ** 2), "VOC": 10**turn}
        part = with_arrays(lambda values: values[picked], whole)  # noqa: B023
        calls.append((solver.integrate(**part), afresh(solver.integrate, **whole), picked))
    for alone, together, picked in calls:
        assert_same_bits(alone, together, picked)


def test_series_and_suns_may_change_between_calls(afresh):
    solver, conc = Solver(DECAY.mechanism, atol=1e-9), np.tile([1.0, 0.5], (2, 3, 1))
    up, down = Series([0, 1, 9], [0, 1, 2]), Series([0, 0.5, 1.5, 9], [2, 1, 0.5, 0])
    for turn, (first, second) in enumerate([(up, up), (up, down), (down, ([0, 9], [1, 3]))]):
        sun = Sun(np.array([[10.0], [40]]) * turn, [0, 90, 180], f"2024-0{1 + turn}-01")
        for given in (first, sun.light, sun):
            arguments = conc, turn / 4, 1 + turn, {"K": given}
            options = {"constrain": {"B": second}}
            assert_same_bits(solver.integrate(*arguments, **options), afresh(solver.integrate, *arguments, **options))
            arguments = conc, turn / 4, {"K": given}
            np.testing.assert_array_equal(solver.rates(*arguments), afresh(solver.rates, *arguments))
    with pytest.raises(InputError, match="series for K covers 0 to 9 s, not 0 to 10 s"):
        solver.integrate(conc, 0, 10, {"K": up}, constrain={"B": down})
    with pytest.raises(InputError, match="series for K covers"):
        solver.rates(conc, 10, {"K": up})


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 1, 0, 3), (3, 2, 1, 0), (1, 3, 0, 2)], ids=str)
def test_a_large_call_takes_the_axes_in_any_order(afresh, order):
    (conc, inputs), solver = smog_cells(2, 3, 4), Solver(SMOG.mechanism)
    laid = conc.transpose(order).copy().transpose(np.argsort(order))
    inputs["TEMP"] = inputs["TEMP"][:, None]  # more axes than conc has
    expected = solver.integrate(conc, NOON, NOON + 60, inputs)
    assert_same_bits(afresh(solver.integrate, laid, NOON, NOON + 60, inputs), expected)
    np.testing.assert_array_equal(afresh(solver.rates, laid, NOON, inputs), solver.rates(conc, NOON, inputs))


def test_calls_of_ever_new_sizes_do_not_pile_up():
    solver, sizes = Solver(DECAY.mechanism), []
    solver.integrate(np.ones((2, 2)), 0, 0, {"K": 1})
    tracemalloc.start()
    for counts in (range(500, 450, -1), range(450, 300, -1)):
        for count in counts:
            solver.integrate(np.ones((count, 2)), 0, 0, {"K": 1})
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.2 * sizes[0]


@pytest.mark.parametrize("seed", range(2))
def test_any_rate_law_gives_the_bits_of_a_batch(seed):
    solver, draw = Solver(random_model(seed).mechanism, atol=1e-6), np.random.default_rng(seed).uniform
    conc, inputs = draw(0, 1, (5, 12)), {"P": draw(0, 2, 5), "Q": draw(0, 2, 5)}
    together, rates = solver.integrate(conc, 0, 1, inputs), solver.rates(conc, 0.5, inputs)
    for cell in range(5):
        assert_same_bits(solver.integrate(conc[cell], 0, 1, of_cells(inputs, cell)), together, cell)
        np.testing.assert_array_equal(solver.rates(conc[cell], 0.5, of_cells(inputs, cell)), rates[cell])


def test_other_names_shapes_and_types_are_other_calls():
    solver, conc = Solver(DECAY.mechanism, atol=1e-9), np.array([1.0, 0.0])
    expected = solver.integrate([conc, conc], 0, 1, {"K": [1, 2]})
    for _ in range(2):
        assert_same_bits(solver.integrate(conc, 0, 1, {"K": 1.0}), expected, 0)
        assert_same_bits(solver.integrate(conc.astype(np.float32), 0, 1, {"K": 2}), expected, 1)
        assert_same_bits(solver.integrate(conc, 0, 1, {"K": np.array([1.0, 2.0])}), expected)
        assert_same_bits(solver.integrate(conc, 0, 1, rates=np.array([2.0])), expected, 1)
        for inputs in ({"L": 1.0}, {"K": np.array(1j)}, {"K": "1"}, {"K": 10**400}, 1.0):
            with pytest.raises(InputError):
                solver.integrate(conc, 0, 1, inputs)


def test_a_failure_does_not_outlast_its_call():
    solver, conc = Solver(DECAY.mechanism), np.array([1.0, 0.0])
    for _ in range(2):
        with pytest.raises(IntegrationError, match="not finite"):
            solver.integrate(conc, 0, 1, {"K": np.nan})
        assert solver.integrate(conc, 0, 1, {"K": 1.0}).status == 0
    solver.max_steps = 1
    with pytest.raises(IntegrationError, match="max_steps"):
        solver.integrate(conc, 0, 1, {"K": 1.0})


def test_threads_share_a_solver():
    (conc, inputs), solver = smog_cells(200), Solver(SMOG.mechanism)
    together = solver.integrate(conc, NOON, NOON + 600, inputs)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda c: solver.integrate(conc[c], NOON, NOON + 600, of_cells(inputs, c)), range(200))
    for cell, result in enumerate(results):
        assert_same_bits(result, together, cell)
