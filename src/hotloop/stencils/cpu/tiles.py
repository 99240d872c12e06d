"""The code that takes one tile through one pass of a group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hotloop.kernel import ir
from hotloop.kernel.expr import (
    ZERO,
    Expr,
    all_of,
    ceil_div,
    const,
    greatest,
    least,
    var,
)
from hotloop.stencils.boxes import line_of
from hotloop.stencils.cpu.schedule import Shape, Tiling
from hotloop.stencils.cpu.sweeps import FIRSTS, STOPS, Sweep, SweepLibrary
from hotloop.stencils.cpu.zones import Zones
from hotloop.stencils.dependences import is_sparse
from hotloop.stencils.groups import Group
from hotloop.stencils.program import COUNTERS, Rebind, Statement, without_locals


class TileWriter:
    def __init__(self, group: Group, number: int, shape: Shape, library: SweepLibrary) -> None:
        self.group, self.name, self.shape = group, f"group{number}", shape
        self.library, self.memory, self.arithmetic = library, library.memory, library.arithmetic
        self.zones = Zones(group, self.name)
        sweep_shape = replace(shape, joins_rows=False) if group.rank - 1 in self.zones.axes else shape
        self.sweeps = {
            stage: Sweep.of(stage, group.positions[stage], sweep_shape, self.memory, self.arithmetic)
            for stage in group.stages
            if not is_sparse(group.positions[stage])
        }
        self.step = var("step") if group.loop is None else group.loop.counter
        self.updates = {node: self._update(node) for node in group.body if node not in group.positions}
        self.state = list(dict.fromkeys(target for update in self.updates.values() for target in update.targets))

    def _update(self, node: Statement | Rebind) -> ir.Assign:
        if isinstance(node, Rebind):
            return self.memory.rebind(node)
        return self.memory.assignment(node.target, self.arithmetic.prepare(node.value))

    def scratch_size(self, tiling: Tiling[Any]) -> Expr:
        """The bytes that one worker needs."""
        most = ZERO
        for stage, sweep in self.sweeps.items():
            lengths = list(stage.extents)
            for axis, size in zip(self.shape.axes, tiling.sizes, strict=True):
                if (counter := line_of(self.group.positions[stage][axis]).axis) is not None:
                    lengths[counter] = least(lengths[counter], size)
            most = greatest(most, sweep.scratch_size(lengths))
        return most

    def one_pass(self, firsts: Sequence[Expr], stops: Sequence[Expr], age: Expr) -> list[ir.Statement]:
        block: list[ir.Statement] = []
        for node in self.group.body:
            if isinstance(node, Statement) and node in self.group.positions:
                block += self._stage(node, firsts, stops, age)
            else:
                block.append(self.updates[node])
        return block

    def _stage(self, stage: Statement, firsts: Sequence[Expr], stops: Sequence[Expr], age: Expr) -> list[ir.Statement]:
        """Runs the points of a statement that lie inside the tile. On a ring, they may be on both sides of the seam."""
        windows, turns = {}, {}
        for axis, first, stop in zip(self.shape.axes, firsts, stops, strict=True):
            slant = self.group.slants[axis]
            lag = (age * slant.skew + slant.shifts[stage]) * slant.lean
            first, stop = first - lag, stop - lag
            if slant.period is not None:
                turns[turn := var(f"turn{axis}")] = const(-slant.has_ghosts)
                moved = (self.step * slant.skew + slant.shifts[stage]) % slant.period - turn * slant.period
                first, stop = greatest(first, 0) + moved, least(stop, slant.period) + moved
            windows[axis] = first, stop
        for axis in self.zones.axes:
            windows[axis] = self.zones.window(axis, stage, self.step, *windows.get(axis, self.group.bounds(axis)))
        block = self._sweep(stage, windows) if stage in self.sweeps else self._listed(stage, windows)
        for turn, first in turns.items():
            block = [ir.For(turn, first, const(2), block)]
        return block

    def _listed(self, stage: Statement, windows: dict[int, tuple[Expr, Expr]]) -> list[ir.Statement]:
        at = {axis: self.memory.lower(self.group.positions[stage][axis]) for axis in windows}
        is_inside = all_of((first <= at[axis]) & (at[axis] < stop) for axis, (first, stop) in windows.items())
        store = self.memory.assignment(stage.target, self.arithmetic.prepare(without_locals(stage)))
        return [ir.For(COUNTERS[0], ZERO, stage.extents[0], [ir.If(is_inside, [store])])]

    def _sweep(self, stage: Statement, windows: dict[int, tuple[Expr, Expr]]) -> list[ir.Statement]:
        lows, highs = [ZERO] * len(stage.extents), list(stage.extents)
        conditions = []
        for axis, (first, stop) in windows.items():
            start, step, counter = line_of(self.group.positions[stage][axis])
            if counter is None:
                conditions += [first <= start, start < stop]
                continue
            if step > 0:
                low, high = ceil_div(first - start, step), ceil_div(stop - start, step)
            else:
                low, high = (start - stop) // -step + 1, (start - first) // -step + 1
            lows[counter], highs[counter] = greatest(low, 0), least(high, highs[counter])
        call = self.library.call(self.sweeps[stage], self.shape)
        bounds = [*map(ir.Declare, FIRSTS, lows), *map(ir.Declare, STOPS, highs)]
        is_inside = all_of(FIRSTS[axis] < STOPS[axis] for axis in range(len(lows)))
        return [ir.If(all_of(conditions), [*bounds, *ir.when(is_inside, [call])])]
