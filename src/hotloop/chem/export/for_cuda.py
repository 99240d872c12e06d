"""The exported loop on a GPU. While one chunk is computed, the one before comes back and the next goes out."""

from __future__ import annotations

from collections.abc import Callable

from hotloop.chem.export.arguments import MEMORY, NCELLS, Code, conclude, is_present
from hotloop.chem.export.chunks import FIRST, LENGTH, Arena, Flow, Job, Kernel, Target, on_host, run
from hotloop.chem.kernels import CELLS, COUNTER_COUNT, COUNTERS, LaneProgram, Lanes
from hotloop.chem.on_gpu.functions import BLOCK, LANES, POOL, device_function
from hotloop.chem.solver import DEFAULT_MEMORY
from hotloop.kernel import ir
from hotloop.kernel.expr import ZERO, Expr, cast, ceil_div, const, greatest, least, offset, select, var
from hotloop.kernel.types import F64
from hotloop.targets.standalone.cuda import IS_SOUND, OPEN_QUEUE, QUEUE, StandaloneCudaPrinter, launcher
from hotloop.targets.standalone.units import tagged

_BLOCKS, _TURN = var("blocks"), var("turn")
_WORK_PERCENT = 40  # of the budget. The rest holds enough cells for each thread to even out their steps
_CELLS_A_THREAD = 16  # at most, in a chunk, so that there are copies to overlap


def _queued(name: str, *arguments: Expr, result: Expr | None = None) -> ir.Statement:
    return ir.Intrinsic(name, (QUEUE, *arguments), result)


def _buffers(flow: Flow) -> int:
    return 2 if flow.is_read or flow.is_written else 1


class Gpu(Target):
    def __init__(self, printer: StandaloneCudaPrinter) -> None:
        self.printer, self._table_bytes, self._resident = printer, 0, 1

    def kernel(self, write: Callable[[Lanes], LaneProgram], tag: str) -> Kernel:
        program = write(LANES)
        function = self.printer.with_tables(tagged(device_function(program), tag), program.tables)
        self._table_bytes += sum(table.nbytes for table in program.tables.values())
        self._resident = max(self._resident, function.resident)
        return Kernel(launcher(function, _BLOCKS), program.slots.size)

    def loop(self, job: Job) -> ir.Block:
        device, host = Arena("on_device"), Arena("on_host")
        a_block = BLOCK * max(kernel.work for kernel in job.kernels)
        values = {
            POOL: device.take(_BLOCKS * a_block),
            COUNTERS: cast(device.take(const(COUNTER_COUNT)), COUNTERS.type),
        }
        sizes = {flow: const(flow.width) if flow.is_shared else LENGTH * flow.width for flow in job.flows}
        there = {
            flow: offset(device.take(size * _buffers(flow)), _TURN % 2 * size * (_buffers(flow) - 1))
            for flow, size in sizes.items()
        }
        here = on_host(host, [flow for flow in job.flows if flow.is_read or flow.is_written])
        work = [
            ir.Intrinsic("allocate", (host.bytes,), host.pointer),
            _queued("allocate_on_device", device.bytes, result=device.pointer),
            ir.If(
                is_present(host.pointer) & is_present(device.pointer),
                [self._turns(job, here, there, values)],
                [conclude(Code.NO_MEMORY)],
            ),
            _queued("release_on_device", device.pointer),
            ir.Intrinsic("release", (host.pointer,)),
        ]
        return [
            *OPEN_QUEUE,
            *self._divide_budget(job, a_block),
            ir.If(least(NCELLS, BLOCK) <= LENGTH, work, [conclude(Code.NO_MEMORY)]),
            ir.If(~IS_SOUND, [conclude(Code.DEVICE_FAILED)]),
            _queued("close"),
        ]

    def _divide_budget(self, job: Job, a_block: int) -> ir.Block:
        """Declares the blocks and the length of a chunk."""
        budget, units = var("budget"), var("units")
        a_cell = sum(_buffers(flow) * flow.width for flow in job.flows if not flow.is_shared)
        fixed = sum(_buffers(flow) * flow.width for flow in job.flows if flow.is_shared) + COUNTER_COUNT + 1
        useful = least(units * self._resident, ceil_div(NCELLS, BLOCK))
        longest = least(_BLOCKS * BLOCK * _CELLS_A_THREAD, NCELLS)
        return [
            _queued("units", result=units),
            ir.Declare(budget, (select(MEMORY > 0, MEMORY, DEFAULT_MEMORY) - self._table_bytes) // F64.size - fixed),
            ir.Declare(_BLOCKS, greatest(least(budget // 100 * _WORK_PERCENT // a_block, useful), 1)),
            ir.Declare(LENGTH, least((budget - _BLOCKS * a_block) // a_cell, longest)),
        ]

    def _turns(
        self, job: Job, here: dict[Flow, Expr], there: dict[Flow, Expr], values: dict[Expr, Expr]
    ) -> ir.Statement:
        clock, chunks = var("clock"), ceil_div(NCELLS, LENGTH)

        def for_chunk(number: Expr, body: ir.Block) -> ir.Statement:
            cells = least(LENGTH, NCELLS - _TURN * LENGTH)
            head = [ir.Declare(_TURN, number), ir.Declare(CELLS, cells)]
            return ir.If((number >= 0) & (number < chunks), [*head, *body])

        def copy(target: Expr, source: Expr, flow: Flow) -> ir.Statement:
            return _queued("copy", target, source, ((CELLS - 1) * flow.pitch + flow.width) * F64.size)

        clear = _queued("clear", values[COUNTERS], const(COUNTER_COUNT * F64.size))
        compute = [step for kernel in job.kernels for step in (clear, run(kernel.function, there, values))]
        first = ir.Declare(FIRST, _TURN * LENGTH)
        collect = [first, *(copy(here[f], there[f], f) for f in job.flows if f.is_written), _queued("finish_copies")]
        if job.report:
            collect.append(ir.If(IS_SOUND, [run(job.report, here, {})]))
        send = [first, *(copy(there[f], here[f], f) for f in job.flows if f.is_read), _queued("finish_copies")]
        turn = [for_chunk(clock - 1, compute), for_chunk(clock - 2, collect), for_chunk(clock, send)]
        return ir.For(clock, ZERO, chunks + 2, [*turn, _queued("finish_kernels")])
