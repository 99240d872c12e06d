"""Turns what the solver says of each cell into KPP's IERR, ISTATUS and RSTATUS."""

from __future__ import annotations

from collections.abc import Sequence

from hotloop.chem.export.arguments import IERR, ISTATUS, KPP_LENGTH, NCELLS, OUTCOME, RSTATUS, Code, is_present
from hotloop.chem.export.chunks import FIRST
from hotloop.chem.export.settings import by_method
from hotloop.chem.kernels import CELLS, COUNT_NAMES, COUNTS, TIME_NAMES, TIMES
from hotloop.kernel import ir
from hotloop.kernel.expr import ZERO, Expr, cast, const, equal, load, select, var
from hotloop.kernel.types import I32, INDEX

_CELL = var("cell")
_UNREPORTED = const(0, I32)


def _row(array: Expr, cell: Expr, values: Sequence[Expr]) -> ir.Statement:
    element, type = var("element"), array.type.element
    zero = ir.assign(load(array, cell * KPP_LENGTH + element), const(0, type))
    given = (ir.assign(load(array, cell * KPP_LENGTH + at), cast(value, type)) for at, value in enumerate(values))
    return ir.If(is_present(array), [*given, ir.For(element, const(len(values)), const(KPP_LENGTH), [zero])])


def of_chunk() -> ir.Function:
    """Every step that is tried has a Jacobian and a factorisation of its own."""
    status, steps, accepted, rejected = (
        cast(COUNTS.at(_CELL, COUNT_NAMES.index(name)), INDEX) for name in ("status", "steps", "accepted", "rejected")
    )
    times = [TIMES.at(_CELL, TIME_NAMES.index(name)) for name in ("time", "last_step", "next_step")]
    calls, solves = var("calls_a_step"), var("solves_a_step")
    each = [
        ir.assign(load(IERR, FIRST + _CELL), cast(select(status < 0, status, Code.SUCCESS), I32)),
        _row(ISTATUS, FIRST + _CELL, [calls * steps, steps, steps, accepted, rejected, steps, solves * steps]),
        _row(RSTATUS, FIRST + _CELL, times),
    ]
    body: ir.Block = [
        ir.Declare(calls, by_method(lambda method: 1 + sum(map(method.moves, range(1, method.stages))))),
        ir.Declare(solves, by_method(lambda method: method.stages)),
        ir.For(_CELL, ZERO, CELLS, each),
    ]
    return ir.outline("report_cells", body).function


def before() -> ir.Statement:
    return ir.For(_CELL, ZERO, NCELLS, [ir.assign(load(IERR, _CELL), _UNREPORTED)])


def after() -> ir.Statement:
    """Cells that were not reached get the call's own code. Otherwise the call gets that of the first cell to fail."""
    ierr = load(IERR, _CELL)
    unreached = [ir.assign(ierr, cast(OUTCOME, I32)), _row(ISTATUS, _CELL, []), _row(RSTATUS, _CELL, [])]
    each = [
        ir.If(equal(ierr, _UNREPORTED), unreached),
        ir.If(equal(OUTCOME, Code.SUCCESS), [ir.assign(OUTCOME, cast(ierr, INDEX))]),
    ]
    return ir.For(_CELL, ZERO, NCELLS, each)
