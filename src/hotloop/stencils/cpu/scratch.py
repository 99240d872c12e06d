"""Where a statement's locals lie in a worker's scratch memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hotloop.kernel.expr import ONE, ZERO, Expr, ceil_div, linear
from hotloop.stencils.program import Local

LINE = 64  # bytes; at least a cache line and a vector


@dataclass(frozen=True)
class Ring:
    """The planes of a local that are still needed, as the sweep advances along its slowest axis."""

    local: Local
    order: Sequence[int]
    lengths: Sequence[Expr]  # of the statement's part of the tile, by counter
    is_padded: bool = True

    @property
    def planes(self) -> int:
        return self.local.high[self.order[0]] - self.local.low[self.order[0]] + 1 if len(self.order) > 1 else 1

    @property
    def within(self) -> Sequence[int]:
        """The axes of a plane."""
        return self.order[1:] or self.order

    def pitches(self) -> dict[int, Expr]:
        """The elements between neighbours along each axis of a plane, and under -1 between planes."""
        per_line = LINE // self.local.buffer.type.size
        pitches, pitch = {}, ONE
        for axis in reversed(self.within):
            pitches[axis] = pitch
            pitch = pitch * (self.lengths[axis] + self.local.high[axis] - self.local.low[axis])
            if axis == self.order[-1] and self.is_padded:
                pitch = ceil_div(pitch, per_line) * per_line
        return pitches | {-1: (ceil_div(pitch, per_line) + 1) * per_line}

    def size(self) -> Expr:
        """In bytes, with room to align it."""
        return self.pitches()[-1] * (self.planes * self.local.buffer.type.size) + 2 * LINE

    def address(self, index: Sequence[Expr], firsts: Sequence[Expr], pitches: dict[int, Expr]) -> Expr:
        plane = index[self.order[0]] % self.planes * pitches[-1] if self.planes > 1 else ZERO
        return plane + linear(((index[a] - firsts[a] - self.local.low[a]) * pitches[a], 1) for a in self.within)
