"""A lone cell has scalar kernels, and its calls are replayed. Neither may show in the result."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from solver_models import DECAY, NOON, SMOG, of_cells, random_model, smog_box, smog_cells, with_arrays
from solver_oracle import assert_same_bits

from hotloop.chem import IntegrationError, Solver
from hotloop.errors import InputError


def plain_box(count):
    return smog_box(count) | {"emissions": {"VOC": 1e6}, "dilution": 1e-5, "background": {"O3": 10**12}}


def of_cell(arguments, cell):
    return with_arrays(lambda values: values[cell], arguments)


@pytest.mark.parametrize("pick", [int, lambda cell: [cell], lambda cell: np.array([[cell]])], ids=["0d", "1d", "2d"])
def test_each_call_has_its_own_values_and_times_and_keeps_its_result(pick):
    solver, calls = Solver(SMOG.mechanism), []
    for cell, seconds in enumerate([0, 60, 900, 1]):
        whole = plain_box(4) | {"start": NOON - 1000 * cell, "end": NOON + seconds}
        calls.append((solver.integrate(**of_cell(whole, pick(cell))), solver.integrate(**whole), pick(cell)))
    for alone, together, cell in calls:
        assert_same_bits(alone, together, cell)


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
