"""Places statements in one grid, and finds how far each must trail the others for tiles to be legal."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from hotloop.kernel.expr import ZERO, Expr, variables
from hotloop.stencils.boxes import are_disjoint, axes_of, line_of, lines_of, volume
from hotloop.stencils.program import COUNTERS, Buffer, Program, Rebind, Statement, Touch

_FARTHEST = 64  # a longer distance is as bad for tiles as an unknown one

Position = tuple[Expr, ...]  # for each axis of the grid, slowest first, where a statement's counters put it


def place(program: Program, statements: Sequence[Statement]) -> dict[Statement, Position] | None:
    """Puts each point of each statement at an element that it touches. Any placing is safe; a bad one finds no tiles."""
    assumptions = program.assumptions
    rank = max(len(statement.extents) for statement in statements)
    grids: dict[Buffer, dict[int, int]] = {}  # the grid's axes, as axes of each buffer
    positions: dict[Statement, Position] = {}

    def settle(statement: Statement, position: Position) -> None:
        positions[statement] = position
        runs = {line_of(index).axis: axis for axis, index in enumerate(position)}
        for touch in (statement.write, *statement.reads):
            found = {runs[line.axis]: at for at, line in enumerate(lines_of(touch.access)) if line.axis is not None}
            for buffer in program.aliases.circle(touch.buffer):
                if len(found) > len(grids.get(buffer, ())):
                    grids[buffer] = found

    def size(statement: Statement) -> tuple[int, int]:
        return len(statement.extents), volume(statement.extents, assumptions)

    for statement in sorted(statements, key=size, reverse=True):
        candidates = [
            (len(grid), tuple(touch.access.args[grid[axis]] if axis in grid else ZERO for axis in range(rank)))
            for touch in (statement.write, *statement.reads)
            if (grid := grids.get(touch.buffer, {})) or not statement.extents
        ]
        counters = set(range(len(statement.extents)))
        candidates = [(known, at) for known, at in candidates if counters <= {line_of(index).axis for index in at}]
        if candidates:
            settle(statement, max(candidates, key=lambda candidate: candidate[0])[1])
        elif len(statement.extents) == rank:
            indices = {line_of(index).axis: index for index in statement.target.args}
            along = axes_of(statement.target)
            settle(
                statement, (*(COUNTERS[a] for a in sorted(counters) if a not in along), *(indices[a] for a in along))
            )
        else:
            return None
    return positions


class Dependence(NamedTuple):
    """`sink`, `passes` later, touches what `source` touched from at most `distance` further along each axis."""

    source: Statement
    sink: Statement
    passes: int
    distance: tuple[int | None, ...]  # None where it is unknown
    is_pointwise: bool  # whether it is exactly 0 along every axis


def dependences(
    program: Program, body: Sequence[Statement | Rebind], positions: dict[Statement, Position], counter: Expr | None
) -> Iterator[Dependence]:
    """Among the placed statements of a body. With a `counter` the body repeats, and its rebindings only permute."""
    aliases, changing = program.aliases, () if counter is None else (counter,)

    @cache
    def offsets(statement: Statement, touch: Touch) -> list[list[tuple[Expr, int, int] | None]]:
        """By axis of the grid, then of the buffer: the index less the position, if that is the same at every point."""
        rows = []
        for position in positions[statement]:
            row: list[tuple[Expr, int, int] | None] = []
            for index in touch.access.args:
                gap, (_, step, axis) = index - position, line_of(index)
                ends = (0, 0) if axis is None else (step * touch.low[axis], step * touch.high[axis])
                row.append(None if {*COUNTERS, *changing}.intersection(variables(gap)) else (gap, min(ends), max(ends)))
            rows.append(row)
        return rows

    def between(source: Statement, a: Touch, sink: Statement, b: Touch, axis: int) -> tuple[int, int] | None:
        for p, q in zip(offsets(source, a)[axis], offsets(sink, b)[axis], strict=True):
            if p and q and (gap := q[0] - p[0]).op == "const" and abs(gap.attr) <= _FARTHEST:
                return gap.attr + q[1] - p[2], gap.attr + q[2] - p[1]
        here, there = positions[source][axis], positions[sink][axis]
        if (gap := here - there).op == "const" and not {*COUNTERS, *changing}.intersection(variables(here)):
            return (gap.attr, gap.attr) if abs(gap.attr) <= _FARTHEST else None
        return None

    holds = {buffer: buffer for node in body if isinstance(node, Rebind) for buffer in node.targets}
    start = dict(holds)
    earlier: dict[Buffer, list[tuple[Statement, Touch, bool]]] = defaultdict(list)  # the first pass, by array
    passes = 0
    while True:
        is_last = counter is None or (passes > 0 and holds == start)
        for node in body:
            if isinstance(node, Rebind):
                holds |= {target: holds[source] for target, source in zip(node.targets, node.sources, strict=True)}
            elif node in positions:
                touches = [(node.write, True), *((read, False) for read in node.reads)]
                for touch, writes in touches:
                    array = holds.get(touch.buffer, touch.buffer)
                    for other in [other for other in earlier if aliases.may_share(array, other)]:
                        for source, first, wrote in earlier[other]:
                            if not (writes or wrote):
                                continue
                            is_comparable = not aliases.may_overlap(array, other)
                            ranges = [
                                between(source, first, node, touch, axis) if is_comparable else None
                                for axis in range(len(positions[node]))
                            ]
                            is_pointwise = all(found == (0, 0) for found in ranges)
                            is_doubtful = None in ranges or min(len(first.extents), len(touch.extents)) < len(ranges)
                            if not (
                                is_comparable
                                and is_doubtful
                                and are_disjoint(first, touch, program.assumptions, changing if passes else ())
                            ):
                                yield Dependence(
                                    source, node, passes, tuple(found and found[1] for found in ranges), is_pointwise
                                )
                if passes == 0:
                    for touch, writes in touches:
                        earlier[holds.get(touch.buffer, touch.buffer)].append((node, touch, writes))
        if is_last:
            return
        passes += 1


@dataclass(frozen=True)
class Slant:
    """Along one axis, a tile's statement `s` in pass `t` covers the tile moved back by `shifts[s] + t * skew`."""

    shifts: dict[Statement, int]
    skew: int


def slant(statements: Sequence[Statement], found: Sequence[Dependence], axis: int) -> Slant | None:
    """The least skew, then the least shifts, with which no dependence points back along an axis."""
    longest: dict[tuple[Statement, Statement, int], int] = {}
    for source, sink, passes, distances, _ in found:
        if (distance := distances[axis]) is None:
            return None
        longest[source, sink, passes] = max(distance, longest.get((source, sink, passes), distance))

    def shifts_for(skew: int) -> dict[Statement, int] | None:
        shifts = dict.fromkeys(statements, 0)
        for _ in range(len(statements) + 1):
            is_settled = True
            for (source, sink, passes), distance in longest.items():
                if shifts[sink] < (needed := shifts[source] + distance - passes * skew):
                    shifts[sink], is_settled = needed, False
            if is_settled:
                return shifts
        return None

    skew = bisect_left(range(4 * _FARTHEST), True, key=lambda skew: shifts_for(skew) is not None)
    shifts = shifts_for(skew)
    return None if shifts is None else Slant(shifts, skew)
