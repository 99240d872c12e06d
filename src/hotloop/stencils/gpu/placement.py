"""Puts each plane of each version in registers or in shared memory.

A thread owns a patch of points. Its own points wait in registers. Only those that other threads read are also written
to shared memory, and only for the turns in which they are read. There, each point of the patch has a plane of its own,
indexed by thread, so neighbouring threads never contend for a bank.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod

from hotloop.stencils.gpu.pipeline import Pipeline, Version
from hotloop.stencils.gpu.schedule import Tile
from hotloop.stencils.gpu.updates import Offset
from hotloop.stencils.memory import stored_type


@cache
def patch(points: Offset) -> list[Offset]:
    return list(product(*map(range, points)))


@cache
def owner(points: Offset, point: Offset, offset: Offset) -> tuple[Offset, int]:
    """How many threads away the point at an offset from `point` lies, and its number in that thread's patch."""
    threads, within = zip(*(divmod(p + o, n) for p, o, n in zip(point, offset, points, strict=True)), strict=True)
    return threads, patch(points).index(within)


@cache
def _owners(points: Offset, offset: Offset) -> frozenset[tuple[Offset, int]]:
    return frozenset(owner(points, point, offset) for point in patch(points))


@dataclass(frozen=True)
class Ring:
    """The planes of one version in shared memory."""

    youngest: int  # the ages at which it is read
    oldest: int
    points: list[int]  # of the patch
    neighbours: frozenset[Offset]  # the threads that are read from
    loads: int  # by one thread in one turn

    def length(self, tile: Tile) -> int:
        """With one barrier a turn, the next plane is written while the oldest is still being read."""
        return self.oldest - self.youngest + 1 + (tile.barriers == 1)

    def gap(self, tile: Tile) -> int:
        """Between planes. Threads at a tile's edge read from it, for points that nothing needs."""
        return max(abs(thread_distance(tile, neighbour)) for neighbour in self.neighbours)

    def size(self, tile: Tile) -> int:
        """The elements of one age."""
        return len(self.points) * (tile.block + self.gap(tile)) + self.gap(tile)


def thread_distance(tile: Tile, neighbour: Offset) -> int:
    return sum(distance * prod(tile.threads[axis + 1 :]) for axis, distance in enumerate(neighbour))


class Placement:
    def __init__(self, pipeline: Pipeline, points: Offset, parks_inputs: bool) -> None:
        """With `parks_inputs`, even a thread's own points of the arrays that never change wait in shared memory."""
        self.points = points
        self.parked = {
            load for load in pipeline.loads.values() if parks_inputs and load.buffer not in pipeline.form.changing
        }
        reads: dict[Version, set[tuple[int, Offset, int]]] = {version: set() for version in pipeline.versions}
        for version in pipeline.versions:
            for source, offset in version.uses():
                age = version.age_of(source, offset)
                reads[source].update((age, threads, point) for threads, point in _owners(points, offset[1:]))
        self.rings: dict[Version, Ring] = {}
        self.oldest: dict[Version, int] = {}  # the last age in registers
        for version, found in reads.items():
            shared = [read for read in found if self.is_shared(version, *read[:2])]
            own = [age for age, threads, _ in found if not self.is_shared(version, age, threads)]
            if shared:
                ages, neighbours, numbers = zip(*shared, strict=True)
                self.rings[version] = Ring(min(ages), max(ages), sorted({*numbers}), frozenset(neighbours), len(shared))
                own.append(min(ages) - 1)  # when it is written
            self.oldest[version] = max(own, default=0)

    def is_shared(self, version: Version, age: int, threads: Offset) -> bool:
        return any(threads) or (age > 1 and version in self.parked)

    def shared_bytes(self, tile: Tile) -> int:
        return sum(
            -(-ring.length(tile) * ring.size(tile) * stored_type(version.buffer.type).size // 8) * 8
            for version, ring in self.rings.items()
        )
