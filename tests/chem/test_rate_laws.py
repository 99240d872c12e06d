"""Built-in laws, inputs, and laws in Python."""

import functools
import math
from math import cos, exp, log10, pi

import numpy as np
import pytest
from test_reader_support import close, read, shared, values, with_rates  # noqa: F401

import hotloop
from hotloop.chem.reader import load

# ruff: noqa: F811

T, AIR = 280.0, 2.4e19


def troe(low, high, fc, width=1.0):
    return low * high / (low + high) * fc ** (1 / (1 + (log10(low / high) / width) ** 2))


LOW, HIGH = 2e-30 * (T / 300) ** -3 * AIR, 3e-11 * (T / 300) ** -0.5
EP2 = 7e-15 * exp(785 / T) + 1 / (1 / (4e-16 * exp(1440 / T)) + 1 / (2e-33 * exp(725 / T) * AIR))
FALL = (LOW * exp(-10 / T), HIGH * exp(-20 / T), 0.6)
JOINED = troe(2e-30 * (T / 298) ** -3 * AIR, 3e-11 * (T / 298) ** -0.5, 0.6)
LAWS = {
    "ARR_abc(2, 100, 1.5)": 2 * exp(-100 / T) * (T / 300) ** 1.5,
    "ARR(2, 100, 1.5)": 2 * exp(-100 / T) * (T / 300) ** 1.5,
    "ARR(2, 100, 1.5, 200.)": 2 * exp(-0.5) * (2 / 3) ** 1.5,
    "ARR_ab(2, 100)": 2 * exp(-100 / T),
    "ARR_ac(2, -3)": 2 * (300 / T) ** 3,
    "ARR2(2, 100)": 2 * exp(100 / T),
    "ARR2(2, 100, TEMP)": 2 * exp(-100 / T),
    "k_arr(2, 100, TEMP)": 2 * exp(100 / T - 0.3354),
    "THERMAL_T2(2, 100, TEMP)": 2 * T * T * exp(-100 / T),
    "EP2(7e-15, -785, 4e-16, -1440, 2e-33, -725)": EP2,
    "EP2(7e-15, -785, 4e-16, -1440, 2e-33, -725, TEMP, C_M)": EP2,
    "EP3(3e-34, -2800, 2.59e-54, -3180)": 3e-34 * exp(2800 / T) + 2.59e-54 * exp(3180 / T) * AIR,
    "EP3(1, 0, 2, 0, TEMP, 3.)": 7,
    "FALL(2e-30, 10, -3, 3e-11, 20, -0.5, 0.6)": troe(*FALL),
    "FALL(2e-30, 10, -3, 3e-11, 20, -0.5, 0.6, TEMP, C_M)": troe(*FALL),
    "F2(2e-30, 10, -3, 3e-11, 20, -0.5, 0.6, 1.2, TEMP, C_M)": troe(*FALL, 1.2),
    "TROE(2e-30, 3, 3e-11, 0.5, TEMP, C_M)": troe(LOW, HIGH, 0.6),
    "TROEE(4e26, 10900, 2e-30, 3, 3e-11, 0.5, TEMP, C_M)": 4e26 * exp(-10900 / T) * troe(LOW, HIGH, 0.6),
    "k3rd_jpl(C_M, 2e-30, 3, 3e-11, 0.5, 0.4)": troe(LOW, HIGH, 0.4),
    "k3rd_iupac(C_M, 2e-30, 3, 3e-11, 0.5, 0.4)": troe(LOW, HIGH, 0.4, 0.75 - 1.27 * log10(0.4)),
    "pair(ASSOC)": JOINED,
    "pair(DISSOC)": 2 * exp(-100 / T) * (1 - JOINED / (3e-11 * (T / 298) ** -0.5)),
}


def test_built_in_laws(read):
    code = "REAL(dp) :: pair(2)\npair = k3rd_jpl_activation(C_M, 2e-30, 3, 3e-11, 0.5, 2, 100)"
    mechanism = read(with_rates(*LAWS, RCONST=code) + "#INITVALUES CFACTOR = 2.4e13;")
    assert dict(zip(LAWS, values(mechanism, TEMP=T, C_M=AIR), strict=True)) == close(LAWS)


@pytest.mark.parametrize("hour", [0, 4.4, 6, 12, 17, 19.6, 24 + 9, -15])
def test_the_sun(read, hour):
    x = (2 * (hour % 24) - 24) / 15
    assert values(read(with_rates("SUN")), time=hour * 3600) == close([(1 + cos(pi * x * x)) / 2 * (abs(x) <= 1)])


def test_code_may_reuse_the_name_of_a_built_in_law(read):
    law = "FUNCTION TROE(x)\nTROE = x\nEND"
    assert values(read(with_rates("F2", "TROE(3.)", RCONST="F2 = 2", RATES=law))) == [2, 3]


def test_the_host_can_override_any_variable(read):
    code = "K1 = 2 * TEMP\nJ(4) = K1 + SUN\nH2O = H2O * 10"
    mechanism = read(with_rates("K1", "J(4)", "H2O", "CFACTOR * TIME", RCONST=code, INIT="TEMP = 300"))
    assert mechanism.inputs == ("TEMP", "H2O")
    assert set(mechanism.variables) == {"TEMP", "K1", "J(4)", "SUN", "TIME", "CFACTOR"}
    assert values(mechanism, H2O=1) == [600, 600, 10, 0]
    assert values(mechanism, H2O=1, TEMP=1, SUN=5, TIME=2, CFACTOR=3) == [2, 7, 10, 6]
    assert values(mechanism, inputs={"j( 4 )": 9}, H2O=1, K1=3)[:2] == [3, 9]


def test_host_arrays_and_missing_laws(read):
    rates = ("j(Pj_no2)", "PHOTOL(11)", "J(J_O3)", "MW(ind_B)", "box%area(2)", "uptake(State_Het)", "2 * GCARR(1., 2.)")
    mechanism = read(with_rates(*rates, GLOBAL="INTEGER, PARAMETER :: J_O3 = 1 + 2", RCONST_USE="USE absent"))
    assert mechanism.inputs == ("J(PJ_NO2)", "PHOTOL(11)", "J(3)", "MW(2)", "BOX%AREA(2)")
    assert (mechanism.key("j(J_o3)"), mechanism.key("MW(ind_B)")) == ("J(3)", "MW(2)")
    assert mechanism.missing == ("UPTAKE", "GCARR")
    with pytest.raises(hotloop.InputError, match=r"(?s)UPTAKE, GCARR.*model.def:\d+: the module absent was not found"):
        values(mechanism)


def test_an_array_that_is_declared_as_zeros_is_an_input_that_may_be_left_out(read):
    mechanism = read(with_rates("jx(ip_O1D)", GLOBAL="REAL(dp) :: jx(IP_MAX) = 0."))
    assert (mechanism.inputs, values(mechanism)) == (("JX(IP_O1D)",), [0])


def test_rates_follow_the_current_concentrations_and_each_other(read):
    mechanism = read(with_rates("1e-12*C(ind_A)", "Y(ind_b) + RCONST(3)", "2 * RCONST(1)"))
    assert values(mechanism, [3e12, 1]) == close([3, 7, 6])


def test_sums_of_peroxy_radicals(read):
    text = with_rates("RO2", RCONST="RO2 = C(ind_A) + C(ind_Gone)\nIF (ind_B > 0) RO2 = RO2 + C(ind_B)")
    with pytest.raises(hotloop.InputError, match=r"model.def:5: .* no species GONE"):
        read(text)
    total = read(text + "#DUMMYINDEX ON").reactions[0].coefficient
    assert (total.attr, [term.op for term in total.args[0].args]) == ("RO2", ["species", "species"])
    assert values(read(text, ro2=["B"]), [1, 2]) == [2]
    with pytest.raises(hotloop.InputError, match="lacks: Gone"):
        read(text, ro2=["A", "Gone"])


def test_photolysis_is_zero_at_night(read):
    formula = "cos(zenith)**0.244 * exp(-0.267 / cos(zenith))"
    mechanism = read(
        with_rates("2 * J(1)", "J(1) + 1", formula, "light", RCONST=f"J(1) = {formula}\nlight = {formula}")
    )
    day = cos(1) ** 0.244 * exp(-0.267 / cos(1))
    assert values(mechanism, ZENITH=1) == close([2 * day, day + 1, day, day])
    assert values(mechanism, ZENITH=2) == [0, 1, 0, 0]
    assert values(mechanism, inputs={"J(1)": 3, "light": 5}, ZENITH=2) == [6, 4, 0, 5]


SCALES = np.array([2.0, 3.0])


def arrhenius(a, b, TEMP, scale=1):
    return scale * a * math.exp(-b / TEMP)


def branching(x):
    if x < 0:
        raise ValueError("negative")
    if 1 < x <= 2 or x == 7:
        return arrhenius(1, 2, x)
    total = sum(scale * x**power for power, scale in enumerate(SCALES))
    return min(total, 12) if x > 2 else 1 / 2


def with_numpy(x):
    return np.where((x > 1) & ~(x > 5), np.log10(x) * SCALES[0], np.clip(abs(x - 3), 1, None)) + 2**x // 3 + (x > 2)


@pytest.mark.parametrize("law", [branching, with_numpy, lambda x: math.log(x, 3) % 1, np.sqrt, math.tanh])
def test_python_laws(read, law):
    mechanism = read(with_rates("Law(TEMP)"), laws={"law": law})
    for x in (0.5, 1.5, 2.5, 4.0, 7.0):
        assert values(mechanism, TEMP=x) == close([law(x)])


def test_a_python_law_hides_fortran_and_takes_variables_by_name(read):
    laws = {"ARR2": arrhenius, "K": functools.partial(arrhenius, 1, 0, scale=5), "checked": branching}
    mechanism = read(with_rates("ARR2(2, 100)", "ARR2(2, 0, scale=3)", "K", "checked(-TEMP)"), laws=laws)
    assert values(mechanism, TEMP=T) == close([2 * exp(-100 / T), 6, 5, math.nan])


def test_a_python_law_without_source(read):
    prompt = {}
    exec("import math\ndef half(x): return math.sqrt(x)\ndef law(x): return half(x) if x > 1 else 0", prompt)
    mechanism = read(with_rates("law(TEMP)"), laws={"law": prompt["law"]})
    assert values(mechanism, TEMP=9) + values(mechanism, TEMP=1) == [3, 0]


def endless(x):
    while x > 1:
        x = x / 2
    return x


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (lambda x: math.gamma(x), r"test_rate_laws.py:\d+: gamma cannot be used"),
        (lambda x: SCALES[x], r"test_rate_laws.py:\d+"),
        (endless, r"test_rate_laws.py:\d+: A long `while`"),
        (lambda: 1, r"model.def:3: the law LAW failed: TypeError: too many"),
        (lambda x: None, r"model.def:3: the law LAW returns nothing"),
        (lambda x: x * (1 / 0), r"(?s)model.def:3: .*ZeroDivisionError.*test_rate_laws.py"),
        (3.0, "should be a function"),
    ],
)
def test_errors_in_python_laws(read, law, message):
    with pytest.raises(hotloop.Error, match=message):
        read(with_rates("LAW(TEMP)"), laws={"LAW": law})


def test_the_literal_that_single_precision_loses():
    mechanism = load(shared("saprc99/saprc99.def"))
    assert values(mechanism)[37] == close(3.08e-34 * exp(2800 / 300) + 2.59e-54 * exp(3180 / 300) * 2.4476e19)
