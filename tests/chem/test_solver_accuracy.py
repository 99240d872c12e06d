"""The solver against published results, SciPy, and the theory of its methods."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import quad
from solver_models import DATA, DAY, DECAY, NOON, SCALE, SMOG, load_shared, of_cells, random_model, smog_cells
from solver_oracle import Model, in_fixed_steps, sun, through_tables

from hotloop.chem import Series, Solver

ORDERS = {"ros2": 2, "ros3": 3, "ros4": 4, "rodas3": 3, "rodas4": 4}
each_method = pytest.mark.parametrize("method", ORDERS)


@pytest.mark.parametrize("name", ["small_strato", "carbon", "strato", "saprc99"])
def test_a_reference_solution(name):
    mechanism = load_shared(f"{name}/{name}.def")
    table = np.genfromtxt(DATA / name / "reference.csv", delimiter=",", names=True)
    expected = np.array([table[species] for species in mechanism.species]).T
    solver, rows = Solver(mechanism, "rodas4", rtol=1e-9, atol=1e-6), [mechanism.initial]
    for start, end in pairwise(table["time_s"]):
        rows.append(solver.integrate(rows[-1], start, end).conc)
    error = (abs(rows - expected) / (abs(expected) + 1)).max()
    print(f"{name}: {error:.1e}")
    assert error < 1e-5


GENTLE = Model(
    """
    A + B = D : 1.0 + WAVE * sin(3.0 * TIME)
    D = A + 0.5 E : 0.8 * exp(-CROWD * C(ind_B) * C(ind_D))
    2 E = B : 0.6 * RAMP
    A = E : 0.5 / (1.0 + CROWD * RO2 * (1.0 + WAVE * cos(TIME)))
    """,
    variables={"RO2": "C(ind_A) + C(ind_B) + C(ind_D) + 2.0 * C(ind_E)"},
)
KINDS = {"constant": (0, 0, 1), "by time": (0.7, 0, 1), "by concentration": (0, 1, 1), "by both": (0.7, 1, 3)}


@each_method
@pytest.mark.parametrize("kind", KINDS)
def test_the_order_of_convergence(method, kind):
    wave, crowd, top = KINDS[kind]
    conc, inputs = GENTLE.conc(A=1, B=0.8, D=0.3, E=0.5), {"WAVE": wave, "CROWD": crowd}
    inputs["RAMP"] = Series([1, 1.5, 2], [1, top, 1])
    halfway = GENTLE.by_scipy(conc, 1, 1.5, inputs, "DOP853", rtol=1e-13)
    expected = GENTLE.by_scipy(halfway, 1.5, 2, inputs, "DOP853", rtol=1e-13)
    counts = {2: (512, 1024), 3: (256, 512), 4: (128, 256)}[ORDERS[method]]
    coarse, fine = (in_fixed_steps(GENTLE.mechanism, method, conc, 1, 1 / n, n, inputs) - expected for n in counts)
    assert np.log2(np.linalg.norm(coarse) / np.linalg.norm(fine)) == pytest.approx(ORDERS[method], abs=0.15)


ROBERTSON = Model("A = B : 0.04\n2 B = B + D : 3.0e7\nB + D = A + D : 1.0e4")


@cache
def robertson_by_scipy(end):
    return ROBERTSON.by_scipy(ROBERTSON.conc(A=1), 0, end, atol=1e-22)


@each_method
@pytest.mark.parametrize("end", [40, 1e11])
def test_robertson(method, end):
    solver = Solver(ROBERTSON.mechanism, method, rtol=1e-7, atol=1e-20, max_steps=10**6)
    conc = solver.integrate(ROBERTSON.conc(A=1), 0, end).conc
    np.testing.assert_allclose(conc, robertson_by_scipy(end), rtol=1e-5)
    assert conc.sum() == pytest.approx(1, abs=1e-11)


# Verwer (1994), in ppm and minutes. The values at 60 minutes are from the Test Set for IVP Solvers (Bari).
POLLU = Model("""
    NO2 = NO + O3P : 0.35
    NO + O3 = NO2 : 26.6
    HO2 + NO = NO2 + OH : 1.23e4
    HCHO = 2 HO2 + CO : 8.6e-4
    HCHO = CO : 8.2e-4
    HCHO + OH = HO2 + CO : 1.5e4
    ALD = MEO2 + HO2 + CO : 1.3e-4
    ALD + OH = C2O3 : 2.4e4
    C2O3 + NO = NO2 + MEO2 + CO2 : 1.65e4
    C2O3 + NO2 = PAN : 9.0e3
    PAN = C2O3 + NO2 : 0.022
    MEO2 + NO = CH3O + NO2 : 1.2e4
    CH3O = HCHO + HO2 : 1.88
    NO2 + OH = HNO3 : 1.63e4
    O3P = O3 : 4.8e6
    O3 = O1D : 3.5e-4
    O3 = O3P : 0.0175
    O1D = 2 OH : 1.0e8
    O1D = O3P : 4.44e11
    SO2 + OH = SO4 + HO2 : 1240.0
    NO3 = NO : 2.1
    NO3 = NO2 + O3P : 5.78
    NO2 + O3 = NO3 : 0.0474
    NO3 + NO2 = N2O5 : 1780.0
    N2O5 = NO3 + NO2 : 3.12
""")
POLLU_AT_0 = {"NO": 0.2, "O3": 0.04, "HCHO": 0.1, "CO": 0.3, "ALD": 0.01, "SO2": 0.007}
POLLU_AT_60 = {
    "NO2": 5.646255480e-2, "NO": 1.342484130e-1, "O3P": 4.139734331e-9, "O3": 5.523140207e-3, "HO2": 2.018977262e-7,
    "OH": 1.464541863e-7, "HCHO": 7.784249119e-2, "CO": 3.245075353e-1, "ALD": 7.494013384e-3, "MEO2": 1.622293157e-8,
    "C2O3": 1.135863833e-8, "CO2": 2.230505976e-3, "PAN": 2.087162883e-4, "CH3O": 1.396921017e-5,
    "HNO3": 8.964884857e-3, "O1D": 4.352846369e-18, "SO2": 6.899219696e-3, "SO4": 1.007803037e-4,
    "NO3": 1.772146514e-6, "N2O5": 5.682943292e-5,
}  # fmt: skip


def test_scipy_agrees_with_the_published_pollu():
    np.testing.assert_allclose(POLLU.by_scipy(POLLU.conc(**POLLU_AT_0), 0, 60), POLLU.conc(**POLLU_AT_60), rtol=1e-7)


@each_method
def test_pollu(method):
    result = Solver(POLLU.mechanism, method, rtol=1e-7, atol=1e-14).integrate(POLLU.conc(**POLLU_AT_0), 0, 60)
    np.testing.assert_allclose(result.conc, POLLU.conc(**POLLU_AT_60), rtol=1e-6)


@cache
def smog_by_scipy():
    conc, inputs = smog_cells(2)
    return [SMOG.by_scipy(conc[c], NOON, NOON + DAY, of_cells(inputs, c), atol=1e-6, max_step=900) for c in (0, 1)]


@each_method
def test_an_ro2_mechanism_through_a_night_and_a_day(method):
    conc, inputs = smog_cells(2)
    result = Solver(SMOG.mechanism, method, rtol=1e-7, atol=1e-2, max_steps=10**6).integrate(
        conc, NOON, NOON + DAY, inputs
    )
    np.testing.assert_allclose(result.conc, smog_by_scipy(), rtol=1e-5, atol=1)


LIT = Model("A = B : 1.0e-5 * SUN")


@each_method
@pytest.mark.parametrize("first_step", [None, 600, DAY])
@pytest.mark.parametrize(("start", "days"), [(0, 1), (72000, 1), (1e4 * DAY, 3)])
def test_a_long_step_does_not_jump_over_a_day(method, first_step, start, days):
    """At night nothing happens, so the error of a step from one night to the next seems to be 0."""
    result = Solver(LIT.mechanism, method, atol=1e-9).integrate(
        LIT.conc(A=1), start, start + days * DAY, first_step=first_step
    )
    sunshine = sum(map(sun, range(0, int(DAY), 10))) * 10 * days
    assert result.conc[LIT.mechanism.column("A")] == pytest.approx(np.exp(-1e-5 * sunshine), rel=1e-2)


@each_method
def test_a_step_does_not_jump_over_a_sunrise(method):
    """Wherever in a step of the night the sun rises."""
    sunshine = quad(sun, 16200, 20000, epsabs=0, epsrel=1e-12)[0]
    solver, first_steps = Solver(LIT.mechanism, method, rtol=1e-8, atol=1e-14), np.linspace(100, 1800, 18)
    made = solver.integrate([1, 0], 0, 20000, first_step=first_steps).conc[:, 1]
    np.testing.assert_allclose(made, -np.expm1(-1e-5 * sunshine), rtol=1e-5)


@each_method
def test_a_long_step_does_not_jump_over_a_pulse_in_a_series(method):
    pulse = Series([0, 5e5, 5e5 + 1, 5e5 + 2, 1e6], [0, 0, 1, 0, 0])
    solver = Solver(DECAY.mechanism, method, rtol=1e-6, atol=1e-9)
    result = solver.integrate([1, 0], 0, 1e6, {"K": pulse}, first_step=1e6)
    assert result.conc[0] == pytest.approx(np.exp(-1), rel=1e-4)


def check_one_step(model, mechanism, conc, inputs):
    """A long step shows any wrong entry of the Jacobian or of df/dt, which small ones would hide."""
    found = in_fixed_steps(mechanism, "ros2", conc, 0.75, 0.125, 1, inputs)
    expected = [model.by_one_ros2_step(row, 0.75, 0.125, of_cells(inputs, cell)) for cell, row in enumerate(conc)]
    for column, name in enumerate(mechanism.species):
        np.testing.assert_allclose(found[:, column], np.array(expected)[:, column], 1e-7, 1e-8, err_msg=name)


OPERATIONS = """
    u + v; u - v; -u + 2.0; u * v; u / v; 2.0 / u; u / P; u**3; u**-2; u**1.7; u**v; 2.5**u; u**P; P**u; sqrt(u);
    exp(u); log(u); log10(u); sin(u); cos(u); tan(u); asin(u); acos(u); atan(u); sinh(u); cosh(u); tanh(u);
    atan2(u, v); atan2(-v, -u); hypot(u, v); abs(u - v); min(u, v); max(u, v, P); sign(u, v - P); dim(u, v);
    mod(7.0 * u, v); modulo(-7.0 * u, v); u * floor(5.0 * v); u * ceiling(5.0 * v); u * aint(5.0 * v);
    u * anint(5.0 * v); merge(u, v * v, u < v); merge(u, 2.0 * u, P < 0.5); merge(1.0, 2.0, u < v);
    u * u * exp(u * v) / (u + exp(u * v)); u * TIME; TIME; sin(TIME * v); u * C(ind_F)
"""


def test_the_derivative_of_every_operation():
    """Each law makes its own species, from X and Y, which move. So does time."""
    laws = [law.strip() for law in OPERATIONS.split(";")]
    lines = ["X = : 0.3", "Y = 0.1 X : 0.2", *(f"F = F + MADE{number} : {law}" for number, law in enumerate(laws))]
    model = Model("\n".join(lines), ("F",), {"u": "C(ind_X)", "v": "C(ind_Y) * (1.0 + 0.1 * TIME)"})
    draw = np.random.default_rng(0).uniform
    conc, inputs = draw(0.2, 0.9, (6, len(model.mechanism.species))), {"P": draw(0.2, 0.9, 6)}
    check_one_step(model, model.mechanism, conc, inputs)


@each_method
def test_laws_where_they_have_no_slope(method):
    """One term's infinite slope must not cost the other its own, or the stiff first law would take many steps."""
    conc = KINKED.conc(A=1e-3, B=1)
    result = Solver(KINKED.mechanism, method, rtol=1e-2, atol=1e-9).integrate(conc, 0, 100, {"P": 0.0})
    np.testing.assert_allclose(result.conc, KINKED.conc(A=1, B=1, E=100), rtol=1e-2)
    assert result.steps < 1000


KINKED = Model("""
    B = B + A : 1.0e4 * (1.0 - C(ind_A)) + sqrt(P * C(ind_A))
    Z = : sqrt(C(ind_Z)) + C(ind_Z)**0.3 + C(ind_Z)**C(ind_B)
    B = B + E : merge(log(C(ind_Z)) / C(ind_Z), 1.0, C(ind_Z) > 0.0)
""")


@pytest.mark.parametrize("seed", range(max(1, round(2 * SCALE))))
def test_a_random_mechanism(seed):
    """Sizes alternate: in the larger, sums are long enough to be taken in pieces."""
    model = random_model(seed, 48, 90, 1) if seed % 2 else random_model(seed)
    draw = np.random.default_rng(seed).uniform
    conc, inputs = draw(0.1, 1, (3, len(model.mechanism.species))), {"P": draw(0.1, 2, 3), "Q": draw(0.1, 2, 3)}
    expected = model.by_scipy(conc[0], 0, 1, of_cells(inputs, 0), rtol=1e-9)
    for manner in (nullcontext(), through_tables()):
        with manner:
            check_one_step(model, mechanism := replace(model.mechanism), conc, inputs)
            for method in ORDERS:
                result = Solver(mechanism, method, rtol=1e-7, atol=1e-9).integrate(conc, 0, 1, inputs)
                np.testing.assert_allclose(result.conc[0], expected, rtol=1e-4, atol=1e-7, err_msg=method)
    rates = [model.rates(row, 0.3, of_cells(inputs, cell)) for cell, row in enumerate(conc)]
    np.testing.assert_allclose(Solver(mechanism).rates(conc, 0.3, inputs), rates, rtol=1e-12, atol=1e-15)
