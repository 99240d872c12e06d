"""The exported loop on a processor. It runs on the caller's thread, in the caller's arrays."""

from __future__ import annotations

from hotloop.chem.export.arguments import NCELLS, Code, conclude, is_present
from hotloop.chem.export.chunks import FIRST, LENGTH, Arena, Job, Kernel, Target, on_host, run
from hotloop.chem.kernels import CELLS, COUNTER_COUNT, COUNTERS, LaneProgram, Lanes
from hotloop.chem.on_cpu import LINE, POOL, work_of
from hotloop.chem.slots import LANE, WORK
from hotloop.kernel import ir
from hotloop.kernel.expr import TRUE, ZERO, ceil_div, const, least, load, var
from hotloop.kernel.lanes import widen
from hotloop.kernel.types import F64
from hotloop.targets.standalone.portable import PortablePrinter
from hotloop.targets.standalone.units import tagged

_CHUNK_NUMBERS = 1 << 19  # that one kernel leaves for the next
_FEWEST_CELLS, _MOST_CELLS = 64, 2048  # in a chunk, for each lane. Lanes stand idle while the last cells finish


class Processor(Target):
    def __init__(self, printer: PortablePrinter, vector_bytes: int) -> None:
        self.printer, self.lanes = printer, Lanes(vector_bytes // F64.size, are_threads=False)

    def kernel(self, program: LaneProgram, tag: str) -> Kernel:
        work, size = work_of(ZERO, program)
        body = [
            ir.Array(COUNTERS, COUNTER_COUNT),
            *(ir.assign(load(COUNTERS, const(number)), ZERO) for number in range(COUNTER_COUNT)),
            ir.Declare(WORK, work),
            *widen([*program.setup, ir.While(TRUE, program.turn)], LANE, self.lanes.count),
        ]
        function = tagged(ir.outline(program.name, body).function, tag)
        return Kernel(self.printer.with_tables(function, program.tables), size + LINE)

    def loop(self, job: Job) -> ir.Block:
        arena, mode, lanes = Arena("arena"), var("float_mode"), self.lanes.count
        values = {POOL: arena.take(const(max(kernel.work for kernel in job.kernels)))}
        values[CELLS] = least(LENGTH, NCELLS - FIRST)
        rows = on_host(arena, job.flows)
        scratch = sum(flow.width for flow in job.flows if flow.host is None)
        longest = min(max(_CHUNK_NUMBERS // max(scratch, 1), _FEWEST_CELLS * lanes), _MOST_CELLS * lanes)
        functions = [*(kernel.function for kernel in job.kernels), *filter(None, [job.report])]
        work: ir.Block = [
            ir.Intrinsic("hold_exceptions"),
            ir.Intrinsic("flush_subnormals", (), mode),
            ir.For(FIRST, ZERO, NCELLS, [run(function, rows, values) for function in functions], LENGTH),
            ir.Intrinsic("set_float_mode", (mode,)),
            ir.Intrinsic("resume_exceptions"),
        ]
        return [
            ir.Declare(LENGTH, ceil_div(NCELLS, ceil_div(NCELLS, longest))),
            ir.Intrinsic("allocate", (arena.bytes,), arena.pointer),
            ir.If(is_present(arena.pointer), work, [conclude(Code.NO_MEMORY)]),
            ir.Intrinsic("release", (arena.pointer,)),
        ]
