"""What the device runs.

A launch takes only so many turns, and the next goes on from the work arrays, so that neither Ctrl-C nor a display waits
long for it.
"""

from __future__ import annotations

from typing import Any

from hotloop.chem.kernels import CELLS, COUNTERS, PAUSED, LaneProgram, Lanes, Table
from hotloop.chem.on_gpu.rows import ForeignRows
from hotloop.chem.slots import WORK
from hotloop.kernel import ir
from hotloop.kernel.expr import ONE, TRUE, ZERO, Expr, cast, const, equal, load, offset, var
from hotloop.kernel.types import F64, INDEX, U32, Type

LANES = Lanes(32, are_threads=True, longest_straight=12_000)
POOL = var("pool", F64.pointer)
BLOCK, RESIDENT = 64, 8  # so that a thread has 128 registers
_OPERATIONS_A_LAUNCH = 400_000  # of each thread: about a tenth of a second on a large GPU
TARGET, _WIDTH, _FIRST_ROW, RESUMES = Table("target"), var("width"), var("first_row"), var("resumes")


def _thread_number() -> tuple[list[ir.Statement], Expr]:
    thread, block = var("thread", U32), var("block", U32)
    head: list[ir.Statement] = [ir.Intrinsic("thread", (), thread), ir.Intrinsic("block", (), block)]
    return head, cast(block, INDEX) * BLOCK + cast(thread, INDEX)


def device_function(program: LaneProgram, pauses: bool = False) -> ir.DeviceFunction:
    """`POOL` needs the program's slots for each thread. Unless it `pauses`, one launch does all the cells."""
    (head, number), warp = _thread_number(), program.slots.lanes
    work = offset(POOL, number // warp * warp * program.slots.size + number % warp)
    body: list[ir.Statement] = [*program.setup, ir.While(TRUE, program.turn)]
    if pauses:
        left = var("turns_left")
        pause: ir.Block = [ir.Intrinsic("claim", (offset(COUNTERS, const(PAUSED)),)), ir.Break()]
        body = [
            ir.If(equal(RESUMES, 0), program.setup),
            ir.Declare(left, const(max(_OPERATIONS_A_LAUNCH // max(program.operations, 1), 1))),
            ir.While(TRUE, [ir.If(equal(left, ZERO), pause), ir.assign(left, left - ONE), *program.turn]),
        ]
    return ir.on_device(program.name, [*head, ir.Declare(WORK, work), *body], threads=BLOCK, resident=RESIDENT)


def copy_function(type: Type, rank: int) -> ir.DeviceFunction:
    """To float64 rows, from rows whose cells lie along `rank` axes."""
    head, number = _thread_number()
    row, column = number // _WIDTH, number % _WIDTH
    place, rest = column * var("step"), row + _FIRST_ROW
    for axis in range(rank - 1, 0, -1):
        extent = var(f"extent{axis}")
        place, rest = place + rest % extent * var(f"stride{axis}"), rest // extent
    value = load(var("source", type.pointer), place + rest * var("stride0"))
    copy = ir.assign(TARGET.at(row, column), cast(value, F64))
    return ir.on_device("copy_rows", [*head, ir.If(number < CELLS * _WIDTH, [copy])], threads=BLOCK)


def copy_arguments(source: ForeignRows) -> dict[Expr, Any]:
    """Besides the target's."""
    values = {_WIDTH: source.shape[1], _FIRST_ROW: source.first, var("step"): source.step}
    for axis, (extent, stride) in enumerate(source.axes):
        values |= {var(f"extent{axis}"): extent, var(f"stride{axis}"): stride}
    return {**values, var("source", source.type.pointer): source.address}
