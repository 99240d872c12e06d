"""The bodies of the exported procedures: they check their arguments, and choose the kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hotloop.chem import kernels
from hotloop.chem.export import arguments, reports, settings
from hotloop.chem.export.arguments import GIVEN, HSTART, NCELLS, OUTCOME, RCONST, TIN, TOUT, C, Code, is_present
from hotloop.chem.export.chunks import Flow, Job, Kernel, Target
from hotloop.chem.export.laws import Laws
from hotloop.chem.inputs import column
from hotloop.chem.kernels import CONC, COUNTS, FIRST_STEP, HELD, INPUTS, TIMES, Table
from hotloop.chem.mechanism import Mechanism
from hotloop.chem.rosenbrock import SETTINGS
from hotloop.chem.system import System
from hotloop.kernel import ir
from hotloop.kernel.expr import TRUE, ZERO, Expr, cast, const, equal, load, select, var
from hotloop.kernel.types import BOOL, F64, INDEX

_COMMON_STEP = var("common_step", F64.pointer)  # the first step of cells that have none of their own


def _is_finite(value: Expr) -> Expr:
    return (value > -float("inf")) & (value < float("inf"))


def _checked(refusals: Sequence[tuple[Expr, Code]], work: ir.Block) -> list[ir.Statement]:
    checks = [line for is_bad, code in reversed(refusals) for line in ir.when(is_bad, [arguments.conclude(code)])]
    return [arguments.conclude(Code.SUCCESS), *checks, ir.If(equal(OUTCOME, Code.SUCCESS) & (NCELLS > 0), work)]


class Driver:
    def __init__(self, mechanism: Mechanism, laws: Laws | None, target: Target) -> None:
        self.mechanism, self.laws, self.target = mechanism, laws, target
        self._count = len(mechanism.reactions)
        self._conc = Flow(CONC, len(mechanism.species), C, is_read=True)
        self._report = reports.of_chunk()
        given = mechanism.reactions_with(map(column, range(self._count)))
        self._holding = self._integration(System(mechanism, given), "holding")
        self._follows_clock = False
        self._moving: tuple[list[Kernel], int] | None = None  # the kernels, and how many values the first leaves
        if laws:
            self._inputs = Flow(INPUTS, len(laws.inputs), GIVEN, is_read=bool(laws.inputs))
            self._rates = self._evaluation(laws, laws.coefficients, "coefficients")
            system = System(mechanism, mechanism.reactions_with(laws.coefficients))
            if system.held != laws.coefficients:
                found = [self._evaluation(laws, system.held, "constants"), self._integration(system, "moving")]
                self._moving, self._follows_clock = (found, len(system.held)), system.follows_clock

    def _evaluation(self, laws: Laws, values: Sequence[Expr], tag: str) -> Kernel:
        write = partial(kernels.evaluation, values, len(laws.inputs), len(self.mechanism.species))
        return self.target.kernel(write, tag)

    def _integration(self, system: System, tag: str) -> Kernel:
        return self.target.kernel(partial(kernels.integration, system, 0), tag)

    def _law_refusals(self, uses_laws: Expr) -> list[tuple[Expr, Code]]:
        if not self.laws:
            return [(uses_laws, Code.UNSUPPORTED)]
        return [(uses_laws & ~is_present(GIVEN) & const(bool(self.laws.inputs), BOOL), Code.BAD_ARGUMENTS)]

    def _stepping(self, name: str, found: Sequence[Kernel], *coefficients: Flow) -> list[ir.Statement]:
        first_steps = select(is_present(HSTART), HSTART, _COMMON_STEP)
        size = settings.size(self.mechanism.variable_count)
        flows = [
            replace(self._conc, is_written=True),
            *coefficients,
            Flow(FIRST_STEP, 1, first_steps, is_read=True, own_pitch=cast(is_present(HSTART), INDEX)),
            Flow(Table(SETTINGS.attr), size, SETTINGS, is_read=True, own_pitch=ZERO),
            Flow(COUNTS, len(kernels.COUNT_NAMES), is_written=True),
            Flow(TIMES, len(kernels.TIME_NAMES), is_written=True),
        ]
        return [ir.outline(name, self.target.loop(Job(found, flows, self._report)))]

    def integrate(self) -> ir.Function:
        uses_laws = ~is_present(RCONST)
        work = self._stepping("step_with_given", [self._holding], Flow(HELD, self._count, RCONST, is_read=True))
        if self.laws:
            found = [self._rates, self._holding]
            by_laws = self._stepping("step_with_held", found, self._inputs, Flow(HELD, self._count))
            if self._moving:
                moving = self._stepping("step_with_moving", self._moving[0], self._inputs, Flow(HELD, self._moving[1]))
                by_laws = [ir.If(settings.HOLDS_RATES, by_laws, moving)]
            work = [ir.If(uses_laws, by_laws, work)]
        is_malformed = (NCELLS < 0) | ~is_present(C) | ~_is_finite(TOUT - TIN) | (is_present(GIVEN) & ~uses_laws)
        refusals = [
            (is_malformed, Code.BAD_ARGUMENTS),
            *self._law_refusals(uses_laws),
            *settings.refusals(uses_laws),
        ]
        follows_clock = const(self._follows_clock, BOOL) & uses_laws & ~settings.HOLDS_RATES
        body = [
            ir.If(~is_present(arguments.IERR), [arguments.conclude(Code.BAD_ARGUMENTS), ir.Return()]),
            ir.Array(_COMMON_STEP, 1),
            ir.assign(load(_COMMON_STEP, ZERO), settings.rcntrl(3)),
            *settings.fill(self.mechanism.variable_count, follows_clock),
            reports.before(),
            *_checked(refusals, work),
            reports.after(),
        ]
        return ir.outline("integrate_cells", body).function

    def update_rconst(self) -> ir.Function:
        body: ir.Block = [arguments.conclude(Code.UNSUPPORTED)]
        if self.laws:
            job = Job([self._rates], [self._conc, self._inputs, Flow(HELD, self._count, RCONST, is_written=True)])
            is_malformed = (NCELLS < 0) | ~is_present(C) | ~is_present(RCONST) | ~_is_finite(TIN)
            body = _checked([(is_malformed, Code.BAD_ARGUMENTS), *self._law_refusals(TRUE)], self.target.loop(job))
        return ir.outline("evaluate_cells", body).function
