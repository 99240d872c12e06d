"""Decides which of a program's arrays are cut into blocks, and where. Every rank has the others whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.kernel.expr import Expr, const, factor_of
from hotloop.stencils.assumptions import Assumptions
from hotloop.stencils.boxes import line_of
from hotloop.stencils.dependences import straightened
from hotloop.stencils.edges import edges_in
from hotloop.stencils.program import Block, Buffer, Kind, Program, Touch, statements
from hotloop.targets.blocks import Blocks, overlap

NEAR, _FAR = 64, 1 << 40  # points
THIN = 16  # an array with this many times fewer points than the grid may be whole on every rank
_STAGGER = 8  # how far the caller's cuts may be from the best ones, before the array is worth moving

Piece = tuple[int, range]  # how far a turn round a ring moves some indices, and those indices


class Layout:
    def __init__(
        self, program: Program, body: Block, assumptions: Assumptions, given: Mapping[Buffer, Blocks], lead: Buffer
    ) -> None:
        """`given` has the caller's distributed arrays. The grid of ranks is that of `lead`."""
        self.program, self.assumptions, self.given = program, assumptions, given
        self.lead, self.blocks = given[lead], dict[Buffer, Blocks]()
        self.rings: set[int] = set()  # the axes of the ranks' grid that wrap round
        self._statements = statements(body)
        for seed in (lead, *given) if self.lead.axes else ():
            if seed not in self.blocks and (seed is lead or self._is_like_lead(seed)):
                if not self._take(seed, replace(self.lead, shape=self.shape(seed))):
                    raise UnsupportedError(f"{seed.name} trades places with a NumPy array. Distribute that one too.")
                self._spread()
        self.periods = [self._period(along) for along in range(len(self.lead.axes))]

    def shape(self, buffer: Buffer) -> tuple[int, ...]:
        return tuple(map(self.assumptions.sample, buffer.shape))

    def is_small(self, points: int) -> bool:
        return points * THIN <= prod(self.lead.shape)

    def _is_like_lead(self, buffer: Buffer) -> bool:
        return len(buffer.shape) == len(self.lead.shape) and not self.is_small(prod(self.shape(buffer)))

    def _take(self, buffer: Buffer, wanted: Blocks) -> bool:
        """For all that pass arrays among them, unless one is a NumPy array of the caller's."""
        circle = sorted(self.program.aliases.circle(buffer), key=lambda member: member.serial)
        if any(member.kind is Kind.GIVEN and member not in self.given for member in circle):
            return False
        fitting = (self.given[member] for member in circle if member in self.given)
        kept = next((blocks for blocks in fitting if _are_close(blocks, wanted)), None)
        self.blocks.update(dict.fromkeys(circle, kept or replace(wanted, depths=(0,) * len(wanted.axes))))
        return True

    def _spread(self) -> None:
        """An array that a statement sweeps along with a distributed one is cut at the same points."""
        count = 0
        while count < (count := len(self.blocks)):
            for statement in self._statements:
                touches = (statement.write, *statement.reads)
                for guide in [touch for touch in touches if touch.buffer in self.blocks]:
                    for touch in touches:
                        if touch.buffer not in self.blocks and (wanted := self._alongside(guide, touch)):
                            self._take(touch.buffer, wanted)

    def _alongside(self, guide: Touch, touch: Touch) -> Blocks | None:
        known, shape = self.blocks[guide.buffer], self.shape(touch.buffer)
        indices = [unwrapped(index, touch)[0] for index in touch.access.args]
        axes, cuts = [], []
        for axis, old in zip(known.axes, known.cuts, strict=True):
            index = unwrapped(guide.access.args[axis], guide)[0]
            runs = [place for place, other in enumerate(indices) if (other - index).op == "const"]
            if line_of(index).axis is None or not runs or shape[runs[0]] * THIN <= known.shape[axis]:
                return None
            gap = 0 if shape[runs[0]] == known.shape[axis] else (indices[runs[0]] - index).attr
            axes.append(runs[0])
            cuts.append(tuple(cut + gap for cut in old))
        return Blocks(shape, tuple(axes), tuple(cuts)) if len(set(axes)) == len(axes) else None

    def _period(self, along: int) -> int:
        return max((blocks.shape[blocks.axes[along]] for blocks in self.blocks.values()), default=1) or 1

    def close_rings(self) -> None:
        """Round a ring, every block must lie within the period."""
        for buffer, blocks in self.blocks.items():
            cuts = list(blocks.cuts)
            for along in self.rings:
                cuts[along] = tuple(blocks.span(along, at).start for at in range(1, blocks.parts[along]))
            self.blocks[buffer] = replace(blocks, cuts=tuple(cuts))

    def share(self, buffer: Buffer, along: int, coordinate: int, *, is_endless: bool = False) -> range:
        """From one cut to the next. Only a ring has cuts at its ends."""
        ends = (0, self.periods[along]) if along in self.rings and not is_endless else (-_FAR, _FAR)
        return range(*(ends[0], *self.blocks[buffer].cuts[along], ends[1])[coordinate : coordinate + 2])

    def pieces(self, buffer: Buffer, along: int, coordinate: int, margins: Sequence[int]) -> list[Piece]:
        """The cells along one axis that the ranks at a coordinate hold, with these margins."""
        blocks, period, share = self.blocks[buffer], self.periods[along], self.share(buffer, along, coordinate)
        first, stop = share.start - int(margins[0]), share.stop + int(margins[1])
        turns = range(first // period * period, stop, period) if along in self.rings else [0]
        cells = range(blocks.shape[blocks.axes[along]])
        return [(turn, found) for turn in turns if (found := overlap(range(first - turn, stop - turn), cells))]


def unwrapped(index: Expr, touch: Touch) -> tuple[Expr, int, int, int | None]:
    """As `straightened`, for any period, which comes last if the index wraps round."""
    wraps = [node for node in edges_in(index) if node.attr == "wrap" and factor_of(index, node)]
    period = wraps[0].args[1].attr if wraps else None
    return *straightened(index, touch, None if period is None else const(period)), period


def _are_close(own: Blocks, wanted: Blocks) -> bool:
    return (own.axes, own.parts) == (wanted.axes, wanted.parts) and all(
        np.abs(np.subtract(a, b)).max() <= _STAGGER for a, b in zip(own.cuts, wanted.cuts, strict=True)
    )
