"""The arguments of the exported procedures, and the codes that they return."""

from __future__ import annotations

from enum import IntEnum

from hotloop.chem.rosenbrock import State
from hotloop.kernel import ir
from hotloop.kernel.expr import ZERO, Expr, cast, const, load, unequal, var
from hotloop.kernel.types import F64, I32, INDEX
from hotloop.targets.standalone.procedures import Procedure

NCELLS, MEMORY = var("ncells"), var("memory")
TIN, TOUT = var("tin", F64), var("tout", F64)
C, GIVEN, RCONST, HSTART = (var(name, F64.pointer) for name in ("c", "inputs", "rconst", "hstart"))
ATOL, RTOL, RCNTRL, RSTATUS = (var(name, F64.pointer) for name in ("atol", "rtol", "rcntrl", "rstatus"))
ICNTRL, ISTATUS, IERR = (var(name, I32.pointer) for name in ("icntrl", "istatus", "ierr"))
KPP_LENGTH = 20  # of its arrays of settings and of statistics
OUTCOME = load(ir.STATUS, ZERO)


class Code(IntEnum):
    """Down to -8 they are KPP's."""

    SUCCESS = 1
    BAD_STEP_LIMIT = -1
    BAD_METHOD = -2
    BAD_STEP_BOUNDS = -3
    BAD_FACTORS = -4
    BAD_TOLERANCES = -5
    TOO_MANY_STEPS = State.TOO_MANY_STEPS
    STEP_TOO_SMALL = State.STEP_TOO_SMALL
    NOT_FINITE = State.NOT_FINITE
    UNSUPPORTED = -20
    BAD_ARGUMENTS = -21
    NO_MEMORY = -22
    DEVICE_FAILED = -23


def conclude(code: Code) -> ir.Statement:
    return ir.assign(OUTCOME, const(code))


def is_present(pointer: Expr) -> Expr:
    return unequal(cast(pointer, INDEX), 0)


def procedures(stem: str) -> tuple[Procedure, Procedure]:
    arrays = C, IERR, GIVEN, RCONST, ATOL, RTOL, ICNTRL, RCNTRL, HSTART, ISTATUS, RSTATUS
    return (
        Procedure(f"{stem}_integrate", (NCELLS, TIN, TOUT, *arrays, MEMORY), (C, IERR, ISTATUS, RSTATUS)),
        Procedure(f"{stem}_update_rconst", (NCELLS, TIN, C, GIVEN, RCONST, MEMORY), (RCONST,)),
    )
