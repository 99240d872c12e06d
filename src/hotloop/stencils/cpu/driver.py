"""Writes a whole plan as one kernel: its guards, its loops and its launches."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from hotloop.kernel import ir
from hotloop.kernel.expr import (
    FALSE,
    ONE,
    ZERO,
    Expr,
    all_of,
    const,
    equal,
    greatest,
    least,
    load,
    offset,
    product,
    unequal,
    var,
)
from hotloop.kernel.types import INDEX, U8
from hotloop.stencils.assumptions import Assumptions
from hotloop.stencils.cpu.schedule import Schedule, Shape
from hotloop.stencils.cpu.scratch import LINE
from hotloop.stencils.cpu.sweeps import Arithmetic, SweepLibrary
from hotloop.stencils.cpu.tiles import SCRATCH_PITCH, SCRATCH_START, STOPPED, GroupWriter, check_for_interrupt
from hotloop.stencils.groups import Group, Repeat, Step, groups_of, is_idle_copy
from hotloop.stencils.memory import Memory
from hotloop.stencils.program import Buffer, Kind, Rebind

WORKSPACE = var("workspace", U8.pointer)  # holds the arrays that the caller never sees, then the workers' scratch
TAGS = var("tags", INDEX.pointer)  # takes, for each result, which array it has ended up holding

_PAGE = 4096
_STAGGER = 17 * LINE  # between arrays, so that equal indices fall in different cache sets


class Driver:
    def __init__(self, steps: Sequence[Step], shapes: Sequence[Shape], memory: Memory, arithmetic: Arithmetic) -> None:
        self.steps, self.memory, self.arithmetic = steps, memory, arithmetic
        self.program = memory.program
        library = SweepLibrary(memory, arithmetic)
        self.writers = {
            group: GroupWriter(group, number, shape, library)
            for number, (group, shape) in enumerate(zip(groups_of(steps), shapes, strict=True))
        }
        results, circle = self.program.results, self.program.aliases.circle
        returned = {*results, *(member for buffer in results if buffer in memory.rebound for member in circle(buffer))}
        self.hidden = [array for array in memory.arrays if array.kind is Kind.ALLOCATED and array not in returned]

    @property
    def identity(self) -> Hashable:
        """What tells its code from that of another driver for the same plan."""
        writers = self.writers.values()
        joined = [sweep.joined for writer in writers for sweep in writer.sweeps.values()]
        return self.arithmetic, *(writer.shape for writer in writers), *self.memory.first_strides.values(), *joined

    def function(self, name: str, guards: Sequence[Expr]) -> ir.Function:
        """It sets the status, and does nothing else, unless the guards hold."""
        memory = self.memory
        body = [
            *ir.when(~all_of(guards), [ir.assign(load(ir.STATUS, ZERO), ONE), ir.Return()]),
            *self._carve_workspace(),
            *memory.declarations(),
            ir.Declare(STOPPED, FALSE),
            *self._block(self.steps),
            *(
                ir.assign(load(TAGS, const(place)), memory.tag(buffer))
                for place, buffer in enumerate(self.program.results)
                if buffer in memory.rebound
            ),
        ]
        return ir.outline(name, body).function

    def settings(self, schedules: Sequence[Schedule], assumptions: Assumptions) -> tuple[dict[Expr, int], int]:
        """The values of the parameters that come from the schedules, and the bytes of workspace."""
        values: dict[Expr, int] = {}
        scratch = workers = 0
        for writer, schedule in zip(self.writers.values(), schedules, strict=True):
            values |= writer.settings(schedule)
            for tiling in (schedule.single, schedule.deep):
                scratch, workers = max(scratch, writer.scratch_size(tiling, assumptions)), max(workers, tiling.workers)
        arrays = sum(assumptions.sample(self._size(array)) + _PAGE for array in self.hidden)
        return values | {SCRATCH_PITCH: scratch}, arrays + (scratch * workers + LINE if scratch else 0)

    def _size(self, array: Buffer) -> Expr:
        return product(array.shape) * array.type.size

    def _carve_workspace(self) -> list[ir.Statement]:
        """Aligns each array as the caller's is, so that one vector loop is aligned for both."""
        block: list[ir.Statement] = []
        free = WORKSPACE
        for number, array in enumerate(self.hidden, 1):
            others = [
                other for other in self.memory.arrays if other not in self.hidden and other.type.size == array.type.size
            ]
            like = min(others, key=lambda other: other not in self.program.aliases.circle(array), default=None)
            wanted = (
                ZERO if like is None else _as_number(self.memory.pointer(like)) // array.type.size * array.type.size
            )
            pointer = self.memory.pointer(array)
            start = offset(free, (wanted + number * _STAGGER - _as_number(free)) % _PAGE)
            block.append(ir.Declare(pointer, Expr("cast", pointer.type, (start,))))
            free = offset(Expr("cast", U8.pointer, (pointer,)), self._size(array))
        if any(sweep.statement.locals for writer in self.writers.values() for sweep in writer.sweeps.values()):
            block.append(ir.Declare(SCRATCH_START, offset(free, -_as_number(free) % LINE)))
        return block

    def _block(self, steps: Sequence[Step]) -> list[ir.Statement]:
        block: list[ir.Statement] = []
        for step in steps:
            if isinstance(step, Group):
                block.append(ir.If(self._is_needed(step), self.writers[step].write()))
            elif isinstance(step, Repeat):
                block.append(self._repeat(step))
            elif isinstance(step, Rebind):
                block.append(self.memory.rebind(step))
            else:
                block.append(
                    ir.If(~STOPPED, [self.memory.assignment(step.target, self.arithmetic.prepare(step.value))])
                )
        return block

    def _is_needed(self, group: Group) -> Expr:
        first, *rest = group.stages
        if rest or group.loop is not None or not is_idle_copy(self.program, first):
            return ~STOPPED
        differs = unequal(self.memory.tag(first.buffer), self.memory.tag(first.value.attr))
        return differs if first.settles else differs & ~STOPPED

    def _repeat(self, repeat: Repeat) -> ir.Statement:
        counter = repeat.loop.counter
        body = self._block(repeat.body)
        if not groups_of(repeat.body):
            body.append(ir.If(equal(counter % 1024, 1023), check_for_interrupt()))
        return ir.For(counter, ZERO, repeat.loop.count, [ir.If(STOPPED, [ir.Break()]), *body])


def _as_number(pointer: Expr) -> Expr:
    return Expr("cast", INDEX, (pointer,))


def are_apart(memory: Memory, a: Buffer, b: Buffer) -> Expr:
    """Whether two of the caller's arrays lie in separate ranges of memory."""

    def ends(array: Buffer) -> tuple[Expr, Expr, Expr]:
        reaches = [
            (extent - 1) * stride for extent, stride in zip(array.shape, memory.first_strides[array], strict=True)
        ]
        start, size = _as_number(memory.pointer(array)), array.type.size
        low = start + sum((least(reach, 0) for reach in reaches), ZERO) * size
        return low, start + (sum((greatest(reach, 0) for reach in reaches), ZERO) + 1) * size, product(array.shape)

    (a_low, a_high, a_count), (b_low, b_high, b_count) = ends(a), ends(b)
    return (a_high <= b_low) | (b_high <= a_low) | equal(a_count, 0) | equal(b_count, 0)
