"""Turns KPP's ICNTRL, RCNTRL, ATOL and RTOL into the solver's settings. Their elements count from 1, as in KPP."""

from __future__ import annotations

from collections.abc import Callable

from hotloop.chem.export.arguments import ATOL, ICNTRL, KPP_LENGTH, RCNTRL, RTOL, TIN, TOUT, Code, is_present
from hotloop.chem.methods import METHODS, Method
from hotloop.chem.rosenbrock import SETTINGS, Control, control
from hotloop.chem.solver import LONGEST_STEP_BY_CLOCK
from hotloop.chem.tolerances import DEFAULT_ATOL, DEFAULT_RTOL, LEAST_RTOL
from hotloop.kernel import ir
from hotloop.kernel.expr import ZERO, Expr, any_of, cast, const, equal, load, load_if, select, unequal, var
from hotloop.kernel.types import BOOL, F64, INDEX

_KPP_METHODS = ("rodas3", "ros2", "ros3", "ros4", "rodas3", "rodas4")  # by ICNTRL(3)
_HONOURED_INTEGERS, _HONOURED_REALS = (1, 2, 3, 4, 15, 16), range(1, 8)
_FACTORS = {"least_growth": 4, "most_growth": 5, "growth_when_stuck": 6, "safety": 7}
HAS_BAD_TOLERANCES = var("has_bad_tolerances", BOOL)


def icntrl(number: int) -> Expr:
    return cast(load_if(is_present(ICNTRL), load(ICNTRL, const(number - 1))), INDEX)


def rcntrl(number: int) -> Expr:
    return load_if(is_present(RCNTRL), load(RCNTRL, const(number - 1)))


HOLDS_RATES = equal(icntrl(15), -1)


def _by_name(value: Callable[[str], int]) -> Expr:
    chosen = ZERO
    for number, name in enumerate(_KPP_METHODS):
        chosen = select(equal(icntrl(3), number), value(name), chosen)
    return chosen


def by_method(value: Callable[[Method], int]) -> Expr:
    return _by_name(lambda name: value(METHODS[name]))


def size(variable_count: int) -> int:
    return len(Control._fields) + 2 * variable_count


def fill(variable_count: int, follows_clock: Expr) -> ir.Block:
    """Declares `SETTINGS` and `HAS_BAD_TOLERANCES`."""

    def or_default(name: str, given: Expr) -> Expr:
        return select(given > 0, given, float(Control._field_defaults[name]))

    interval = TOUT - TIN
    usual = select(follows_clock, const(LONGEST_STEP_BY_CLOCK, F64), interval)
    longest = select(rcntrl(2) > 0, rcntrl(2), usual)
    values = {name: const(default, F64) for name, default in Control._field_defaults.items()} | {
        "method": cast(_by_name(list(METHODS).index), F64),
        "start": TIN,
        "end": TOUT,
        "smallest_step": rcntrl(1),
        "largest_step": select(longest < interval, longest, interval),
        **{name: or_default(name, rcntrl(number)) for name, number in _FACTORS.items()},
        "most_steps": or_default("most_steps", cast(icntrl(4), F64)),
        "clips": cast(equal(icntrl(16), 1), F64),
        "follows_time": cast(equal(icntrl(1), 0), F64),
    }
    species = var("species")
    atol, rtol = (load(SETTINGS, len(Control._fields) + first + species) for first in (0, variable_count))

    def tolerance(pointer: Expr, default: float) -> Expr:
        given = load_if(is_present(pointer), load(pointer, select(equal(icntrl(2), 0), species, 0)))
        return select(is_present(pointer), given, default)

    tolerances = [
        ir.assign(atol, tolerance(ATOL, DEFAULT_ATOL)),
        ir.assign(rtol, tolerance(RTOL, DEFAULT_RTOL)),
        ir.assign(HAS_BAD_TOLERANCES, HAS_BAD_TOLERANCES | ~((atol > 0) & (rtol > LEAST_RTOL) & (rtol < 1))),
    ]
    return [
        ir.Array(SETTINGS, size(variable_count)),
        *(ir.assign(control(name), values[name]) for name in Control._fields),
        ir.Declare(HAS_BAD_TOLERANCES, const(False, BOOL)),
        ir.For(species, ZERO, const(variable_count), tolerances),
    ]


def refusals(uses_laws: Expr) -> list[tuple[Expr, Code]]:
    """The first that holds is the one to report."""
    numbers = range(1, KPP_LENGTH + 1)
    updates_all = equal(icntrl(15), 5) | equal(icntrl(15), 7)  # photolysis is no different from other rates here
    lacking = [
        *(unequal(icntrl(number), 0) for number in numbers if number not in _HONOURED_INTEGERS),
        *(unequal(rcntrl(number), 0) for number in numbers if number not in _HONOURED_REALS),
        ~(equal(icntrl(15), 0) | HOLDS_RATES | (uses_laws & updates_all)),
        (icntrl(16) < 0) | (icntrl(16) > 1),
        TOUT < TIN,
    ]
    return [
        ((icntrl(3) < 0) | (icntrl(3) >= len(_KPP_METHODS)), Code.BAD_METHOD),
        (icntrl(4) < 0, Code.BAD_STEP_LIMIT),
        (any_of(~(rcntrl(number) >= 0) for number in (1, 2, 3)), Code.BAD_STEP_BOUNDS),
        (any_of(~(rcntrl(number) >= 0) for number in _FACTORS.values()), Code.BAD_FACTORS),
        (HAS_BAD_TOLERANCES, Code.BAD_TOLERANCES),
        (any_of(lacking), Code.UNSUPPORTED),
    ]
