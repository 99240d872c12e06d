"""Rate code in Fortran."""

import math

import pytest
from test_reader_support import close, read, values, with_rates  # noqa: F401

import hotloop

# ruff: noqa: F811

EXPRESSIONS = {
    "1/2": 0,
    "-7/2*x": -7.5,
    "1/2.": 0.5,
    "2**-1": 0,
    "2**3**2": 512,
    "-x**2": -6.25,
    "x**-2*4": 0.64,
    "(x/300)**-2.6": 120**2.6,
    "x**.5 - -1": math.sqrt(2.5) + 1,
    "2.59e-54 + 1.D-54 + 1.e-54_dp": 4.59e-54,
    "- 1 20.0": -120,
    "INT(x)/4 + NINT(-x) + CEILING(x) * FLOOR(-x)": -12,
    "REAL(INT(x), kind=dp)/4": 0.5,
    "MOD(-x, 2.) + 10 * MODULO(-x, 2.)": 14.5,
    "MAX(1., x, 2.) + MIN(x, 0.5) + ABS(-x) + SIGN(1., -x) + DIM(x, 2.)": 5,
    "DEXP(x) * ALOG10(x) * ATAN2(x, 1.)": math.exp(2.5) * math.log10(2.5) * math.atan(2.5),
    "EXPONENT(x) + 10 * EXPONENT(x - 0.5) + 100 * EXPONENT(x - 2.5)": 22,
    "MERGE(1, 2, 1.lt.x .and. .not. x >= 3 .or. x /= x)": 1,
    "MERGE(1, 2, x > 1 .neqv. x > 2)": 2,
    "SUM([(i * x, i = 1, 3)]) + MAXVAL((/1., x/))": 17.5,
}


def test_expressions(read):
    found = values(read(with_rates(*EXPRESSIONS)), x=2.5)
    assert dict(zip(EXPRESSIONS, found, strict=True)) == close(EXPRESSIONS)


def test_constants_fold_and_small_powers_are_products(read):
    constant, square = (one.coefficient for one in read(with_rates("EXP(2 * LOG10(10.))", "x**(2.)")).reactions)
    assert (constant.op, square.op) == ("const", "mul")


BODIES = {
    "if": (
        "IF (x < 1) THEN\nf = 1\nELSE IF (x < 3) THEN\nf = 2\nIF (x > 2) f = -f\nELSE\nf = x\nENDIF",
        lambda x: 1 if x < 1 else (-2 if x > 2 else 2) if x < 3 else x,
    ),
    "return": (
        "f = 0\nIF (x < 1) RETURN\nIF (x < 3) THEN\nf = 5\nIF (x < 2) RETURN\nEND IF\nf = f + x",
        lambda x: 0 if x < 1 else 5 if x < 2 else 5 + x if x < 3 else x,
    ),
    "exit and cycle": (
        "f = 0\nsteps: DO i = 1, 4\nIF (i == 2) CYCLE\nIF (i > x) EXIT steps\nf = f + i\nEND DO steps\nf = f + 100 * i",
        lambda x: {0.5: 100, 1.5: 301, 2.5: 301, 4.5: 508}[x],
    ),
    "return from a loop": (
        "DO i = 3, 1, -1\nf = i\nIF (x > i) RETURN\nENDDO\nf = -1",
        lambda x: min(int(x), 3) or -1,
    ),
    "while": ("INTEGER n\nn = 5; f = x\nDO WHILE (n > 0)\nn = n / 2; f = 2 * f\nEND DO", lambda x: 8 * x),
    "labelled loop": ("f = 0\nDO 10 i = 1, 3\nf = f + x\n10 CONTINUE", lambda x: 3 * x),
    "select": (
        "SELECT CASE (INT(x))\nCASE DEFAULT\nf = 3\nCASE (0, 4:)\nf = 1\nCASE (2:3)\nf = 2\nEND SELECT",
        lambda x: {0: 1, 1: 3, 2: 2, 4: 1}[int(x)],
    ),
    "arrays": (
        "REAL, DIMENSION(0:2) :: a\nREAL :: b(2, 2)\nDATA b / 2*1., 3., 4. /\na = x\na(1:) = a(:1) * b(:, 2)\n"
        "f = DOT_PRODUCT(a, a) + SIZE(b)",
        lambda x: 26 * x * x + 4,
    ),
    "table": (
        "REAL, PARAMETER :: table(3) = [10, 20, 30]\nf = table(INT(x) + 1)",
        lambda x: 10 * (int(x) + 1) if x < 3 else math.nan,
    ),
    "statement function": ("REAL twice, y\nPARAMETER (n = 5)\ntwice(y) = n / 2 * y\nf = twice(x)", lambda x: 2 * x),
    "stop": ("f = x\nIF (x > 2) THEN\nPRINT *, 'hot; stop!'\nSTOP\nEND IF", lambda x: x if x <= 2 else math.nan),
    "preprocessor": (
        "#define FAST\n#ifndef FAST\nf = 1\n#elif defined(FAST) && !defined(SLOW)\nf = 2\n#else\nf = 3\n#endif",
        lambda x: 2,
    ),
}


def function(body):
    return with_rates("f(TEMP)", RATES=f"PURE REAL(KIND=dp) FUNCTION f(x)\nREAL(dp), INTENT(IN) :: x\n{body}\nEND")


@pytest.mark.parametrize("name", BODIES)
def test_statements(read, name):
    body, expected = BODIES[name]
    mechanism = read(function(body))
    for x in (0.5, 1.5, 2.5, 4.5):
        assert values(mechanism, TEMP=x) == close([expected(x)]), mechanism.notes


MODULE = """\
module Rate_Code
  use model_Global, only: temp
  use basics, only: two => second
  implicit none
  type :: Surface
    integer :: bins
    logical :: is_wet
  end type
  integer, parameter :: j_no2 = 2
  real(dp) :: j(3), kept
  type(Surface) :: ground
  interface scaled
    module procedure by_factor
  end interface
contains
  subroutine define(out)
    real(dp), intent(out) :: out(0:)
    call double(temp, kept)
    out(1) = kept + 1
  end subroutine define
  subroutine double(x, y)
    y = two * x
  end subroutine
  function by_factor(x, factor) result(y)
    real(dp), optional :: factor
    y = x
    if (present(factor)) y = x * factor
    if (ground%is_wet) y = y + ground%bins / 2
  end function
  subroutine never_called
    read(5, *) kept
    goto 10
  end subroutine
end module
"""
BASICS = "MODULE basics\nINCLUDE 'two.inc'\nEND MODULE"


@pytest.mark.parametrize("is_beside", [True, False])
def test_modules(read, tmp_path, is_beside):
    name = "rate_code.F90" if is_beside else "other/any.f90"
    files = {name: MODULE, "basics.f90": BASICS, "two.inc": "REAL, PARAMETER :: second = 2"}
    code = "USE rate_code\n" * is_beside + "CALL define(j)"
    text = with_rates("J(J_NO2)", "J(3)", "scaled(kept)", "scaled(factor=3., x=kept)", RCONST=code)
    mechanism = read(text, files, sources=None if is_beside else [tmp_path / name])
    inputs = {"J(3)": 7, "TEMP": 10, "GROUND%IS_WET": 1, "GROUND%BINS": 3}
    assert set(mechanism.inputs) == set(inputs)
    assert values(mechanism, inputs=inputs) == [21, 7, 21, 61]
    assert mechanism.constants["J_NO2"] == 2


def test_a_source_may_hold_plain_statements_in_fixed_form(read, tmp_path):
    source = "C rates\n      KMT01 = 2 *\n     1 TEMP\n"
    assert values(read(with_rates("KMT01"), {"k.f": source}, sources=tmp_path / "k.f"), TEMP=3) == [6]


def test_a_declaration_gives_the_size_of_a_host_array(read, tmp_path):
    laws = "FUNCTION total(a)\nREAL a(:)\ntotal = SUM(a)\nEND\nFUNCTION last(a)\nREAL a(0:2)\nlast = a(2)\nEND"
    text = with_rates("total(area)", "last(radius)", RATES=laws)
    assert read(text).missing == ("TOTAL",)
    mechanism = read(text, {"host.f90": "REAL :: area(2)"}, sources=[tmp_path / "host.f90"])
    assert mechanism.inputs == ("AREA(1)", "AREA(2)", "RADIUS(3)")


def test_a_variable_that_both_branches_set_is_no_input(read):
    mechanism = read(with_rates("k", "j", RCONST="IF (TEMP > 1) THEN\nk = 1; j = 1\nELSE\nk = 2\nEND IF"))
    assert mechanism.inputs == ("TEMP", "J")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("GOTO 10", r":7: `GOTO 10` cannot be translated"),
        ("DO i = 1, INT(x)\nEND DO", r":7: .* must be an integer that is known"),
        ("DO\nEND DO", r":7: this loop is not known to end"),
        ("DO i = 1, 10**9\nEND DO", r":7: a loop of more than"),
        ("REAL y\nf = y", r":8: Y is used before it is set"),
        ("REAL a(10**8)\na = 0", r":8: A has more than"),
        ("CALL absent(f)", r":7: the subroutine ABSENT was not found"),
        ("f = g(x)\nEND\nRECURSIVE FUNCTION g(x) RESULT(y)\ny = g(x)", r":10: calls nest more than"),
    ],
)
def test_a_function_that_cannot_be_translated_is_missing_with_its_reason(read, body, reason):
    mechanism = read(function(body))
    assert mechanism.missing == ("F",)
    with pytest.raises(hotloop.InputError, match=f"model.def{reason}"):
        values(mechanism, TEMP=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_rates(1, "2 * (TEMP"), r":4: expected `\)`"),
        (with_rates("__import__('os').getcwd()"), r":3: expected an operator"),
        (with_rates("1/0"), r":3: an integer is divided by zero"),
        (with_rates("9**9**9"), r":3: an integer overflows"),
        (with_rates("TEMP > 1"), r":3: expected a number"),
        (with_rates("EXP(1., 2.)"), r":3: EXP cannot take 2 arguments"),
        (with_rates("ARR2(1.)"), r":3: ARR2 takes the arguments \(A, B\) or \(A, B, T\)"),
        (with_rates("RCONST(1)"), r":3: RCONST\(1\) depends on itself"),
        (with_rates("(" * 5000 + "1" + ")" * 5000), r":3: an expression nests more than 100 deep"),
        (with_rates("J(41)", GLOBAL="REAL J(34)"), r":3: J\(41\) is outside the bounds 1:34"),
        (with_rates(1, RCONST="\nk = 1 +"), r":6: expected a number or a name"),
        (with_rates(1, RCONST="IF (TEMP > 1) THEN"), r":5: this IF has no END IF"),
        (with_rates(1, RCONST="END DO"), r":5: `END DO` belongs to no"),
        (with_rates(1, RCONST="DO\n" * 60), r":55: blocks nest more than 50 deep"),
        (with_rates(1, RCONST="READ(5, *) k"), r":5: .* cannot be translated"),
        (with_rates(1, RCONST="C(ind_A) = 1"), r":5: rate code cannot set the concentration of A"),
        (with_rates(1, RCONST="INCLUDE 'model.def'"), r":5: the includes form a cycle"),
        (with_rates(1, RATES="FUNCTION f(x)"), r":5: FUNCTION F has no END"),
    ],
    ids=lambda value: value[:30] if value.startswith(":") else "",
)
def test_errors(read, text, message):
    with pytest.raises(hotloop.Error, match=f"model.def{message}"):
        read(text)


HUGE = {
    "literal": (with_rates("1e999"), "the number `1E999` is too large"),
    "implied loop": (with_rates("SUM([(i * x, i = 1, 1e30)])"), "more than 100,000 elements"),
    "section": (with_rates("SUM(j(1:1e30))"), "more than 100,000 elements"),
    "data": (function("REAL a(5)\nDATA a / 99999*1., 99999*1. /\nf = a(1)"), "DATA gives more than 100,000 values"),
    "initial": (with_rates("1") + "#INITVALUES CFACTOR = 1e300; A = 1e300;", "initial value of A comes to inf"),
}


@pytest.mark.parametrize("name", HUGE)
def test_what_is_too_large_is_refused(read, name):
    text, cause = HUGE[name]
    with pytest.raises(hotloop.Error, match=cause):
        read(text)
