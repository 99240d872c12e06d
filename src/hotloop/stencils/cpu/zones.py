"""Runs a group with a head start in zones: first its inside, which shrinks with each pass, and then the rims."""

from __future__ import annotations

from collections.abc import Iterator

from hotloop.kernel import ir
from hotloop.kernel.expr import ONE, TRUE, ZERO, Expr, all_of, const, equal, greatest, least, select, var
from hotloop.stencils.groups import Group
from hotloop.stencils.program import Statement

_FAR = 1 << 40
_Side = tuple[int, int]  # where it lies at first, and whether the cone moves it up (1) or down (-1)
_LOWEST, _HIGHEST = (-_FAR, 0), (_FAR, 0)


class Zones:
    """Each zone needs only those before it. Without a head start there are no `axes`, and nothing is cut."""

    def __init__(self, group: Group, name: str) -> None:
        self.group = group
        limits, self.cones = (group.head_start.limits, group.head_start.cones) if group.head_start else ({}, {})
        self.axes = list(limits)
        self._inside = {
            axis: (_LOWEST if first is None else (first, 1), _HIGHEST if stop is None else (stop, -1))
            for axis, (first, stop) in limits.items()
        }
        self._variables = {
            axis: [var(f"{name}_zone{axis}_{part}") for part in ("from", "from_slope", "to", "to_slope")]
            for axis in limits
        }

    def _deepest(self, axis: int) -> Expr:
        passes = ONE if self.group.loop is None else self.group.loop.count
        return max(self.cones[axis].shifts.values()) + (passes - 1) * self.cones[axis].skew

    def hull(self, axis: int, first: Expr, stop: Expr) -> tuple[Expr, Expr]:
        """The part of a range that the zone covers in any pass."""
        if axis not in self.axes:
            return first, stop
        low, low_slope, high, high_slope = self._variables[axis]
        return (
            greatest(first, low + least(low_slope, 0) * self._deepest(axis)),
            least(stop, high + greatest(high_slope, 0) * self._deepest(axis)),
        )

    def window(self, axis: int, stage: Statement, step: Expr, first: Expr, stop: Expr) -> tuple[Expr, Expr]:
        low, low_slope, high, high_slope = self._variables[axis]
        lag = self.cones[axis].shifts[stage] + step * self.cones[axis].skew
        return greatest(first, low + low_slope * lag), least(stop, high + high_slope * lag)

    def _values(self, axis: int, side: _Side) -> tuple[Expr, Expr]:
        """An open side closes in on what is kept, since the rest of the halo matters less with each pass."""
        first, stop = self.group.head_start.kept.get(axis, (None, None)) if self.group.head_start else (None, None)
        if side == _LOWEST and first is not None:
            return first - self._deepest(axis), ONE
        if side == _HIGHEST and stop is not None:
            return stop + self._deepest(axis), -ONE
        return const(side[0]), const(side[1])

    def _rims(self) -> Iterator[dict[int, tuple[_Side, _Side]]]:
        for place, axis in reversed(list(enumerate(self.axes))):
            before = {other: self._inside[other] for other in self.axes[:place]}
            low, high = self._inside[axis]
            yield from [before | {axis: (_LOWEST, low)}] * (low != _LOWEST)
            yield from [before | {axis: (high, _HIGHEST)}] * (high != _HIGHEST)

    def each(self, restart: ir.Block, handover: ir.Block, work: ir.Block) -> list[ir.Statement]:
        """Where the rims would take most of the grid, one last zone covers all of it instead."""
        zones, zone = [self._inside, *self._rims(), {}], var("zone")
        variables = tuple(variable for each in self._variables.values() for variable in each)
        choices = []
        for number, sides in enumerate(zones):
            values = [n for a in self.axes for side in sides.get(a, (_LOWEST, _HIGHEST)) for n in self._values(a, side)]
            choices.append(ir.If(equal(zone, number), [ir.Assign(variables, tuple(values))]))
        is_wide = all_of(
            least(high, self.group.bounds(axis)[1]) - greatest(low, self.group.bounds(axis)[0])
            > 3 * self._deepest(axis) + 2 * self.cones[axis].skew
            for axis, ((low, _), (high, _)) in self._inside.items()
        )
        last = len(zones) - 1
        body = [*restart, ir.If(equal(zone, 1) | equal(zone, last), handover), *choices, ir.If(TRUE, work)]
        return [
            *(ir.Declare(variable, ZERO) for variable in variables),
            ir.For(zone, select(is_wide, 0, last), select(is_wide, last, last + 1), body),
        ]
