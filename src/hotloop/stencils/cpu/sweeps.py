"""The code that computes one statement over its part of one tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from hotloop.kernel import fastmath, ir, lanes
from hotloop.kernel.elementary import expand_calls
from hotloop.kernel.expr import (
    ZERO,
    Expr,
    cast,
    const,
    factor_of,
    load,
    offset,
    rewrite,
    select,
    substitute,
    terms,
    unequal,
    var,
    variables,
    walk,
)
from hotloop.kernel.types import INDEX, U8, Type
from hotloop.stencils.boxes import line_of
from hotloop.stencils.cpu import streams
from hotloop.stencils.cpu.schedule import Shape
from hotloop.stencils.cpu.scratch import LINE, Ring
from hotloop.stencils.dependences import Position
from hotloop.stencils.memory import Memory, stored_type
from hotloop.stencils.program import COUNTERS, Kind, Statement, accesses
from hotloop.targets.cpu.machine import Machine

SCRATCH = var("scratch", U8.pointer)
FIRSTS = tuple(var(f"{counter}_from") for counter in COUNTERS)
STOPS = tuple(var(f"{counter}_to") for counter in COUNTERS)

_LARGEST_COPIED = 400  # nodes in a row's body, past which it is not copied to align the row


@dataclass(frozen=True)
class Arithmetic:
    machine: Machine
    is_fast: bool

    def prepare(self, value: Expr) -> Expr:
        if self.is_fast:
            value = fastmath.use_reciprocals(value, lambda node: set(COUNTERS).isdisjoint(variables(node)))
            value = fastmath.contract(value) if self.machine.has_fma else value
        return expand_calls(value)


@dataclass(frozen=True)
class Sweep:
    """A statement as it will run: the order of its counters, and the rows computed together."""

    statement: Statement
    order: list[int]
    rows: int

    @classmethod
    def of(cls, statement: Statement, position: Position, shape: Shape) -> Sweep:
        order = [axis for index in position if (axis := line_of(index).axis) is not None]
        statement = streams.split(statement, order, shape.streams)
        return cls(statement, order, streams.rows_together(statement, order, shape.rows, shape.streams))

    def scratch_size(self, lengths: Sequence[Expr]) -> Expr:
        return sum((Ring(local, self.order, lengths).size() for local in self.statement.locals), ZERO)


class SweepWriter:
    """Writes a block that runs a statement's counters from `FIRSTS` to `STOPS`, which must not be empty."""

    def __init__(self, sweep: Sweep, memory: Memory, arithmetic: Arithmetic, shape: Shape, is_row_whole: bool) -> None:
        self.sweep, self.memory, self.arithmetic = sweep, memory, arithmetic
        self.statement, self.order = sweep.statement, sweep.order
        self.head: list[ir.Statement] = []
        self.numbers = count()
        self.rings: dict[object, tuple[Ring, Expr, dict[int, Expr]]] = {}
        self.joined = self._joined_length() if shape.joins_rows and is_row_whole else None
        self.bypasses_cache = shape.bypasses_cache

    def write(self) -> list[ir.Statement]:
        statement, order = self.statement, self.order
        if not order:
            return [self.memory.assignment(statement.target, self.arithmetic.prepare(statement.value))]
        self._place_locals()
        parts = [(local.buffer.whole, local.value, local.low, local.high) for local in statement.locals]
        parts.append((statement.target, statement.value, statement.write.low, statement.write.high))
        if len(order) == 1:
            body = [line for part in parts for line in self._plane(*part, order, [0])]
        else:
            body = self._advance(parts) if statement.locals else self._rows_together(*parts[0])
        return [*self.head, *body, *[ir.Intrinsic("fence")] * self.bypasses_cache]

    def _joined_length(self) -> int | None:
        """The length of a row, if in every array each row ends where the next begins."""
        statement = self.statement
        if len(self.order) < 3 or any(
            local.low[self.order[-1]] or local.high[self.order[-1]] for local in statement.locals
        ):
            return None
        across, along = (COUNTERS[axis] for axis in self.order[-2:])
        length = substitute(statement.extents[self.order[-1]], self.memory.constants)
        for touch in (statement.write, *statement.reads):
            if touch.buffer.kind is not Kind.SCALAR:
                address = self.memory.address(touch.access)
                step_across, step_along = (substitute(address, {c: c + 1}) - address for c in (across, along))
                if length.op != "const" or step_along.op != "const" or step_across is not step_along * length:
                    return None
        return int(length.attr) if length.op == "const" else None

    def _named(self, block: list[ir.Statement], name: str, value: Expr) -> Expr:
        if not value.args:
            return value
        variable = var(f"{name}{next(self.numbers)}", value.type)
        block.append(ir.Declare(variable, value))
        return variable

    def _place_locals(self) -> None:
        """Aligns each local as the target is, so that one row loop is aligned for both."""
        statement = self.statement
        lengths = [STOPS[axis] - FIRSTS[axis] for axis in range(len(statement.extents))]
        if self.joined:
            lengths[self.order[-1]] = const(self.joined)
        corner = substitute(self.memory.place(statement.target), dict(zip(COUNTERS, FIRSTS, strict=True)))
        used = ZERO
        for local in statement.locals:
            ring, type = Ring(local, self.order, lengths, not self.joined), stored_type(local.buffer.type)
            pitches = {axis: self._named(self.head, "pitch", pitch) for axis, pitch in ring.pitches().items()}
            phase = (_element_number(corner) + local.low[self.order[-1]]) % (LINE // type.size)
            start = offset(Expr("cast", type.pointer, (offset(SCRATCH, used),)), phase)
            self.rings[local.buffer] = ring, self._named(self.head, f"{local.buffer!r}_ring", start), pitches
            used = self._named(self.head, "used", used + ring.size())

    def _place(self, access: Expr) -> Expr:
        if access.attr.kind is not Kind.LOCAL:
            return self.memory.place(access)
        ring, pointer, pitches = self.rings[access.attr]
        return load(pointer, ring.address(access.args, FIRSTS, pitches))

    def _rows_together(self, *part: Expr | tuple[int, ...]) -> list[ir.Statement]:
        axis, rows = self.order[0], self.sweep.rows
        counter, first, stop = COUNTERS[axis], FIRSTS[axis], STOPS[axis]
        whole = stop - (stop - first) % rows if rows > 1 else first
        loops = [ir.For(counter, whole, stop, self._plane(*part, self.order[1:], [0]))]  # type: ignore
        if rows > 1:
            loops.insert(0, ir.For(counter, first, whole, self._plane(*part, self.order[1:], range(rows)), const(rows)))  # type: ignore
        return [*loops]

    def _advance(self, parts: Sequence[tuple[Expr, Expr, tuple[int, ...], tuple[int, ...]]]) -> list[ir.Statement]:
        """Each local keeps just ahead of what reads it, so no plane of it is computed twice."""
        axis = self.order[0]
        counter, first = COUNTERS[axis], FIRSTS[axis]
        lead = max(high[axis] - low[axis] for _, _, low, high in parts)
        body: list[ir.Statement] = []
        for target, value, low, high in parts:
            plane = self._plane(target, value, low, high, self.order[1:], [high[axis]])
            depth = high[axis] - low[axis]
            body.append(ir.If(counter >= first - depth, plane))
        return [ir.For(counter, first - lead, STOPS[axis], body)]

    def _plane(
        self,
        target: Expr,
        value: Expr,
        low: Sequence[int],
        high: Sequence[int],
        axes: Sequence[int],
        rows: Sequence[int],
    ) -> list[ir.Statement]:
        """Loops over `axes`, for some `rows` counted from the slowest counter."""
        slowest = COUNTERS[self.order[0]]
        value = self.arithmetic.prepare(value)
        shifts = [{slowest: slowest + row} for row in rows]
        targets = [self._place(substitute(target, shift)) for shift in shifts]
        values = [
            cast(rewrite(substitute(value, shift), self._lower_read), stored_type(value.type)) for shift in shifts
        ]
        guide = self.memory.place(substitute(self.statement.target, shifts[0]))
        *outer, inner = axes
        first, stop = FIRSTS[inner] + low[inner], STOPS[inner] + high[inner]
        if self.joined:
            across = outer.pop()
            first, stop = (FIRSTS[across] + low[across]) * self.joined, (STOPS[across] + high[across]) * self.joined
            fixed = {COUNTERS[across]: ZERO}
            targets, values = ([substitute(part, fixed) for part in parts] for parts in (targets, values))
            guide = substitute(guide, fixed)
        values = self._hoist(self.head, values, self.statement.counters)
        counter = COUNTERS[inner]
        row: list[ir.Statement] = []
        values = self._hoist(row, values, [counter])
        guide, *parts = self._from_row_starts(row, [guide, *targets, *values], counter)
        assign = ir.Assign(tuple(parts[: len(targets)]), tuple(parts[len(targets) :]))
        is_fresh = target.attr.kind is not Kind.LOCAL and target.attr not in {t.buffer for t in self.statement.reads}

        def over_rows(body: list[ir.Statement]) -> list[ir.Statement]:
            body = [*row, *body]
            for axis in reversed(outer):
                body = [ir.For(COUNTERS[axis], FIRSTS[axis] + low[axis], STOPS[axis] + high[axis], body)]
            return body

        plain = over_rows([ir.For(counter, first, stop, [assign])])
        width = self.arithmetic.machine.vector_bytes // lanes.widest_lane(assign.targets + assign.values, counter)
        if abs(factor_of(guide.args[1], counter)) != 1 and len(walk(*assign.values)) < 50:
            return plain  # scattering the lanes would cost more than they save
        rereads = any(self.memory.program.aliases.may_share(target.attr, read.attr) for read in accesses(value))
        vector = _vector_row(assign, guide, counter, first, stop, width, rereads, self.bypasses_cache and is_fresh)
        return [ir.If(stop - first >= width, over_rows(vector), plain)]

    def _lower_read(self, node: Expr) -> Expr | None:
        return cast(self._place(node), node.type) if node.op == "read" else None

    def _hoist(self, block: list[ir.Statement], values: Sequence[Expr], counters: Sequence[Expr]) -> list[Expr]:
        """Names what does not depend on the counters. A C compiler cannot move a load past the stores."""
        varying = set().union(*(lanes.varying(tuple(values), counter) for counter in counters))
        nodes = walk(*values, into=lambda node: node in varying and node.op != "load")
        fixed = [node for node in nodes if node not in varying and node.type != INDEX]
        names = {node: self._named(block, "c", node) for node in fixed}
        return [substitute(value, names) for value in values]

    def _from_row_starts(self, block: list[ir.Statement], values: Sequence[Expr], counter: Expr) -> list[Expr]:
        """Gives one pointer to all the accesses whose addresses differ by a constant."""
        starts: dict[tuple[Expr, Expr], Expr] = {}

        def rule(node: Expr) -> Expr | None:
            if node.op != "load":
                return None
            pointer, address = node.args
            start = substitute(address, {counter: ZERO})
            start -= terms(start)[1]
            if (pointer, start) not in starts:
                starts[pointer, start] = self._named(block, f"{pointer}_row", offset(pointer, start))
            return load(starts[pointer, start], address - start)

        return [rewrite(value, rule) for value in values]


def _element_number(place: Expr) -> Expr:
    """A place's address, in elements."""
    return Expr("cast", INDEX, (offset(*place.args),)) // place.type.size


def _vector_row(
    assign: ir.Assign, guide: Expr, counter: Expr, first: Expr, stop: Expr, width: int, rereads: bool, bypasses: bool
) -> list[ir.Statement]:
    """Whole vectors, aligned with `guide`. The vectors at the two ends overlap the rest, so there is no scalar tail."""
    begin, end = var("begin"), var("end")

    def only(keeps: Callable[[Expr, Expr], Expr], boundary: Expr) -> ir.Assign:
        """A statement that reads its own target must leave alone the lanes that another vector computes."""
        values = assign.values
        if rereads:
            lane_type = Type("i", assign.targets[0].type.bits)
            is_kept = keeps(cast(counter - boundary, lane_type), const(0, lane_type))
            values = tuple(select(is_kept, new, old) for new, old in zip(values, assign.targets, strict=True))
        return lanes.vectorize(replace(assign, values=values), counter, width)

    tail = only(Expr.__ge__, end)
    if len(walk(*assign.values)) > _LARGEST_COPIED or factor_of(guide.args[1], counter) != 1:
        body = [ir.Declare(counter, Expr("min", INDEX, (end, stop - width))), tail]
        return [ir.For(end, first, stop, body, const(width))]
    middle = lanes.vectorize(assign, counter, width)
    if bypasses and len(assign.targets) == 1:
        middle = replace(middle, bypasses_cache=True)
    return [
        ir.Declare(begin, first + -_element_number(substitute(guide, {counter: first})) % width),
        ir.Declare(end, stop - (stop - begin) % width),
        ir.If(unequal(begin, first), [ir.Declare(counter, first), only(Expr.__lt__, begin)]),
        ir.For(counter, begin, end, [middle], const(width)),
        ir.If(unequal(end, stop), [ir.Declare(counter, stop - width), tail]),
    ]
