"""Estimates what a kernel takes of a GPU, and how long it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, prod

from hotloop.kernel.expr import Expr, terms, variables, walk
from hotloop.kernel.types import F64
from hotloop.stencils.assumptions import Assumptions
from hotloop.stencils.boxes import axes_of, lines_of, volume
from hotloop.stencils.costs import live_values
from hotloop.stencils.gpu import sweeps
from hotloop.stencils.gpu.pipeline import Pipeline, Version
from hotloop.stencils.gpu.placement import Placement
from hotloop.stencils.gpu.schedule import Part, Tile
from hotloop.stencils.gpu.updates import AXES
from hotloop.stencils.program import COUNTERS, Buffer, Statement, accesses
from hotloop.targets.gpu.architecture import Architecture

LAUNCH = 8e-6  # seconds, from Python
_MEMORY_LATENCY, _CACHE_LATENCY = 700, 280  # cycles
_STEP_LATENCY = 8  # cycles between one instruction and the next that needs it
_CACHE_SPEEDUP = 1.8  # of the last-level cache over memory
_PORT = 128  # bytes a cycle between a unit's threads and its shared memory or first-level cache
_HALO_MISSES = 0.5  # the share of a halo that a neighbouring block has not just brought into the cache
_INSTRUCTIONS = {"div": 12, "rem": 30, "call": 20, "cast": 4, "bitcast": 0, "neg": 0}
_OVERLAP = 3  # limits add up as this norm: neither wholly, nor does the largest hide the others


@dataclass(frozen=True)
class Estimate:
    """Of one launch."""

    part: Part
    seconds: float
    limit: str  # what takes the most time
    traffic: float  # bytes to and from memory
    points: int  # that it stores
    registers: int = 0
    shared: int = 0  # bytes a block
    useful: float = 1  # the share of its work that is not repeated in other blocks
    twins: int = 0  # bytes


@dataclass(frozen=True)
class _Work:
    """Instructions at one point."""

    doubles: int
    others: int
    chain: int  # the most that wait for each other
    live: int  # values at once
    reads: tuple[Expr, ...]  # straight from memory


@lru_cache(maxsize=256)
def _work(value: Expr) -> _Work:
    moving = {*AXES, *COUNTERS}
    chain: dict[Expr, int] = {}  # of what differs from point to point
    counts = [0, 0]
    for node in walk(value, into=lambda node: node.op != "read"):
        if node.op == "tap" or node in moving or (node.op == "read" and moving & {*variables(node)}):
            chain[node] = 0
        elif node.op != "read" and any(arg in chain for arg in node.args):
            cost = _INSTRUCTIONS.get(node.op, 1)
            chain[node] = cost + max(chain.get(arg, 0) for arg in node.args)
            is_double = F64 in (node.type, node.args[0].type) and node.op != "select"
            counts[not is_double] += cost if is_double else cost * _words(node.type.size)
    reads = tuple(read for read in accesses(value) if read.args)
    return _Work(counts[0], counts[1], chain.get(value, 0), live_values(value), reads)


def _words(size: int) -> int:
    return max(size // 4, 1)


def _blend(limits: dict[str, float]) -> tuple[float, str]:
    return sum(limit**_OVERLAP for limit in limits.values()) ** (1 / _OVERLAP), max(limits, key=limits.__getitem__)


def _memory_limits(arch: Architecture, traffic: float, through_cache: float, footprint: float) -> dict[str, float]:
    from_cache = through_cache / (arch.bandwidth * _CACHE_SPEEDUP)
    from_memory = traffic / arch.bandwidth * (footprint > arch.cache / 2)
    return {"memory": from_memory} if from_memory > from_cache else {"cache": from_cache}


def _unit_limits(
    arch: Architecture, threads: float, doubles: float, instructions: float, port: float
) -> dict[str, float]:
    """For so many threads on each unit. `port` counts bytes."""
    return {
        "arithmetic": threads * max(doubles / arch.double_lanes, instructions / min(arch.lanes * 2, 128)) / arch.clock,
        "shared memory": threads * port / _PORT / arch.clock,
    }


def of_sweep(statement: Statement, arch: Architecture, assumptions: Assumptions) -> Estimate:
    work, points = _work(sweeps.without_locals(statement)), max(volume(statement.extents, assumptions), 0)
    size = work.doubles + work.others + len(work.reads)
    rows = 1 if points < 4 * arch.units * arch.threads else 4 if size < 100 else 2 if size < 400 else 1
    rank, written = len(statement.extents), statement.buffer.type.size
    block = [1] * rank
    block[-2:] = [sweeps.THREADS // sweeps.WIDTH, sweeps.WIDTH][-rank:]
    block[:1] = [n * rows for n in block[:1]]
    traffic = through_cache = float(written)
    for buffer in dict.fromkeys(read.attr for read in work.reads if len(axes_of(read)) == rank):
        spread = _spread([read for read in work.reads if read.attr is buffer], rank)
        traffic += buffer.type.size
        through_cache += buffer.type.size * prod(1 + reach / n for reach, n in zip(spread, block, strict=True))
    loads = len({(read.attr, *read.args[1:]) for read in work.reads})  # the rest are shared by a thread's rows
    loads += ceil((len(work.reads) - loads) / rows)
    port = (loads + 1) * (written + 4)  # a row that is not aligned takes one more access
    limits = _unit_limits(arch, points / arch.units, work.doubles, size + 60 / rows, port)
    limits |= _memory_limits(arch, traffic * points, through_cache * points, traffic * points)
    seconds, limit = _blend(limits)
    return Estimate(
        Part(rows=rows), seconds + LAUNCH, limit if seconds > LAUNCH else "launches", traffic * points, points
    )


def _spread(reads: Sequence[Expr], rank: int) -> list[int]:
    """How far apart the reads of one array lie, along each counter."""
    starts: list[list[int]] = [[] for _ in range(rank)]
    for start, _, axis in (line for read in reads for line in lines_of(read)):
        if axis is not None:
            starts[axis].append(terms(start)[1])
    return [min(max(found) - min(found), 32) if found else 0 for found in starts]


class StreamCosts:
    """What one thread of a pipeline does in one turn, whatever the size of its block."""

    def __init__(self, pipeline: Pipeline, placement: Placement, arch: Architecture, assumptions: Assumptions) -> None:
        self.pipeline, self.placement, self.arch = pipeline, placement, arch
        self.extents = [max(assumptions.estimate(stop - first), 1) for first, stop in pipeline.domain]
        points, rank = prod(placement.points), pipeline.form.rank
        computed = {version: _work(version.update.value) for version in pipeline.versions if version.update}
        whole = {version: work for version, work in computed.items() if not (version.update and version.update.is_thin)}
        is_margin = {
            array: any(all(assumptions.estimate(side.length) * 2 > n for side, n in zip(box, self.extents, strict=True)) for box in boxes)
            for array, boxes in pipeline.unread.items()
        }  # fmt: skip
        self.loads = [load for array, load in pipeline.loads.items() if not is_margin.get(array)]
        self.stored = sum(
            s.version.buffer.type.size for s in pipeline.stores if s.is_to_twin or {*s.writers} & whole.keys()
        )
        self.twins = sum(array.type.size for array in pipeline.twinned)
        # Each pass reads its arrays that span the grid from the cache, if the planes between have not pushed them out.
        direct = {(v.moment.step, r.attr) for v, work in whole.items() for r in work.reads if len(r.args) == rank}
        self.direct: Counter[Buffer] = Counter(buffer for _, buffer in direct)

        carried = sum(_words(v.buffer.type.size) * (age + (v.update is None)) for v, age in placement.oldest.items())
        reads = sum(len(work.reads) for work in whole.values())
        accessed = (len(pipeline.loads) + len(pipeline.stores) + reads) * points
        self.doubles = points * sum(work.doubles for work in whole.values())
        shared = [
            (ring.loads + len(ring.points), version.buffer.type.size) for version, ring in placement.rings.items()
        ]
        self.instructions = self.doubles + 20 + sum(count for count, _ in shared) + 3 * accessed + 3 * len(computed)
        self.instructions += points * (carried + sum(work.others + 3 for work in whole.values()) + len(computed))
        # A thread's neighbouring points in a row make each of a warp's accesses to memory that much wider.
        widest = max(version.buffer.type.size for version in pipeline.versions)
        self.port = sum(count * max(size, 4) for count, size in shared) + accessed * (widest * placement.points[-1] + 4)
        self.latency = _STEP_LATENCY * self._longest_chain(computed) + _CACHE_LATENCY * len({s for s, _ in direct})

        working = max(_words(v.buffer.type.size) * (points + min(work.live, 12)) for v, work in computed.items())
        arrays = (
            len(pipeline.loads) + len(pipeline.stores) + len({read.attr for w in computed.values() for read in w.reads})
        )
        scalars = sum(_words(variable.type.size) for _, _, variable in pipeline.scalars)
        boxes = len({version.box for version in computed})
        self.registers = 20 + points * carried + working + 2 * arrays + scalars + (points * (boxes + 2)) // 2

    def _longest_chain(self, computed: dict[Version, _Work]) -> int:
        """Of instructions within one turn."""
        ends: dict[Version, int] = {}
        for version, work in computed.items():
            before = [ends[source] for source, offset in version.uses() if version.age_of(source, offset) == 0]
            ends[version] = max(before, default=0) + work.chain + 2
        return max(ends.values())

    def kept(self, tile: Tile) -> list[int]:
        return [width - low - high for width, (low, high) in zip(tile.widths, self.pipeline.halo, strict=True)]

    def estimate(self, tile: Tile, stages: int, caution: float) -> Estimate | str:
        """With as many blocks on a unit as fit, and the best number of chunks; or else why it cannot run.

        `caution` scales the registers.
        """
        arch, kept, registers = self.arch, self.kept(tile), ceil(self.registers * caution)
        if min(kept) < 1:
            return "its halo would fill the block"
        shared = self.placement.shared_bytes(tile)
        if shared > arch.shared_per_block:
            return f"it would need {shared / 1024:.0f} KiB of shared memory a block"
        if not (resident := arch.resident(tile.block, registers, shared)):
            return f"it would need about {registers} registers for each of {tile.block} threads"

        counts = [ceil(extent / n) for extent, n in zip(self.extents[-len(kept) :], kept, strict=True)]
        planes, tiles = (counts[0], 1) if len(self.extents) == 1 else (self.extents[0], prod(counts))
        room = arch.units * resident
        options = {min(max(waves * room // tiles, 1), planes) for waves in (0, 1, 2, 3, 4, 6)}
        best = min((self._timed(tile, resident, planes, tiles, n) for n in sorted(options)), key=lambda e: e.seconds)
        part = Part(stages, replace(tile, resident=resident), best.part.chunks)
        return replace(best, part=part, registers=registers, shared=shared)

    def _timed(self, tile: Tile, resident: int, planes: int, tiles: int, chunks: int) -> Estimate:
        arch, points, (before, after) = self.arch, prod(self.extents), self.pipeline.turns
        length = ceil(planes / chunks)
        blocks, turns = tiles * ceil(planes / length), length + after - before
        per_unit = ceil(blocks / arch.units)
        threads = ceil(tile.block / arch.warp) * arch.warp * per_unit
        limits = _unit_limits(arch, threads * turns, self.doubles, self.instructions, self.port)
        # Within a turn, a block waits for its own chain of instructions and for its loads, and others fill the time.
        wait = max(self.latency, _MEMORY_LATENCY) + 60 * tile.barriers
        limits["latency"] = ceil(per_unit / resident) * turns * wait / arch.clock
        if resident == 1 and self.placement.rings:  # nothing runs while the block gathers at a barrier
            limits = {name: limit * (1 + 0.08 * tile.barriers) for name, limit in limits.items()}

        repeats = blocks * turns * prod(tile.widths) / points
        sizes = [length, *self.kept(tile)]
        traffic = through_cache = footprint = self.stored * points * 1.0
        for load in self.loads:
            widened = prod(1 + (high - low) / n for low, high, n in zip(load.low, load.high, sizes, strict=True))
            size = load.buffer.type.size * points
            traffic, through_cache = traffic + size * (1 + _HALO_MISSES * (widened - 1)), through_cache + size * widened
            footprint += size * (load.buffer not in {store.version.buffer for store in self.pipeline.stores})
        window = min(blocks, arch.units * resident) * prod(tile.widths) * (after - before) * traffic / points
        for buffer, passes in self.direct.items():
            size = buffer.type.size * points
            window += min(blocks, arch.units * resident) * prod(tile.widths) * (after - before) * buffer.type.size
            traffic += size * (1 + _HALO_MISSES * (repeats - 1)) * (passes if window > arch.cache / 2 else 1)
            through_cache, footprint = through_cache + size * repeats * passes, footprint + size
        seconds, limit = _blend(limits | _memory_limits(arch, traffic, through_cache, footprint))
        limit = limit if seconds > LAUNCH else "launches"
        return Estimate(
            Part(chunks=chunks), seconds + LAUNCH, limit, traffic, points, 0, 0, 1 / repeats, self.twins * points
        )
