"""One step of a Rosenbrock method, and the choice of the next step's size, for one cell.

Every lane does the same arithmetic in every step, whether it then accepts it or not. So a cell's result cannot depend
on the cells beside it. The control of the step follows KPP's.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from hotloop.chem.algebra import Algebra
from hotloop.chem.formulas import Formulas
from hotloop.chem.methods import METHODS, Method
from hotloop.chem.slots import Slots
from hotloop.kernel import ir
from hotloop.kernel.elementary import expand_calls
from hotloop.kernel.expr import ZERO, Expr, call, cast, const, equal, load, select, var
from hotloop.kernel.types import F64

SETTINGS = var("settings", F64.pointer)  # `Control`, then atol and rtol for each variable species


class Control(NamedTuple):
    method: int  # its place in METHODS
    start: float
    end: float
    smallest_step: float = 0.0
    largest_step: float = float("inf")
    least_growth: float = 0.2
    most_growth: float = 6.0
    growth_when_stuck: float = 0.1  # from the third rejection in a row
    safety: float = 0.9
    most_steps: float = 200_000
    clips: bool = False  # whether negative concentrations become 0 after each step
    follows_time: bool = True  # whether df/dt counts


def control(name: str) -> Expr:
    return load(SETTINGS, const(Control._fields.index(name)))


class State(IntEnum):
    """The failures have KPP's numbers."""

    NOT_FINITE = -8
    STEP_TOO_SMALL = -7
    TOO_MANY_STEPS = -6
    RUNNING = 0
    ARRIVED = 1  # at the end of a segment
    EMPTY = 2
    RETIRED = 3


_SMALLEST_STEP = 1e-30
_I = var("species")


class Cell:
    """The slots that say how far a lane has come. Times count from the start, so that a late one loses no precision."""

    def __init__(self, slots: Slots, algebra: Algebra, series_count: int) -> None:
        self.y = slots.take(algebra.system.variable_count)
        self.state, self.number, self.segment = slots.new(), slots.new(), slots.new()
        self.elapsed, self.segment_start, self.segment_stop, self.span = (slots.new() for _ in range(4))
        self.next_step, self.last_step = slots.new(), slots.new()
        self.steps, self.accepted, self.rejected, self.rejected_in_a_row = (slots.new() for _ in range(4))
        self.lines = slots.take(2 * series_count)  # each series' value at the start of the segment, and its slope


def _smaller(a: Expr, b: Expr) -> Expr:
    """Gives `b` if either is NaN."""
    return select(a < b, a, b)


def _larger(a: Expr, b: Expr) -> Expr:
    return select(a > b, a, b)


def _magnitude(x: Expr) -> Expr:
    return _larger(x, -x)


def _each(count: int, *body: ir.Statement) -> ir.For:
    return ir.For(_I, ZERO, const(count), body)


def _combined(weights: Sequence[float], stages: Sequence[Expr]) -> Expr:
    terms = [k if weight == 1 else weight * k for weight, k in zip(weights, stages, strict=True) if weight]
    return sum(terms[1:], terms[0])


class Stepper:
    def __init__(self, algebra: Algebra, cell: Cell, routines: Mapping[str, ir.Call]) -> None:
        self.algebra, self.cell, self.routines = algebra, cell, routines
        self.system, self.slots = algebra.system, algebra.slots
        slots, count = self.slots, self.system.variable_count
        self.h, self.clock, self.error = slots.new(), slots.new(), slots.new()
        self.stages = [slots.take(count) for _ in range(max(method.stages for method in METHODS.values()) - 1)]
        formulas = Formulas(slots, self._leaf)
        derived = dict(enumerate(self.system.derived, algebra.factors + self.system.species_count))
        self.derive = formulas.write("derived", derived)
        self.differentiate = [*formulas.write("slopes", derived | algebra.slopes), routines["tendencies"]]

    def _leaf(self, node: Expr) -> Expr | None:
        slots, lines = self.slots, self.cell.lines
        match node.op:
            case "time":
                return control("start") + self.clock
            case "species":
                return slots[self.algebra.factors + node.attr]
            case "held":
                return slots[self.algebra.held + node.attr]
            case "series":
                return slots[lines + 2 * node.attr] + slots[lines + 2 * node.attr + 1] * (
                    self.clock - self.cell.segment_start
                )
            case "slope":
                return slots[lines + 2 * node.attr + 1]
        return None

    def step(self) -> list[ir.Statement]:
        """Starts and ends with the factors equal to y."""
        cell, routines = self.cell, self.routines
        gammas = self._by_method([method.gamma[0] for method in METHODS.values()])
        attempts = [
            ir.If(equal(control("method"), number), [ir.outline(name, self._attempt(method))])
            for number, (name, method) in enumerate(METHODS.items())
        ]
        return [
            ir.Assign((self.h, self.clock), (_smaller(cell.next_step, cell.segment_stop - cell.elapsed), cell.elapsed)),
            ir.assign(self.slots[self.algebra.shift], 1 / (gammas * self.h)),
            *self.differentiate,
            routines["factorise"],
            *attempts,
            ir.outline("judge", self._judge()),
        ]

    def _by_method(self, values: Sequence[float]) -> Expr:
        chosen = const(values[0], F64)
        for number, value in list(enumerate(values))[1:]:
            chosen = select(equal(control("method"), number), value, chosen)
        return chosen

    def _attempt(self, method: Method) -> list[ir.Statement]:
        """Leaves the next y in the factors, and the norm of its error."""
        slots, algebra, count = self.slots, self.algebra, self.system.variable_count
        y, f, point, vector = (
            slots[first + _I] for first in (self.cell.y, algebra.tendencies, algebra.factors, algebra.vector)
        )
        h, rate, kept = var("h", F64), var("rate", F64), [slots[first + _I] for first in self.stages]

        block: list[ir.Statement] = [ir.Declare(h, self.h), ir.Declare(rate, 1 / h)]
        for stage in range(method.stages):
            keep, ks = [ir.assign(kept[stage - 1], vector)] * bool(stage), kept[:stage]
            if stage and method.moves(stage):
                block.append(_each(count, *keep, ir.assign(point, y + _combined(method.a[stage], ks))))
                block += [*self._derive_at(method.alpha[stage] * h), self.routines["tendencies"]]
                keep = []
            right = f + rate * _combined(method.c[stage], ks) if stage else f
            drift = method.gamma[stage] * control("follows_time") * h * slots[algebra.by_time + _I]
            block += [_each(count, *keep, ir.assign(vector, right)), self._set_borders(drift), self.routines["solve"]]

        ks = [*kept[: method.stages - 1], vector]
        error = _combined(method.e, ks)
        if max(method.alpha) < 1 and self.system.follows_clock:
            ks[-1] = kept[method.stages - 1]
            block += [_each(count, ir.assign(ks[-1], vector), ir.assign(vector, const(0, F64)))]
            block += self._unseen_change(max(method.alpha), h)
            error = _magnitude(_combined(method.e, ks)) + _magnitude(vector)

        total, ratio = var("total", F64), var("ratio", F64)
        atol, rtol = (load(SETTINGS, len(Control._fields) + first + _I) for first in (0, count))
        finish = _each(
            count,
            ir.assign(point, y + _combined(method.m, ks)),
            ir.Declare(ratio, error / (atol + rtol * _larger(_magnitude(y), _magnitude(point)))),
            ir.assign(total, total + ratio * ratio),
        )
        norm = call("sqrt", total / max(count, 1))
        return [*block, ir.Declare(total, const(0, F64)), finish, ir.assign(self.error, norm)]

    def _derive_at(self, time_in_step: Expr) -> list[ir.Statement]:
        return [ir.assign(self.clock, self.cell.elapsed + time_in_step), *self.derive]

    def _set_borders(self, value: Expr) -> ir.Statement:
        """The derived values' part of the right side."""
        place = self.slots[self.algebra.vector + self.system.variable_count + _I]
        return _each(len(self.system.derived), ir.assign(place, value))

    def _unseen_change(self, alpha: float, h: Expr) -> list[ir.Statement]:
        """For a method that looks no further than `alpha` into its step, and so would miss a sunrise after that.

        Solves for the effect of how far the derived values end from the parabola through what the method has seen.
        """
        algebra, slots = self.algebra, self.slots
        value, slope = slots[algebra.factors + self.system.species_count + _I], slots[algebra.by_time + _I]
        gap = slots[algebra.vector + self.system.variable_count + _I]
        return [
            self._set_borders((1 / alpha - 1) * h * slope - value / alpha**2),
            *self._derive_at(const(0, F64)),
            self._set_borders(gap + (1 / alpha**2 - 1) * value),
            *self._derive_at(h),
            self._set_borders(gap + value),
            self.routines["solve"],
        ]

    def _judge(self) -> list[ir.Statement]:
        cell, h, error = self.cell, self.h, self.error
        is_finite = error < float("inf")
        is_good = equal(cell.state, State.RUNNING) & ((error <= 1) | (is_finite & (h <= control("smallest_step"))))
        is_there = is_good & (h >= cell.segment_stop - cell.elapsed)

        exponent = self._by_method([-1 / method.order for method in METHODS.values()])
        ideal = control("safety") * expand_calls(
            call("exp2", exponent * call("log2", _larger(error, const(1e-10, F64))))
        )
        growth = select(
            is_finite,
            _smaller(_larger(ideal, control("least_growth")), control("most_growth")),
            control("least_growth"),
        )
        after_good = _larger(_smaller(h * growth, control("largest_step")), control("smallest_step"))
        after_good = select(cell.rejected_in_a_row > 0, _smaller(after_good, h), after_good)
        # A step that a corner of a series cut short says little about the next.
        after_good = select(is_there & (cell.segment_stop < cell.span), _larger(after_good, cell.next_step), after_good)
        after_bad = h * select(cell.rejected_in_a_row >= 2, control("growth_when_stuck"), growth)

        is_stuck = ~is_good & (equal(cell.elapsed + 0.1 * after_bad, cell.elapsed) | ~(after_bad >= _SMALLEST_STEP))
        state = select(cell.steps + 1 >= control("most_steps"), const(State.TOO_MANY_STEPS, F64), State.RUNNING)
        state = select(is_stuck, select(is_finite, const(State.STEP_TOO_SMALL, F64), State.NOT_FINITE), state)
        is_done = is_there & ((cell.segment_stop >= cell.span) | equal(state, State.RUNNING))
        updates = {
            cell.state: select(equal(cell.state, State.RUNNING), select(is_done, State.ARRIVED, state), cell.state),
            cell.elapsed: select(is_there, cell.segment_stop, select(is_good, cell.elapsed + h, cell.elapsed)),
            cell.next_step: select(is_good, after_good, after_bad),
            cell.last_step: select(is_good, h, cell.last_step),
            cell.steps: cell.steps + 1,
            cell.accepted: cell.accepted + cast(is_good, F64),
            cell.rejected: cell.rejected + cast(~is_good & (cell.accepted > 0), F64),
            cell.rejected_in_a_row: select(is_good, 0, cell.rejected_in_a_row + 1),
        }
        verdict, floor = var("verdict", F64), var("lowest", F64)
        y, point = self.slots[cell.y + _I], self.slots[self.algebra.factors + _I]
        kept = select(verdict > 0, _larger(floor, point), y)
        return [
            ir.Declare(verdict, cast(is_good, F64)),
            ir.Declare(floor, select(control("clips") > 0, const(0, F64), -float("inf"))),
            _each(self.system.variable_count, ir.Assign((y, point), (kept, kept))),
            ir.Assign(tuple(updates), tuple(updates.values())),
        ]
