"""Writes one rank's program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count, product

import numpy as np

from hotloop.kernel.expr import ceil_div, const, greatest, least, var
from hotloop.stencils.assumptions import Assumptions
from hotloop.stencils.program import (
    Aliases,
    Block,
    Buffer,
    Handover,
    Kind,
    Limits,
    Loop,
    Node,
    Program,
    Rebind,
    Statement,
    used,
    with_counter,
)
from hotloop.stencils.ranks.constants import fixed_symbols, with_constants
from hotloop.stencils.ranks.halos import Halos, Margins, Stretch, parts_of, room
from hotloop.stencils.ranks.layout import Layout
from hotloop.stencils.ranks.messages import Messages, Parcel
from hotloop.stencils.ranks.placing import Placer
from hotloop.stencils.ranks.windows import Windows
from hotloop.targets.blocks import Blocks, Box, overlap, without
from hotloop.targets.ranks import Ranks


class Share:
    """Every rank comes to the same layout and the same halos, so their messages match without any talk."""

    def __init__(
        self, whole: Program, assumptions: Assumptions, given: Mapping[Buffer, Blocks], lead: Buffer, ranks: Ranks
    ) -> None:
        """`assumptions` takes the guards of what is decided here."""
        self.constants = fixed_symbols(whole, assumptions)
        body = with_constants(whole.body, self.constants)
        buffers = [*{**used(whole.body), **dict.fromkeys([*whole.results, *given])}]
        serials = count(1 + max(buffer.serial for buffer in buffers))
        self.program = Program(replace(assumptions, guards={}, preferences={}), counts=whole.counts, serials=serials)
        self.layout = layout = Layout(whole, body, assumptions, given, lead)
        self.messages = Messages(ranks, self.program)
        self.program.aliases = whole.aliases
        placer = Placer(layout, self.messages, body)
        layout.close_rings()
        self._placed, self._halos = placer.placed, Halos(layout, placer.placed, placer.body)
        self._make_room()

        returned = {member for buffer in whole.results for member in whole.aliases.circle(buffer)}
        self.stored = {b: Blocks(layout.shape(b)) for b in given} | {  # the arrays that the host hands in
            b: blocks
            for b, blocks in layout.blocks.items()
            if b in given or (b in returned and b.kind is Kind.ALLOCATED)
        }
        self.local = {b: self._local(b, blocks, ranks.rank) for b, blocks in (layout.blocks | self.stored).items()}
        self._windows = Windows(layout, ranks.rank, self.local, self.program)
        self.program.aliases = Aliases(
            {self._own(b): frozenset(map(self._own, circle)) for b, circle in whole.aliases.circles.items()},
            whole.aliases.overlaps,
        )
        self.program.results = [*map(self._own, whole.results)]
        self.program.body = self._block(placer.body)

    def _own(self, buffer: Buffer) -> Buffer:
        return self.local.get(buffer, buffer)

    def _make_room(self) -> None:
        blocks = self.layout.blocks
        for stretch in self._halos.stretches.values():
            for buffer, margins in stretch.deepest.items():
                depths = tuple(map(int, np.maximum(blocks[buffer].depths, room(self.layout, buffer, margins))))
                for member in self.layout.program.aliases.circle(buffer):
                    blocks[member] = replace(blocks[member], depths=depths)

    def _local(self, buffer: Buffer, blocks: Blocks, rank: int) -> Buffer:
        shape = tuple(const(len(span)) for span in blocks.window(rank))
        return replace(buffer, shape=shape, strides=None, kind=Kind.GIVEN if buffer in self.stored else buffer.kind)

    def _block(self, block: Block) -> list[Node]:
        done: list[Node] = []
        for part in parts_of(block):
            if not isinstance(part, Loop):
                stretch = self._halos.stretches[part[0]]
                done += [*self._exchange(stretch.each), *self._run(part, stretch)]
            elif part in self._halos.stretches:
                done += self._loop(part, self._halos.stretches[part])
            else:
                done.append(replace(part, body=self._block(part.body)))
        return done

    def _loop(self, loop: Loop, stretch: Stretch) -> Iterator[Node]:
        for buffer, margins in stretch.first.items():  # one at a time, which keeps the messages' memory small
            yield from self._exchange({buffer: margins}, hole=stretch.rewritten.get(buffer))
        exchange, body = self._exchange(stretch.each, stretch.passes), self._run(loop.body, stretch)
        if stretch.passes == 1 or not exchange:
            yield replace(loop, body=[*exchange, *body])
            return
        outer, inner = (var(f"{loop.counter}_{name}") for name in ("exchange", "between"))
        stretches = ceil_div(loop.count, stretch.passes)
        length = ceil_div(loop.count, greatest(stretches, 1))
        done = outer * length
        body = with_counter(body, loop.counter, done + inner)
        between = replace(loop, counter=inner, count=least(loop.count - done, length), body=body)
        yield replace(loop, counter=outer, count=stretches, body=[*exchange, between])

    def _run(self, block: Block, stretch: Stretch) -> list[Node]:
        done: list[Node] = []
        for node in block:
            if isinstance(node, Statement) and node in self._placed:
                done += self._windows.parts(node, self._placed[node], stretch.margins[node].tolist())
            elif isinstance(node, Statement):
                done.append(self._windows.whole(node))
            elif isinstance(node, Rebind):
                done.append(Rebind(tuple(map(self._own, node.targets)), tuple(map(self._own, node.sources))))
            else:
                done.append(node)
        return done

    def _exchange(self, halos: Mapping[Buffer, Margins], passes: int = 1, hole: Box | None = None) -> list[Handover]:
        leaving = [parcel for buffer in halos for parcel in self._parcels(buffer, halos[buffer], hole, is_leaving=True)]
        arriving = [
            parcel for buffer in halos for parcel in self._parcels(buffer, halos[buffer], hole, is_leaving=False)
        ]
        intact = {self.local[buffer]: self._intact(buffer, arriving) for buffer in halos}
        kept = {self.local[buffer]: self._own_part(buffer) for buffer in self.layout.blocks if passes > 1}
        return self.messages.exchange(leaving, arriving, passes, intact, kept)

    def _parcels(self, buffer: Buffer, margins: Margins, hole: Box | None, *, is_leaving: bool) -> Iterator[Parcel]:
        """With every rank whose block meets the other's halo: across corners too, and beyond blocks that are thin."""
        blocks, windows = self.layout.blocks[buffer], self._windows
        options = []
        for along, own in enumerate(windows.coordinates):
            pairs = [(other, own) if is_leaving else (own, other) for other in range(blocks.parts[along])]
            options.append(
                [
                    (receiver if is_leaving else sender, turn, found)
                    for receiver, sender in pairs
                    for turn, cells in self.layout.pieces(buffer, along, receiver, margins[along])
                    if (found := overlap(cells, blocks.span(along, sender)))
                ]
            )
        for choice in product(*options):
            coordinates, turns, _ = zip(*choice, strict=True)
            if (coordinates != windows.coordinates or any(turns)) and all(blocks.shape):
                box, shifts = [*map(range, blocks.shape)], [-first for first in windows.origin(buffer)]
                for axis, (_, turn, cells) in zip(blocks.axes, choice, strict=True):
                    box[axis], shifts[axis] = cells, shifts[axis] + (0 if is_leaving else turn)
                for part in without(tuple(box), hole):
                    moved = (range(span.start + by, span.stop + by) for span, by in zip(part, shifts, strict=True))
                    yield Parcel(blocks.rank_at(coordinates), self.local[buffer], tuple(moved))

    def _own_part(self, buffer: Buffer) -> dict[int, tuple[int, int]]:
        blocks, shape = self.layout.blocks[buffer], self.local[buffer].shape
        pads = zip(blocks.axes, (depth + 1 for depth in blocks.depths), strict=True)
        return {axis: (pad, shape[axis].attr - pad) for axis, pad in pads}

    def _intact(self, buffer: Buffer, arriving: list[Parcel]) -> dict[int, Limits]:
        boxes, limits = [parcel.box for parcel in arriving if parcel.buffer is self.local[buffer]], {}
        for axis, (first, stop) in self._own_part(buffer).items():
            has_below, has_above = any(b[axis].start < first for b in boxes), any(b[axis].stop > stop for b in boxes)
            if has_below or has_above:
                limits[axis] = first if has_below else None, stop if has_above else None
        return limits
