"""Chooses a schedule from the machine's caches."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, prod

from hotloop.stencils.assumptions import Assumptions
from hotloop.stencils.boxes import axes_of, volume
from hotloop.stencils.costs import operations
from hotloop.stencils.cpu.schedule import MOST_COLUMNS, WHOLE, Schedule, Shape, Tiling
from hotloop.stencils.groups import Group
from hotloop.stencils.program import Rebind
from hotloop.targets.cpu.machine import Machine

_THIN = 12  # points along an axis, below which tiling it only adds overhead
_LONG_ROW = 32 << 10  # bytes of one array, in which the prefetcher's start on a row no longer shows
_WORK_PER_THREAD = 400_000  # in operations on bytes: about what waking a thread costs
_WORK_PER_BATCH = 5e10  # for each thread: about a third of a second
_DEPTHS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)


@dataclass(frozen=True)
class Demand:
    """What a group asks of the machine."""

    extents: list[int]
    bytes_per_point: int  # in the arrays that span the grid
    widest: int  # element
    work: int  # of one pass

    @classmethod
    def of(cls, group: Group, assumptions: Assumptions) -> Demand:
        bounds = map(group.bounds, range(group.rank))
        extents = [max(1, _estimate(stop - first, assumptions)) for first, stop in bounds]
        touches = [touch for stage in group.stages for touch in (stage.write, *stage.reads)]
        arrays = {touch.buffer for touch in touches if len(axes_of(touch.access)) == group.rank}
        planes = {
            (touch.buffer, *(i for i in touch.access.args if i.op == "const"))
            for touch in touches
            if touch.buffer in arrays and len(axes_of(touch.access)) == group.rank
        }
        spare = {
            b for node in group.body if isinstance(node, Rebind) for b in node.targets if len(b.shape) >= group.rank
        } - arrays
        sizes = [plane[0].type.size for plane in planes] + [buffer.type.size for buffer in spare] or [8]
        work = sum(
            volume(stage.extents, assumptions)
            * max(sizes)
            * (2 + len(stage.reads) + operations(stage.value, *(local.value for local in stage.locals)))
            for stage in group.stages
        )
        return cls(extents, sum(sizes), max(sizes), max(work, 1))

    @property
    def bytes(self) -> int:
        return prod(self.extents) * self.bytes_per_point


def _estimate(extent: object, assumptions: Assumptions) -> int:
    """An extent, with the counters of outer loops taken as 0."""
    from hotloop.kernel.expr import ZERO, substitute, variables

    unknown = {symbol: ZERO for symbol in variables(extent) if symbol not in assumptions.samples}  # type: ignore
    return assumptions.sample(substitute(extent, unknown))  # type: ignore


def last_level_share(machine: Machine, threads: int) -> int:
    """The bytes of the outer caches that one thread can count on, when others in the machine want them too."""
    return max(machine.l2, min(machine.l3 // (2 * min(threads, machine.l3_cores)), 12 * machine.l2))


def choose(group: Group, assumptions: Assumptions, machine: Machine, threads: int) -> Schedule:
    demand = Demand.of(group, assumptions)
    axes = _axes(group, demand)
    is_large = demand.bytes > machine.l2 * threads
    shape = Shape(
        axes,
        rows=2,
        streams=machine.l1_ways if is_large else 0,
        joins_rows=True,
        bypasses_cache=group.loop is None and len(group.stages) == 1 and demand.bytes > machine.l3,
    )
    single = _single(group, demand, axes, machine, threads)
    deep = single if group.loop is None else _deep(group, demand, axes, machine, threads)
    batch = max(deep.depth * ceil(deep.workers / deep.columns), int(_WORK_PER_BATCH * deep.workers / demand.work))
    return Schedule(shape, single, deep, 2 * _WORK_PER_THREAD // demand.work, batch)


def _axes(group: Group, demand: Demand) -> tuple[int, ...]:
    inner = group.rank - 1
    axes = [axis for axis in group.slants if demand.extents[axis] >= _THIN]
    if (len(axes) > 2 and axes[-1] == inner and demand.extents[inner] * demand.widest <= _LONG_ROW // 2) or (
        len(axes) > 1 and axes[-1] == inner and demand.extents[inner] * demand.widest < 256
    ):
        axes.pop()
    return tuple(axes) or (min(group.slants),)


def _untiled_bytes(demand: Demand, axes: tuple[int, ...]) -> int:
    return demand.bytes // prod(demand.extents[axis] for axis in axes)


def _inner_sizes(group: Group, demand: Demand, axes: tuple[int, ...]) -> list[int]:
    """For the third and later tiled axes."""
    return [_even(demand.extents[a], _LONG_ROW // 4 // demand.widest if a == group.rank - 1 else 16) for a in axes[2:]]


def _even(extent: int, most: int) -> int:
    """A size that divides an extent into equal parts, with a little room for skew."""
    return WHOLE if extent <= most else ceil(extent / ceil(extent / most)) + 1


def _single(group: Group, demand: Demand, axes: tuple[int, ...], machine: Machine, threads: int) -> Tiling:
    workers = max(1, min(threads, demand.work // _WORK_PER_THREAD))
    inner = _inner_sizes(group, demand, axes)
    cell = _untiled_bytes(demand, axes) * prod(
        min(size, demand.extents[a]) for size, a in zip(inner, axes[2:], strict=True)
    )
    length = demand.extents[axes[0]]
    if len(axes) == 1:
        return Tiling((max(1, min(machine.l2 // 4 // cell, ceil(length / (4 * workers)))),), workers=workers)
    across = demand.extents[axes[1]]
    planes = 1 + max(_reach(group, axes[0]), 2)
    strip = _even(
        across,
        max(8, machine.l2 // 2 // (cell * planes)) if axes[1] != group.rank - 1 else 2 * _LONG_ROW // demand.widest,
    )
    if group.is_pointwise and len(group.stages) == 1:
        return Tiling((2 * ceil(length / (8 * workers)) if workers > 1 else WHOLE, strip, *inner), workers=workers)
    columns = 1 if group.is_pointwise else min(MOST_COLUMNS, workers, max(1, across // 8))
    slab = max(2, machine.l2 // 2 // (cell * min(strip, ceil(across / columns))) - planes)
    return Tiling((min(slab, 2 * ceil(length / (8 * workers))), strip, *inner), columns, workers=workers)


def _reach(group: Group, axis: int) -> int:
    return 2 * max(group.slants[axis].skew, 1) + max(group.slants[axis].shifts.values())


def _deep(group: Group, demand: Demand, axes: tuple[int, ...], machine: Machine, threads: int) -> Tiling:
    workers = max(1, min(threads, demand.work // (_WORK_PER_THREAD // 2)))
    if workers == 1 and demand.bytes <= machine.l2:
        return Tiling((WHOLE,) * len(axes), depth=1 << 20)
    inner = _inner_sizes(group, demand, axes)
    cell = _untiled_bytes(demand, axes) * prod(
        min(size, demand.extents[a]) for size, a in zip(inner, axes[2:], strict=True)
    )
    skew = group.slants[axes[0]].skew
    length = demand.extents[axes[0]]
    if len(axes) == 1:
        size = max(2, machine.l1 * 3 // 4 // cell)
        depth = min(last_level_share(machine, threads) // cell, length // (2 * workers), max(64, size // 8)) // max(
            skew, 1
        )
        return Tiling((size,), depth=max(1, depth), workers=workers)

    across, lean = demand.extents[axes[1]], group.slants[axes[1]].skew
    is_row = axes[1] == group.rank - 1
    widest = _LONG_ROW // demand.widest if is_row else across
    slab = 2 * ceil(max(skew, 1) / 2)
    if is_row:
        slab = max(slab, min(machine.l2 // 2 // (cell * min(across, widest)), 16, length // (8 * workers)) // 2 * 2)
    budget = last_level_share(machine, threads) // (2 if is_row else 1)
    whole_cell = _untiled_bytes(demand, axes[:2])

    def columns_for(depth: int) -> int:
        width = min(
            widest,
            budget // ((cell if is_row else whole_cell) * (depth * skew + slab + _reach(group, axes[0])))
            - depth * lean,
        )
        columns = ceil(across / max(width, 4))
        return min(MOST_COLUMNS, columns if columns < workers else ceil(columns / workers) * workers)

    def traffic(depth: int) -> float:
        columns = columns_for(depth)
        # Time tiles that run side by side must fit along the first axis, one behind another.
        is_crowded = depth * skew * ceil(workers / columns) > length / 2 and columns < workers
        return 1 / depth + lean * (columns - 1) / across + is_crowded

    depth = min(_DEPTHS, key=traffic)
    strip = (
        widest + depth * lean
        if is_row
        else max(8, 4 * lean, machine.l2 * 2 // 3 // (cell * (slab + 2 * skew)) - 2 * lean)
    )
    width = ceil((across + depth * lean) / columns_for(depth))
    return Tiling((slab, _even(width, strip), *inner), columns_for(depth), depth, workers)
