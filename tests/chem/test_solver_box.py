"""Series, and each term of a box model, against solutions in closed form."""

import numpy as np
import pytest
from numpy import exp
from solver_models import DECAY, NOON, SMOG, of_cells, smog_cells
from solver_oracle import Model, assert_same_bits

from hotloop.chem import Series, Solver

START, END = 10.0, 12.0
RAMP = Series([0, 11, 20], [0, 1.1, 0.2])  # 1 at the start, and at the end
RAMP_AREA = 2.1


def solver(model):
    return Solver(model.mechanism, "rodas4", rtol=1e-10, atol=1e-12)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("series", [RAMP, (RAMP.times, RAMP.values), ([10, 11, 12], [1, 1.1, 1])])
def test_a_series_as_an_input(series):
    result = solver(DECAY).integrate([1, 0], START, END, {"K": series})
    assert_close(result.conc, [exp(-RAMP_AREA), 1 - exp(-RAMP_AREA)])
    assert result.time == END


def test_a_series_of_many_corners_in_many_calls():
    times = np.cumsum(np.random.default_rng(0).uniform(0, 0.01, 500))
    series, conc = Series(times, np.abs(np.sin(40 * times))), [1, 0]
    stops = [times[0], times[7], times[7] + 1e-15, 1.0, 1.0, times[-1]]
    for start, end in zip(stops, stops[1:], strict=False):  # noqa: RUF007
        conc = solver(DECAY).integrate(conc, start, end, {"K": series}).conc
    assert_close(conc[0], exp(-np.trapezoid(series.values, times)))


def test_a_series_covers_a_clock_that_has_added_up_its_steps():
    assert_close(solver(DECAY).integrate([1, 0], 0, 0.1 + 0.2, {"K": Series([0, 0.3], [1, 1])}).conc[0], exp(-0.3))


def test_each_term_alone_and_all_together():
    emission, deposition, dilution, background = np.array(
        [[0, 0, 0, 0], [3, 0, 0, 0], [0, 0.4, 0, 0], [0, 0, 0.3, 0], [0, 0, 0.3, 5], [3, 0.4, 0.3, 5]]
    ).T
    terms = {"emissions": {"A": emission}, "deposition": {"a": deposition}, "background": {"A": background}}
    conc = solver(DECAY).integrate([2, 1], START, END, dilution=dilution, **terms).conc
    loss, gain = deposition + dilution, emission + dilution * background
    gained = [g * (1 - exp(-2 * k)) / k if k else 2 * g for g, k in zip(gain, loss, strict=True)]
    assert_close(conc, np.transpose([2 * exp(-2 * loss) + gained, exp(-2 * dilution)]))


def test_each_term_as_a_series():
    zero = Series([-5, 10.5, 30], [0, 0, 0])  # its corner lies between the others'
    kept, one = exp(-RAMP_AREA), Series([10, 12], [1, 1])
    for emission, deposition, dilution, background, expected in [
        (RAMP, zero, zero, zero, [2 + RAMP_AREA, 1]),
        (zero, RAMP, zero, zero, [2 * kept, 1]),
        (zero, zero, RAMP, one, [1 + kept, kept]),
        (zero, zero, one, Series([10, 12], [0, 2]), [1 + 3 * exp(-2), exp(-2)]),
    ]:
        terms = {"emissions": {"A": emission}, "deposition": {"A": deposition}, "background": {"A": background}}
        assert_close(solver(DECAY).integrate([2, 1], START, END, dilution=dilution, **terms).conc, expected)


def test_terms_with_held_coefficients():
    conc = solver(DECAY).integrate([0, 0], START, END, rates=[[0.5], [1.0]], emissions={"A": 3}).conc
    left = np.array([6 * (1 - exp(-1)), 3 * (1 - exp(-2))])
    assert_close(conc, np.transpose([left, 6 - left]))


# G and F are reactants, G is in a coefficient, and G would be used up.
DRIVEN = Model("A + G = : 1.0\nB = : 2.0 * C(ind_G)\nD + F = : 1.0", fixed=("F",))


def test_constrained_species_follow_their_levels():
    levels = np.array([0.5, 2.0])
    conc = DRIVEN.conc(A=1, B=1, D=1, G=np.nan, F=7)  # what they start with does not matter
    before = conc.copy()
    result = solver(DRIVEN).integrate(conc, START, END, constrain={"G": RAMP, "F": levels}, emissions={"G": 9})
    kept = exp(-RAMP_AREA)
    assert_close(result.conc, [DRIVEN.conc(A=kept, B=kept**2, D=exp(-2 * f), G=1, F=f) for f in levels])
    np.testing.assert_array_equal(conc, before)


def test_a_constrained_member_of_a_sum_is_as_a_fixed_one():
    conc, inputs = smog_cells(5)
    held = Model(SMOG.equations, (*SMOG.fixed, "RB"), SMOG.variables)
    start = held.conc(**dict(zip(SMOG.mechanism.species, conc[0], strict=True)) | {"RB": 3e9})
    expected = held.by_scipy(start, NOON, NOON + 600, of_cells(inputs, 0), atol=1e-6)
    tight = Solver(SMOG.mechanism, rtol=1e-8, atol=1e-3)
    result = tight.integrate(conc, NOON, NOON + 600, inputs, constrain={"RB": 3e9})
    np.testing.assert_allclose(
        result.conc[0], SMOG.conc(**dict(zip(held.mechanism.species, expected, strict=True))), 1e-6
    )


def test_empty_terms_change_nothing():
    terms = dict.fromkeys(("emissions", "deposition", "background", "constrain"), {})  # noqa: RUF024
    plain = solver(DECAY).integrate([1, 0], 0, 1, {"K": 1})
    assert_same_bits(solver(DECAY).integrate([1, 0], 0, 1, {"K": 1}, **terms), plain)
