"""Estimates how long a launch takes, from what it counts and from the architecture's rates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, prod

from hotloop.kernel.expr import Expr, terms
from hotloop.stencils.assumptions import Assumptions
from hotloop.stencils.boxes import axes_of, lines_of, volume
from hotloop.stencils.gpu import sweeps
from hotloop.stencils.gpu.resources import Turn, port_bytes, work_of
from hotloop.stencils.gpu.schedule import Part, Tile
from hotloop.stencils.program import Statement, without_locals
from hotloop.targets.gpu.architecture import Architecture

LAUNCH = 8e-6  # seconds, from Python
_MEMORY_LATENCY, _CACHE_LATENCY, _STEP_LATENCY, _BARRIER = 700, 280, 8, 60  # cycles
_PORT, _UNIT_BANDWIDTH = 128, 48  # bytes a cycle for one unit: to its shared memory or first cache, and to the last
_CACHE_SPEEDUP = 1.8  # of the last-level cache over memory
_HALO_MISSES = 0.5  # the share of a halo that a neighbouring block has not just brought into the cache
_IDLE_WARPS = 1.5  # of a unit's warps, so many only fill the others' stalls
_OVERLAP = 3  # limits add up as this norm: neither wholly, nor does the largest hide the others


@dataclass(frozen=True)
class Estimate:
    """Of one launch."""

    part: Part
    seconds: float
    limit: str  # what takes the most time
    traffic: float  # bytes to and from memory
    points: int  # that it stores
    useful: float = 1  # the share of its work that is not repeated in other blocks
    twins: int = 0  # bytes


def _estimate(part: Part, limits: dict[str, float], traffic: float, points: int) -> Estimate:
    seconds = sum(limit**_OVERLAP for limit in limits.values()) ** (1 / _OVERLAP)
    limit = max(limits, key=limits.__getitem__) if seconds > LAUNCH else "launches"
    return Estimate(part, seconds + LAUNCH, limit, traffic, points)


def _memory_limit(arch: Architecture, traffic: float, through_cache: float, footprint: float) -> dict[str, float]:
    from_cache = through_cache / (arch.bandwidth * _CACHE_SPEEDUP)
    from_memory = traffic / arch.bandwidth * (footprint > arch.cache / 2)
    return {"memory": from_memory} if from_memory > from_cache else {"the cache": from_cache}


def _unit_limits(arch: Architecture, threads: float, doubles: int, instructions: float, port: int) -> dict[str, float]:
    """For so many threads on each unit."""
    cycles = max(doubles / arch.double_lanes, instructions / (4 * arch.warp), (instructions - doubles) / 2 / arch.lanes)
    return {"arithmetic": threads * cycles / arch.clock, "shared memory and L1": threads * port / _PORT / arch.clock}


def of_sweep(statement: Statement, arch: Architecture, assumptions: Assumptions) -> Estimate:
    work, points = work_of(without_locals(statement)), max(volume(statement.extents, assumptions), 0)
    size = work.doubles + work.others + len(work.reads)
    rows = 1 if points < 4 * arch.units * arch.threads else 4 if size < 100 else 2 if size < 400 else 1
    rank, written = len(statement.extents), statement.buffer.type.size
    block = ([1] * rank + [sweeps.THREADS // sweeps.WIDTH, sweeps.WIDTH])[2:]
    block[:1] = [n * rows for n in block[:1]]
    traffic = through_cache = float(written)
    for buffer in dict.fromkeys(read.attr for read in work.reads if len(axes_of(read)) == rank):
        spread = _spread([read for read in work.reads if read.attr is buffer], rank)
        traffic += buffer.type.size
        through_cache += buffer.type.size * prod(1 + reach / n for reach, n in zip(spread, block, strict=True))
    loads = len({(read.attr, *read.args[1:]) for read in work.reads})  # the rest are shared by a thread's rows
    loads += ceil((len(work.reads) - loads) / rows)
    limits = _unit_limits(arch, points / arch.units, work.doubles, size + 60 / rows, (loads + 1) * port_bytes(written))
    limits |= _memory_limit(arch, traffic * points, through_cache * points, traffic * points)
    return _estimate(Part(rows=rows), limits, traffic * points, points)


def _spread(reads: Sequence[Expr], rank: int) -> list[int]:
    """How far apart the reads of one array lie, along each counter."""
    starts: list[list[int]] = [[] for _ in range(rank)]
    for start, _, axis in (line for read in reads for line in lines_of(read)):
        if axis is not None:
            starts[axis].append(terms(start)[1])
    return [min(max(found) - min(found), 32) if found else 0 for found in starts]


def of_stream(turn: Turn, tile: Tile, stages: int, arch: Architecture) -> Estimate:
    """With the best number of chunks: one, or as many as fill the device some whole number of times."""
    kept = turn.kept(tile)
    counts = [ceil(extent / n) for extent, n in zip(turn.extents[-len(kept) :], kept, strict=True)]
    planes, tiles = (counts[0], 1) if len(turn.extents) == 1 else (turn.extents[0], prod(counts))
    options = {min(max(waves * arch.units * tile.resident // tiles, 1), planes) for waves in (0, 1, 2, 3, 4, 6)}
    estimates = [_of_chunks(turn, Part(stages, tile, n), tile, planes, tiles, arch) for n in sorted(options)]
    return min(estimates, key=lambda estimate: estimate.seconds)


def _of_chunks(turn: Turn, part: Part, tile: Tile, planes: int, tiles: int, arch: Architecture) -> Estimate:
    points, (before, after), length = prod(turn.extents), turn.pipeline.turns, ceil(planes / part.chunks)
    blocks, turns, warps = tiles * ceil(planes / length), length + after - before, ceil(tile.block / arch.warp)
    per_unit = ceil(blocks / arch.units)
    together = min(tile.resident, per_unit)
    # With few warps, or with one block that gathers at its barriers, a unit is often idle.
    slack = 1 + _IDLE_WARPS / (warps * together) + 0.08 * tile.barriers * (together == 1 and bool(turn.placement.rings))
    threads = warps * arch.warp * per_unit * turns * slack
    limits = _unit_limits(arch, threads, turn.doubles, turn.instructions(tile.unroll), turn.port)

    loaded = sum(load.buffer.type.size for load in turn.loads) * prod(tile.widths)
    waits = _MEMORY_LATENCY + loaded / _UNIT_BANDWIDTH, _STEP_LATENCY * turn.chain + _CACHE_LATENCY * turn.direct_passes
    limits["latency"] = ceil(per_unit / together) * turns * (max(waits) + _BARRIER * tile.barriers) / arch.clock

    repeats = blocks * turns * prod(tile.widths) / points
    in_flight = min(blocks, arch.units * tile.resident) * prod(tile.widths) * (1 + after - before)
    traffic, through_cache, footprint = _bytes_a_point(turn, tile, length, repeats, arch.cache / in_flight)
    limits |= _memory_limit(arch, traffic * points, through_cache * points, footprint * points)
    twins = sum(array.type.size for array in turn.pipeline.twinned) * points
    return replace(_estimate(part, limits, traffic * points, points), useful=1 / repeats, twins=twins)


def _bytes_a_point(turn: Turn, tile: Tile, length: int, repeats: float, room: float) -> tuple[float, float, float]:
    """To and from memory, through the cache, and in all the arrays. The cache has `room` for each point in flight."""
    traffic = footprint = float(sum(buffer.type.size for buffer in turn.stores))
    through_cache = traffic * tile.points[-1]  # a store that leaves gaps in a sector costs as much as a whole one
    sizes = [length, *turn.kept(tile)]
    for load in turn.loads:
        size = load.buffer.type.size
        widened = prod(1 + (high - low) / n for low, high, n in zip(load.low, load.high, sizes, strict=True))
        traffic += size * (1 + _HALO_MISSES * (widened - 1))
        through_cache += size * widened
        footprint += size * (load.buffer not in turn.stores)
    direct = sum(buffer.type.size for buffer in turn.direct_planes)
    rereads = sum(buffer.type.size * count for buffer, count in turn.direct_planes.items())
    traffic += (direct if 2 * (traffic + direct) < room else rereads) * (1 + _HALO_MISSES * (repeats - 1))
    return traffic, through_cache + rereads * repeats, footprint + direct
