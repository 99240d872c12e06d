"""Finds the part of a group that can run before a handover, such as the wait for halos, has taken place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hotloop.kernel.expr import Expr, const
from hotloop.stencils.boxes import line_of
from hotloop.stencils.dependences import Position, Slant, dependences, slant, straightened
from hotloop.stencils.program import Handover, Limits, Parts, Program, Rebind, Statement

_NEVER_ROUND = const(1 << 40)  # as a period, it gives plain distances, the most either way


@dataclass(frozen=True)
class HeadStart:
    """A statement `s` in pass `t` needs nothing of the handover, if it is `shifts[s] + t * skew` inside the limits.

    It does not matter at all, if it is further outside `kept` than the cone has still to grow.
    """

    handover: Handover
    limits: dict[int, Limits]  # by axis of the grid
    cones: dict[int, Slant]
    kept: dict[int, Limits]


def head_start(
    program: Program,
    handover: Handover,
    body: Sequence[Statement | Rebind],
    positions: dict[Statement, Position],
    counter: Expr | None,
    slants: Mapping[int, Slant],
) -> HeadStart | None:
    limits = _limits(program, handover.intact, positions, every=True)
    if not limits or any(axis not in slants or slants[axis].period is not None for axis in limits):
        return None
    found = list(dependences(program, body, positions, counter, dict.fromkeys(limits, _NEVER_ROUND)))
    cones = {axis: cone for axis in limits if (cone := slant([*positions], found, axis, is_ring=True))}
    is_covered = all(any(touch.buffer in handover.kept for touch in (s.write, *s.reads)) for s in positions)
    kept = (is_covered and counter is not None and _limits(program, handover.kept, positions, every=False)) or {}
    return HeadStart(handover, limits, cones, kept) if len(cones) == len(limits) else None


def _limits(
    program: Program, parts: Parts, positions: dict[Statement, Position], *, every: bool
) -> dict[int, Limits] | None:
    """Of the positions at which every access stays within the parts, or else of those at which any does."""
    visits = [
        (buffer, place, touch, position, limit)
        for statement, position in positions.items()
        for touch in (statement.write, *statement.reads)
        for buffer, part in parts.items()
        if touch.buffer in program.aliases.circle(buffer)
        for place, limit in part.items()
    ]
    axes = {
        (buffer, place): axis
        for buffer, place, touch, position, _ in visits
        for axis, at in enumerate(position)
        if line_of(at).axis is not None and line_of(at).axis == line_of(touch.access.args[place]).axis
    }
    firsts: dict[int, list[int]] = {axis: [] for axis in axes.values()}
    stops: dict[int, list[int]] = {axis: [] for axis in axes.values()}
    for buffer, place, touch, position, (first, stop) in visits:
        index, below, above = straightened(touch.access.args[place], touch, None)
        if (axis := axes.get((buffer, place))) is None or (gap := index - position[axis]).op != "const":
            return None
        _, step, along = line_of(index)
        ends = (0, 0) if along is None else (step * touch.low[along], step * touch.high[along])
        low, high = gap.attr + min(ends) - below, gap.attr + max(ends) + above
        firsts[axis] += [] if first is None else [first - (low if every else high)]
        stops[axis] += [] if stop is None else [stop - (high if every else low)]
    highest, lowest = (max, min) if every else (min, max)
    return {axis: (highest(firsts[axis], default=None), lowest(stops[axis], default=None)) for axis in sorted(firsts)}
