"""How a group is to run on a GPU. Any schedule gives the same results."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod

INPUT_PLACES = ("registers", "shared", "memory")
DEEPEST = 32


@dataclass(frozen=True)
class Tile:
    """The block of a streaming kernel. `threads` and `points` are along each axis but the one that it streams along."""

    threads: tuple[int, ...]
    points: tuple[int, ...]  # that one thread computes
    depth: int = 1  # passes of the loop in one launch
    inputs: str = "registers"  # where the arrays that never change wait between their uses
    splits_sums: bool = False  # whether a sum takes each plane's terms as that plane goes by
    barriers: int = 1  # for each plane. A second one saves a shared plane for each stage
    resident: int = 1  # blocks that must fit a compute unit together
    unroll: int = 1  # turns in the loop's body, which saves moving planes from register to register

    @property
    def block(self) -> int:
        return prod(self.threads)

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(threads * points for threads, points in zip(self.threads, self.points, strict=True))


@dataclass(frozen=True)
class Part:
    """One kernel: a streaming one for some consecutive stages, or without a tile a plain sweep of one."""

    stages: int = 1
    tile: Tile | None = None
    chunks: int = 1  # into which the streamed axis is cut. A change compiles nothing
    rows: int = 1  # that each thread of a plain sweep takes


@dataclass(frozen=True)
class Schedule:
    single: tuple[Part, ...]  # for one pass
    deep: Part | None = None  # for many passes of all the stages
    fewest_passes: int = 1  # that are worth a deep launch

    @property
    def parts(self) -> list[Part]:
        return [*self.single, *filter(None, [self.deep])]

    @property
    def compiled(self) -> list[Part]:
        """What of it goes into the code."""
        return [replace(part, chunks=1) for part in self.parts]

    def is_well_formed(self, stages: int, rank: int) -> bool:
        limits = [(self.fewest_passes, 1, DEEPEST), (sum(part.stages for part in self.single), stages, stages)]
        for part in self.parts:
            limits += [(part.stages, 1, stages if part.tile else 1), (part.chunks, 1, 1 << 20), (part.rows, 1, 8)]
            if tile := part.tile:
                depths = (2, DEEPEST) if part is self.deep else (1, 1)
                limits += [(tile.depth, *depths), (tile.barriers, 1, 2), (tile.resident, 1, 32), (tile.block, 1, 1024)]
                limits += [(len(sizes), max(rank - 1, 1), max(rank - 1, 1)) for sizes in (tile.threads, tile.points)]
                limits += [*((n, 1, 1024) for n in tile.threads), *((n, 1, 16) for n in tile.points)]
                limits += [(INPUT_PLACES.count(tile.inputs), 1, 1), (tile.unroll, 1, 4)]
        is_whole = self.deep is None or (self.deep.tile is not None and self.deep.stages == stages)
        return is_whole and all(isinstance(value, int) and low <= value <= high for value, low, high in limits)
