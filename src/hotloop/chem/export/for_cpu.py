"""The exported loop on a processor. It runs on the caller's thread, in the caller's arrays."""

from __future__ import annotations

from collections.abc import Callable

from hotloop.chem.export.arguments import NCELLS, Code, conclude, is_present
from hotloop.chem.export.chunks import FIRST, LENGTH, Arena, Job, Kernel, Target, on_host, run
from hotloop.chem.kernels import CELLS, COUNTER_COUNT, COUNTERS, LaneProgram, Lanes
from hotloop.chem.on_cpu import LINE, POOL, in_lanes, work_of
from hotloop.chem.slots import WORK
from hotloop.kernel import ir
from hotloop.kernel.expr import ZERO, ceil_div, const, equal, least, load, var
from hotloop.kernel.types import F64
from hotloop.targets.standalone.portable import PortablePrinter
from hotloop.targets.standalone.units import tagged

_CHUNK_NUMBERS = 1 << 19  # that one kernel leaves for the next
_CROWDED_BYTES = 1 << 18  # of a work array, from which a lone cell's idle lanes crowd it out of the cache
_FEWEST_CELLS, _MOST_CELLS = 64, 2048  # in a chunk, for each lane. Lanes stand idle while the last cells finish


class Processor(Target):
    def __init__(self, printer: PortablePrinter, vector_bytes: int) -> None:
        self.printer, self.lanes = printer, Lanes(vector_bytes // F64.size, are_threads=False)

    def kernel(self, write: Callable[[Lanes], LaneProgram], tag: str) -> Kernel:
        wide = self._kernel(write(self.lanes), tag)
        if wide.work * F64.size < _CROWDED_BYTES:
            return wide
        # A model that calls for each cell, as it did with KPP. Tables add little to the time that compiling takes.
        lone = self._kernel(write(Lanes(1, are_threads=True, longest_straight=0)), f"{tag}_alone")
        calls = ([ir.Call(each.function, each.function.parameters)] for each in (lone, wide))
        return Kernel(ir.outline(f"choose_{tag}", [ir.If(equal(CELLS, 1), *calls)]).function, wide.work)

    def _kernel(self, program: LaneProgram, tag: str) -> Kernel:
        work, size = work_of(ZERO, program)
        body = [
            ir.Array(COUNTERS, COUNTER_COUNT),
            *(ir.assign(load(COUNTERS, const(number)), ZERO) for number in range(COUNTER_COUNT)),
            ir.Declare(WORK, work),
            *in_lanes(program, program.turn),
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
