"""Chooses a group's kernels by their estimates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from math import ceil, prod

from hotloop.stencils.assumptions import Assumptions
from hotloop.stencils.gpu.forms import Forms, Span
from hotloop.stencils.gpu.resources import Turn
from hotloop.stencils.gpu.schedule import DEEPEST, INPUT_PLACES, Schedule, Tile
from hotloop.stencils.gpu.streaming import LONGEST_AXIS
from hotloop.stencils.gpu.timing import LAUNCH, Estimate, of_stream, of_sweep
from hotloop.stencils.gpu.updates import NotStreamableError
from hotloop.stencils.program import used
from hotloop.targets.gpu.architecture import Architecture

_DEPTHS = (*range(2, 14), 15, 16, 19, 20, 25, DEEPEST - 1, DEEPEST)
_COUNTS = (10, 15, 20, 25, 32, 50, 75, 100, 201, 1000)  # one choice serves every step count, so it is made for these
_LONGEST_TURN = 3000  # instructions. A longer one compiles slowly, and overflows the instruction cache
_WORTH_TILES = 1.05  # a plain sweep is kept unless a tile is this much faster
_ALL_HALO = "its halo would fill the block"
_PATIENCE = 3  # depths that are tried after the best so far

Shape = tuple[tuple[int, ...], tuple[int, ...]]


@dataclass(frozen=True)
class Option:
    """The best kernel of one depth, or why there is none."""

    depth: int
    found: Estimate | str


class Model:
    def __init__(self, forms: Forms, arch: Architecture, assumptions: Assumptions, caution: float = 1) -> None:
        """`caution` scales the estimates of registers."""
        self.forms, self.group, self.arch, self.assumptions, self.caution = (
            forms,
            forms.group,
            arch,
            assumptions,
            caution,
        )
        self._turn = cache(lambda pipeline, placement: Turn(pipeline, placement, assumptions))
        self._best_part = cache(self._find_best_part)
        self.ranked = cache(self._rank)

    def schedule(self) -> Schedule:
        single = tuple(estimate.part for estimate in self.single)
        deep = [option.found for option in self.options if isinstance(option.found, Estimate)]
        best = min(deep, key=self.per_pass, default=None)
        if best is None or self.per_pass(best) >= self.per_pass(None):
            return Schedule(single)
        return self.with_deep(Schedule(single), best)

    def with_deep(self, schedule: Schedule, deep: Estimate) -> Schedule:
        assert deep.part.tile is not None
        fewest = min(ceil(deep.seconds / self.one_pass), deep.part.tile.depth)
        return Schedule(schedule.single, deep.part, fewest)

    @cached_property
    def single(self) -> list[Estimate]:
        """Stages are fused while that pays. So a group that would spill is split."""
        count = len(self.group.stages)
        parts: list[Estimate] = []
        for stage in range(count):
            alone = self._best_part(stage, 1)
            assert alone is not None
            fused = parts and self._best_part(stage - parts[-1].part.stages, parts[-1].part.stages + 1)
            if fused and self._cost(fused) < self._cost(parts[-1]) + self._cost(alone):
                parts[-1] = fused
            else:
                parts.append(alone)
        whole = self._best_part(0, count)
        return [whole] if whole and self._cost(whole) < sum(map(self._cost, parts)) else parts

    @cached_property
    def one_pass(self) -> float:
        return sum(estimate.seconds for estimate in self.single)

    @cached_property
    def options(self) -> list[Option]:
        """Ever deeper kernels, until they stop improving."""
        options: list[Option] = []
        best, misses = self.per_pass(None), 0
        for depth in _DEPTHS if self.group.loop else ():
            fitting, reason = self.ranked(self.forms.whole, len(self.group.stages), depth)
            options.append(Option(depth, fitting[0] if fitting else reason))
            is_better = bool(fitting) and self.per_pass(fitting[0]) < best
            best, misses = (self.per_pass(fitting[0]), 0) if is_better else (best, misses + 1)
            if misses == _PATIENCE or not fitting:
                break
        return options

    def per_pass(self, deep: Estimate | None) -> float:
        """Seconds, as a mean over usual step counts, with the passes that are left over and the copy home."""
        twins = max(estimate.twins for estimate in (*self.single, *filter(None, [deep])))
        home = (2 * twins / self.arch.bandwidth + LAUNCH) / 2 * bool(twins)  # it is needed every other time
        times = [count * self.one_pass for count in _COUNTS]
        if deep and (tile := deep.part.tile):
            pipeline = self.forms.pipeline(self.forms.whole, tile)
            for place, count in enumerate(_COUNTS):
                launches, left = divmod(count - pipeline.leaves_gaps, tile.depth)
                passes = max(tile.depth - ceil((tile.depth - left) / pipeline.period) * pipeline.period, 0)
                rest = (
                    min(deep.seconds, passes * self.one_pass) + (left - passes + pipeline.leaves_gaps) * self.one_pass
                )
                times[place] = launches * deep.seconds + rest
        return sum((time + home) / count for time, count in zip(times, _COUNTS, strict=True)) / len(_COUNTS)

    def _cost(self, single: Estimate) -> float:
        """Outside a loop, what goes to a twin is copied home each time."""
        home = (2 * single.twins / self.arch.bandwidth + LAUNCH) * bool(single.twins) / (40 if self.group.loop else 1)
        return single.seconds * (_WORTH_TILES if single.part.tile else 1) + home

    def plain(self, stage: int) -> Estimate:
        return of_sweep(self.forms.rounded[self.group.stages[stage]], self.arch, self.assumptions)

    def _find_best_part(self, first: int, stages: int) -> Estimate | None:
        plain = [self.plain(first)] * (stages == 1)
        if plain and plain[0].limit == "launches" and not self.group.stages[first].locals:
            return plain[0]
        return min(
            [*plain, *self.ranked(self.forms.span(first, stages), stages, 1)[0][:1]], key=self._cost, default=None
        )

    def _rank(self, span: Span, stages: int, depth: int) -> tuple[list[Estimate], str]:
        """The tiles that fit, the fastest first; and why the smallest of the others does not."""
        fitting, reason = [], ""
        try:
            for tile in self._tiles(span, depth):
                found = self.estimate(span, stages, tile)
                if isinstance(found, Estimate):
                    fitting.append(found)
                elif reason in ("", _ALL_HALO):
                    reason = found
        except NotStreamableError as error:
            reason = str(error)
        return sorted(fitting, key=lambda estimate: estimate.seconds), reason

    def estimate(self, span: Span, stages: int, tile: Tile) -> Estimate | str:
        """With as many blocks on a unit as fit; or else why it cannot run."""
        turn, arch = self.costs(span, tile), self.arch
        registers, shared = ceil(turn.registers * self.caution), turn.placement.shared_bytes(tile)
        if min(turn.kept(tile)) < 1:
            return _ALL_HALO
        if turn.instructions() > _LONGEST_TURN:
            return f"each plane would take about {turn.instructions()} instructions"
        if shared > arch.shared_per_block:
            return f"it would need {shared / 1024:.0f} KiB of shared memory a block"
        if not (resident := arch.resident(tile.block, registers, shared)):
            return f"it would need about {registers} registers for each of {tile.block} threads"
        unroll = 2 if turn.instructions(2) < min(0.9 * turn.instructions(), _LONGEST_TURN / 2) else 1
        return of_stream(turn, replace(tile, resident=resident, unroll=unroll), stages, arch)

    def costs(self, span: Span, tile: Tile) -> Turn:
        if self._longest_axis >= LONGEST_AXIS:
            raise NotStreamableError("an axis is too long")
        return self._turn(self.forms.pipeline(span, tile), self.forms.placement(span, tile))

    @cached_property
    def _longest_axis(self) -> int:
        return max(self.assumptions.sample(extent) for buffer in used(self.group.body) for extent in buffer.shape)

    def _tiles(self, span: Span, depth: int) -> Iterator[Tile]:
        axes = max(self.group.rank - 1, 1)
        plain = Tile((1,) * axes, (1,) * axes, depth)
        pipeline, extents = self.forms.pipeline(span, plain), self.costs(span, plain).extents[-axes:]
        has_inputs = any(array not in pipeline.form.changing for array in pipeline.loads)
        can_split = self.forms.pipeline(span, replace(plain, splits_sums=True)).is_split
        spans = [extent + sum(halo) for extent, halo in zip(extents, pipeline.halo, strict=True)]
        shapes = list(_shapes(spans, [any(halo) for halo in pipeline.halo], self.arch))
        for inputs, splits in product(INPUT_PLACES[: 3 if has_inputs else 1], (False, True)[: 1 + can_split]):
            for threads, points in shapes:
                tile = Tile(threads, points, depth, inputs, splits)
                shared = self.forms.placement(span, tile).shared_bytes(tile)
                yield tile
                if shared * self.arch.registers > self.arch.shared * tile.block * self.costs(span, tile).registers:
                    yield replace(tile, barriers=2)  # shared memory runs out before registers do


def _shapes(spans: Sequence[int], has_halo: Sequence[bool], arch: Architecture) -> Iterator[Shape]:
    """Threads and points along each axis. A block is whole warps, and is not much larger than the grid."""
    blocks = [size for size in (32, 64, 128, 256, 384, 512, 768, 1024) if size <= arch.threads_per_block]
    shapes: list[Shape]
    if len(spans) == 1:
        shapes = [((threads,), (points,)) for threads in blocks for points in (1, 2, 4)]
    else:
        # Of further axes, only those with a halo need more than one thread.
        outer = [(2, 4, 8) if halo else (1,) for halo in has_halo[:-2]]
        widths = [w for w in (4, 8, 16, 32, 64) if w >= 16 or spans[-1] <= 2 * w]
        shapes = [
            ((*others, size // width // prod(others), width), (*(1 for _ in others), *points))
            for size, width, others in product(blocks[2:] or blocks[-1:], widths, product(*outer))
            for points in ((1, 1), (2, 1), (4, 1), (1, 2), (2, 2), (3, 2), (4, 2))
            if size % (width * prod(others)) == 0 and width * points[1] >= min(32, spans[-1])
        ]

    def excess(shape: Shape) -> float:
        return prod(max(1, threads * points / span) for threads, points, span in zip(*shape, spans, strict=True))

    least = min(map(excess, shapes), default=0)
    return (shape for shape in shapes if excess(shape) <= 2 * least)
