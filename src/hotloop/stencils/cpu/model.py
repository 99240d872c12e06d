"""Chooses a schedule from the machine's caches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, prod

from hotloop.kernel.expr import Expr, variables
from hotloop.stencils.assumptions import Assumptions
from hotloop.stencils.boxes import axes_of, volume
from hotloop.stencils.costs import operations
from hotloop.stencils.cpu.schedule import MOST_COLUMNS, WHOLE, Schedule, Shape, Tiling
from hotloop.stencils.cpu.scratch import LINE
from hotloop.stencils.edges import edges_in
from hotloop.stencils.groups import Group
from hotloop.stencils.program import COUNTERS, Buffer, Rebind, Touch
from hotloop.targets.cpu.machine import Machine

_THIN = 12  # points along an axis, below which tiling it only adds overhead
_SHORT_ROW = 256  # bytes, below which a row is never cut
_LONG_ROW = 32 << 10  # bytes, in which the prefetcher's slow start on a row no longer shows
_LONG_STRIP = 96 << 10  # bytes of consecutive rows; fewer lose more to the prefetcher than they gain in cache
# Work is counted in operations times the bytes of an element. A core does about 2e11 a second.
_WORK_PER_THREAD = 2_000_000  # in a launch, to be worth waking
_WORK_PER_PASS = 200_000  # for each thread, to keep a pipeline of them busy
_WORK_PER_LAUNCH = 1_000_000  # for each thread, when launches follow each other closely
_WORK_PER_BATCH = 5e10  # for each thread, between checks for Ctrl-C
_SHALLOW = 6  # passes; a pipeline of shallower time tiles spends its time handing data from core to core
_CROSSED_ROWS = 64  # that a recurrence along rows advances together, each with lines of its own in the cache
_DEPTHS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40)


@dataclass(frozen=True)
class Demand:
    """What a group asks of the machine."""

    extents: list[int]
    bytes_per_point: int  # in the arrays that span the grid
    traffic: int  # bytes per point, read and written by one sweep through them
    widest: int  # element
    work: int  # of one pass

    @classmethod
    def of(cls, group: Group, assumptions: Assumptions) -> Demand:
        def fields(touches: Sequence[Touch]) -> set[tuple[Buffer, tuple[Expr, ...]]]:
            """Arrays that span the grid. Each component of an array with further axes counts as one."""
            return {
                (touch.buffer, tuple(i for i in touch.access.args if set(COUNTERS).isdisjoint(variables(i))))
                for touch in touches
                if len(axes_of(touch.access)) == group.rank or edges_in(touch.access)
            }

        written = fields([stage.write for stage in group.stages])
        used = written | fields([read for stage in group.stages for read in stage.reads])
        swapped = {buffer for node in group.body if isinstance(node, Rebind) for buffer in node.targets}
        idle = swapped - {buffer for buffer, _ in used}
        sizes = [buffer.type.size for buffer in (*(buffer for buffer, _ in used), *idle)] or [8]
        work = sum(
            volume(stage.extents, assumptions) * max(sizes) * (2 + len(stage.reads) + operations(*stage.values))
            for stage in group.stages
        )
        extents = [max(1, assumptions.estimate(stop - first)) for first, stop in map(group.bounds, range(group.rank))]
        traffic = sum(buffer.type.size for buffer, _ in (*used, *written))
        return cls(extents, sum(sizes), traffic, max(sizes), max(work, 1))

    @property
    def bytes(self) -> int:
        return prod(self.extents) * self.bytes_per_point


def traffic_share(group: Group, demand: Demand, axes: Sequence[int], columns: int, depth: int) -> float:
    """The part of a sweep's memory traffic that is left: once a time tile, and again where columns meet."""
    if depth == 1 or columns == 1:
        return 1 / depth
    return min(1, 1 / depth + group.slants[axes[1]].skew * (columns - 1) / demand.extents[axes[1]])


def choose(group: Group, assumptions: Assumptions, machine: Machine, threads: int) -> Schedule:
    demand = Demand.of(group, assumptions)
    tiler = _Tiler(group, demand, machine, threads)
    is_streaming = group.loop is None and demand.bytes > machine.l3
    shape = Shape(
        tiler.axes,
        rows=1 if is_streaming else 2,
        streams=machine.l1_ways * (1 if _crowds_cache_sets(group, demand, assumptions, machine) else 2),
        joins_rows=True,
        prefetches=is_streaming,
        bypasses_cache=is_streaming and len(group.stages) == 1,
    )
    single = tiler.single()
    solo_passes = 2 * _WORK_PER_THREAD // demand.work
    if group.loop is not None and group.is_independent:
        batch = max(8, int(_WORK_PER_BATCH * threads / demand.work))
        return Schedule(shape, single, tiler.independent(batch), solo_passes, batch)
    if group.loop is not None and (slabs := tiler.step_by_step()):
        return Schedule(shape, slabs, slabs)
    deep = single if group.loop is None else tiler.deep()
    batch = max(deep.depth * ceil(deep.workers / deep.columns), int(_WORK_PER_BATCH * deep.workers / demand.work))
    return Schedule(shape, single, deep, solo_passes, batch)


def _crowds_cache_sets(group: Group, demand: Demand, assumptions: Assumptions, machine: Machine) -> bool:
    """Whether many streams may fall in one set: those of large arrays do, and so do planes a whole way apart."""
    way = machine.l1 // machine.l1_ways
    buffer = max((stage.buffer for stage in group.stages), key=lambda buffer: len(buffer.shape))
    plane = buffer.type.size * prod(assumptions.sample(buffer.shape[axis]) for axis in buffer.order[1:])
    return min(plane % way, -plane % way) < 2 * LINE or demand.bytes_per_point > demand.widest * machine.l1_ways // 2


def _runs_along_rows(group: Group) -> bool:
    """Whether the loop moves along the fastest axis of an array, so that each point is in another row."""
    counter = group.loop and group.loop.counter
    touches = [touch for stage in group.stages for touch in (stage.write, *stage.reads) if axes_of(touch.access)]
    return any(counter in variables(touch.access.args[touch.buffer.order[-1]]) for touch in touches)


def _even(extent: int, most: int) -> int:
    """A size that cuts an extent into equal parts."""
    return WHOLE if extent <= most else ceil(extent / ceil(extent / most)) + 1


class _Tiler:
    """A tile should fit the second-level cache, and a column's whole wavefront its share of the last."""

    def __init__(self, group: Group, demand: Demand, machine: Machine, threads: int) -> None:
        self.group, self.demand, self.machine, self.threads = group, demand, machine, threads
        extents, fastest = demand.extents, group.rank - 1
        axes = [axis for axis in group.slants if extents[axis] >= _THIN]
        row_bytes = extents[fastest] * demand.widest
        if axes[1:] and axes[-1] == fastest and row_bytes <= (_LONG_ROW // 2 if axes[2:] else _SHORT_ROW):
            axes.pop()
        self.axes = tuple(axes) or (min(group.slants),)
        self.longest_row = _LONG_ROW // demand.widest
        self.inner = [_even(extents[axis], self.longest_row // 4 if axis == fastest else 16) for axis in axes[2:]]
        # The bytes under one point of the first two tiled axes: in the whole grid, and in one tile.
        self.pencil = self.cell = demand.bytes // prod(extents[axis] for axis in self.axes[:2])
        for axis, size in zip(axes[2:], self.inner, strict=True):
            self.cell = max(1, self.cell * min(size, extents[axis]) // extents[axis])
        self.length = extents[self.axes[0]]
        self.across = extents[self.axes[1]] if self.axes[1:] else 1
        self.is_across_rows = self.axes[1:2] == (fastest,)
        slant = group.slants[self.axes[0]]
        self.skew = slant.skew
        self.halo = 2 * max(slant.skew, 1) + max(slant.shifts.values())
        self.cache_share = max(machine.l2, machine.l3 // (2 * min(threads, machine.l3_cores)))

    def single(self) -> Tiling:
        group, l2 = self.group, self.machine.l2
        workers = max(1, min(self.threads, self.demand.work // _WORK_PER_THREAD))
        part = 2 * ceil(self.length / (8 * workers))  # leaves several for each worker
        if len(self.axes) == 1:
            return Tiling((max(1, min(l2 // 4 // self.cell, part if workers > 1 else WHOLE)),), workers=workers)
        most = 2 * self.longest_row if self.is_across_rows else max(8, l2 * 3 // 4 // (self.cell * (self.halo + 1)))
        strip = _even(self.across, most)
        if group.is_pointwise and len(group.stages) == 1:
            return Tiling((part if workers > 1 else WHOLE, strip, *self.inner), workers=workers)
        columns = 1 if group.is_pointwise else max(1, min(MOST_COLUMNS, workers, self.across // 8))
        slab = l2 // 2 // (self.cell * min(strip, ceil(self.across / columns))) - self.halo
        return Tiling((min(max(2, slab), part), strip, *self.inner), columns, workers=workers)

    def _is_crowded(self, depth: int, side_by_side: int) -> bool:
        """Time tiles that run at once must fit along the first axis, one behind another."""
        return (
            side_by_side > 1
            and depth * self.skew * side_by_side * self.group.slants[self.axes[0]].lean > 0.8 * self.length
        )

    def step_by_step(self) -> Tiling | None:
        """For a grid in cache that is too short for a pipeline: one slab a thread, and a launch for each pass."""
        workers = min(self.threads, self.demand.work // _WORK_PER_LAUNCH)
        is_cached = self.demand.bytes <= self.cache_share * min(workers, self.machine.l3_cores)
        if not (self.group.is_pointwise and is_cached and self._is_crowded(_SHALLOW, workers)):
            return None
        return Tiling((ceil(self.length / workers), *[WHOLE] * len(self.axes[1:])), workers=workers)

    def independent(self, depth: int) -> Tiling:
        """Each tile takes all the passes of a launch, and waits for no other."""
        points = _CROSSED_ROWS if _runs_along_rows(self.group) else max(2, self.machine.l1 * 3 // 4 // self.cell)
        if len(self.axes) > 1:
            sizes = [max(1, points // self.across), _even(self.across, max(points, 4 * _CROSSED_ROWS)), *self.inner]
        else:
            parts = ceil(self.length / (points * self.threads)) * self.threads
            whole = LINE // self.demand.widest if self.group.rank == 1 else 1
            sizes = [ceil(self.length / (parts * whole)) * whole]
        return Tiling(tuple(sizes), depth=depth, workers=self.threads)

    def deep(self) -> Tiling:
        workers = max(1, min(self.threads, self.demand.work // _WORK_PER_PASS))
        if workers == 1 and self.demand.bytes <= self.machine.l2:
            return Tiling((WHOLE,) * len(self.axes), depth=1 << 20)
        if len(self.axes) == 1:
            size = max(2, self.machine.l1 * 3 // 4 // self.cell)
            trail = min(self.cache_share // self.cell, self.length // (2 * workers), max(64, size // 8))
            return Tiling((size,), depth=max(1, trail // max(self.skew, 1)), workers=workers)

        l2, lean = self.machine.l2, self.group.slants[self.axes[1]].skew
        slab = min(4, 2 * ceil(max(self.skew, 1) / 2))
        if self.is_across_rows:
            fitting = l2 // 2 // (self.cell * min(self.across, self.longest_row))
            most = 8 if self.across * self.cell < self.machine.l1 // 16 else 4  # short rows need more to pay for a call
            slab = max(slab, min(fitting, most, self.length // (8 * workers)) // 2 * 2)

        def columns_for(depth: int) -> int:
            planes = depth * self.skew + slab + self.halo
            width = self.cache_share // (self.pencil * planes)
            width = min(width // 2, self.longest_row) if self.is_across_rows else width - depth * lean // 4
            columns = ceil(self.across / max(width, 4))
            return min(MOST_COLUMNS, columns if columns < workers else ceil(columns / workers) * workers)

        def cost(depth: int) -> float:
            columns = columns_for(depth)
            is_crowded = self._is_crowded(depth, ceil(workers / columns))
            return traffic_share(self.group, self.demand, self.axes, columns, depth) + is_crowded

        deepest = max(8, 4 * _WORK_PER_BATCH * workers / self.demand.work)  # Ctrl-C waits for a whole time tile
        depth = min((depth for depth in _DEPTHS if depth <= deepest), key=cost)
        columns = columns_for(depth)
        run = _LONG_STRIP * self.demand.bytes_per_point // (self.demand.widest * self.cell)
        strip = max(8, run, l2 * 2 // 3 // (self.cell * (slab + 2 * self.skew)) - 2 * lean)
        strip = WHOLE if self.is_across_rows else _even(ceil((self.across + depth * lean) / columns), strip)
        return Tiling((slab, strip, *self.inner), columns, depth, workers)
