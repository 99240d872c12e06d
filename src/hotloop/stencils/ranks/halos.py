"""Works out how far into its halos a rank computes each statement, and so how deep the halos must be.

A *stretch* runs between two exchanges: a run of statements, or several passes of an innermost loop. Each statement
covers the margin that the first pass needs of it. Later passes compute wrong values there, which spread inwards, and
reach the rank's own block only after the last.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from hotloop.kernel.expr import ONE, ZERO
from hotloop.stencils.boxes import covers, is_dense, line_of, spans_of
from hotloop.stencils.costs import operations
from hotloop.stencils.program import Block, Buffer, Handover, Loop, Rebind, Statement, nodes, statements
from hotloop.stencils.ranks.layout import Layout
from hotloop.stencils.ranks.placing import Placed
from hotloop.targets.blocks import Box, overlap

Margins = np.ndarray[Any, Any]  # for each axis of the ranks' grid, the points below and above a block

_MOST_PASSES = 64
# Costs are in the time of one operation on one point in cache.
_LATENCY = 1e6  # of an exchange
_MESSAGE = 60  # a point of a halo: packed, sent and unpacked
_MEMORY = 25  # a point that comes from memory
_CACHED = 1 << 20  # points


@dataclass
class Stretch:
    passes: int = 1
    margins: dict[Statement, Margins] = field(default_factory=dict)  # that each statement covers
    each: dict[Buffer, Margins] = field(default_factory=dict)  # the halos to fill every time
    first: dict[Buffer, Margins] = field(default_factory=dict)  # and before a loop, for the points that never change
    rewritten: dict[Buffer, Box] = field(default_factory=dict)  # in every pass, so `first` may leave it out
    deepest: dict[Buffer, Margins] = field(default_factory=dict)  # that is ever read or written


def parts_of(block: Block) -> Iterator[Block | Loop]:
    """Each loop, and each run of other nodes."""
    for is_loop, run in groupby(block, lambda node: isinstance(node, Loop)):
        found = list(run)
        yield from [node for node in found if isinstance(node, Loop)] if is_loop else [found]


class Halos:
    def __init__(self, layout: Layout, placed: Mapping[Statement, Placed], body: Block) -> None:
        self.layout, self.placed, self.aliases = layout, placed, layout.program.aliases
        self.none = np.zeros((len(layout.periods), 2), int)
        self.stretches: dict[object, Stretch] = {}  # by a loop, or by the first node of a run
        self._plan(body)

    def _plan(self, block: Block) -> None:
        for part in parts_of(block):
            if not isinstance(part, Loop):
                self.stretches[part[0]] = next(self._stretches(part, skips_margins=False))
            elif any(isinstance(node, Loop) for node in part.body):
                self._plan(part.body)
            else:
                self.stretches[part] = self._loop(part)

    def _loop(self, loop: Loop) -> Stretch:
        swaps = [node for node in loop.body if isinstance(node, Rebind)]
        only_swaps = all(set(swap.targets) == set(swap.sources) for swap in swaps)
        options: list[Stretch] = []
        for stretch, wide in zip(
            self._stretches(loop.body, only_swaps), self._stretches(loop.body, False), strict=False
        ):
            needs = dict(wide.each)
            has_skipped = any((m > stretch.each.get(buffer, self.none)).any() for buffer, m in needs.items())
            for buffer in (buffer for swap in swaps for buffer in swap.targets if buffer in self.layout.blocks):
                shared = [margins for other, margins in wide.each.items() if other in self.aliases.circle(buffer)]
                if has_skipped and shared:  # each array comes to play every part
                    needs[buffer] = np.maximum.reduce(shared)
            changing = {member for node in loop.body for member in self._changed(node)}
            stretch.each = {buffer: margins for buffer, margins in stretch.each.items() if buffer in changing}
            stretch.first = {b: m for b, m in needs.items() if (m > stretch.each.get(b, self.none)).any()}
            _widen(stretch.deepest, needs)
            if options and not self._fits(stretch, options[0]):
                break
            options.append(stretch)
            if not stretch.each or stretch.passes >= self._most_passes(loop):
                break
        swept = [s for s in options[0].margins if all(line_of(at).axis is not None for at in self.placed[s].places)]
        work = {statement: 2 + len(statement.reads) + operations(*statement.values) for statement in swept}
        best = min(options, key=lambda stretch: self._cost(stretch, work))
        for statement in best.margins if only_swaps else ():
            if self._rewrites(statement, loop.body, skips_margins=True):
                box = tuple(range(span.first.attr, span.last.attr + 1) for span in spans_of(statement.write))
                best.rewritten |= dict.fromkeys(self.aliases.circle(statement.buffer), box)
        return best

    def _changed(self, node: object) -> frozenset[Buffer]:
        if isinstance(node, Rebind):
            return frozenset(node.targets)
        return self.aliases.circle(node.buffer) if isinstance(node, Statement) else frozenset()

    def _most_passes(self, loop: Loop) -> int:
        count, assumptions = loop.count, self.layout.assumptions
        is_once = count.args[1:] == (ONE, ZERO) or (assumptions.is_known(count) and assumptions.holds(count <= 1))
        if is_once or any(isinstance(node, Handover) for node in loop.body):  # then ranks wait for each other anyway
            return 1
        return min(count.attr, _MOST_PASSES) if count.op == "const" else _MOST_PASSES

    def _fits(self, stretch: Stretch, shortest: Stretch) -> bool:
        """Whether the caller's arrays have room for it. Those that have none even for one pass are copied anyway."""
        return all(
            (room(self.layout, buffer, margins) <= depths).all()
            or (room(self.layout, buffer, shortest.deepest.get(buffer, self.none)) > depths).any()
            for buffer, margins in stretch.deepest.items()
            if any(depths := self.layout.blocks[buffer].depths)
        )

    def _cost(self, stretch: Stretch, work: Mapping[Statement, int]) -> float:
        """Of a pass. Longer stretches repeat more of the neighbours' work, but save messages and traffic."""
        lead = self.layout.lead
        lengths = np.array([lead.shape[axis] for axis in lead.axes]) / lead.parts + 1
        sides = [[1, 1] if n > 2 or along in self.layout.rings else [0.5, 0.5] for along, n in enumerate(lead.parts)]
        points = prod(lead.shape) / prod(lead.parts)

        def grown(margins: Margins) -> float:
            return float(points * np.prod(1 + (margins * np.reshape(sides, (-1, 2))).sum(axis=1) / lengths))

        computing = sum(grown(stretch.margins[statement]) * each for statement, each in work.items())
        traffic = sum(map(grown, stretch.deepest.values())) * _MEMORY * (points > _CACHED)
        messages = sum(grown(margins) - points for margins in stretch.each.values()) * _MESSAGE
        return computing + (traffic + messages + _LATENCY) / stretch.passes

    def _stretches(self, block: Block, skips_margins: bool) -> Iterator[Stretch]:
        """Of one pass, two passes and so on, from going through the block backwards.

        With `skips_margins`, an array is not needed before a statement that rewrites all of it that ever changes.
        """
        rewrites = {s: self._rewrites(s, block, skips_margins) for s in statements(block) if s in self.placed}
        needs: dict[Buffer, Margins] = {}
        stretch = Stretch(0)
        while True:
            stretch = Stretch(
                stretch.passes + 1, dict(stretch.margins), dict(stretch.each), {}, {}, dict(stretch.deepest)
            )
            for node in reversed(block):
                if isinstance(node, Rebind):
                    moved = [(s, needs.pop(t)) for t, s in zip(node.targets, node.sources, strict=True) if t in needs]
                    for source, margins in moved:
                        _widen(needs, {source: margins})
                elif isinstance(node, Statement) and node in self.placed:
                    self._step_back(node, needs, stretch, rewrites[node])
            _widen(stretch.each, {buffer: margins for buffer, margins in needs.items() if margins.any()})
            _widen(stretch.deepest, needs)
            yield stretch

    def _step_back(self, statement: Statement, needs: dict[Buffer, Margins], stretch: Stretch, rewrites: bool) -> None:
        placed, buffer = self.placed[statement], statement.buffer
        wanted = [margins for other, margins in needs.items() if self.aliases.may_be_same(other, buffer)]
        margins = np.maximum.reduce([self.none, *wanted])
        _widen(stretch.margins, {statement: margins})
        if not placed.is_collected:
            _widen(stretch.deepest, {buffer: margins})
        if rewrites:
            needs.pop(buffer, None)
        _widen(needs, self._read_by(statement, margins))
        _widen(stretch.deepest, self._read_by(statement, stretch.margins[statement]))

    def _read_by(self, statement: Statement, margins: Margins) -> dict[Buffer, Margins]:
        """The most over all ranks. A statement at an edge matters only to the cuts near it."""
        placed, layout = self.placed[statement], self.layout
        needs = {buffer: self.none.copy() for buffer in placed.reads}
        for along, place in enumerate(placed.places):
            start, step, axis = line_of(place)
            end = start + (0 if axis is None else (statement.extents[axis] - 1) * step)
            first, last = sorted((start.attr, end.attr)) if start.op == "const" else (0, layout.periods[along] - 1)
            for coordinate in range(layout.lead.parts[along]):
                for turn, cells in placed.pieces(layout, along, coordinate, margins[along]):
                    if points := overlap(cells, range(first, last + 1)):
                        for buffer, reach in placed.reads.items():
                            share, (low, high) = layout.share(buffer, along, coordinate), reach[along]
                            beyond = share.start - (points.start + turn + low), points.stop + turn + high - share.stop
                            needs[buffer][along] = np.maximum(needs[buffer][along], beyond)
        return needs

    def _rewrites(self, statement: Statement, block: Block, skips_margins: bool) -> bool:
        if statement.value.op == "fold" or not is_dense(statement.write):
            return False
        buffer, assumptions = statement.buffer, self.layout.assumptions
        sides = zip(spans_of(statement.write), self.layout.shape(buffer), strict=True)
        if all(span.first is ZERO and (span.last + 1 - length) is ZERO for span, length in sides):
            return True
        others = [s for s in nodes(block) if isinstance(s, Statement) and s.buffer in self.aliases.circle(buffer)]
        is_fixed = all(span.first.op == "const" for span in spans_of(statement.write))
        return skips_margins and is_fixed and all(covers(statement.write, other.write, assumptions) for other in others)


def room(layout: Layout, buffer: Buffer, margins: Margins) -> Any:
    """The depths of storage that margins need. An array that is shorter than a ring ends before the seam."""
    blocks = layout.blocks[buffer]
    short = [
        (layout.periods[along] - blocks.shape[axis]) * (along in layout.rings) for along, axis in enumerate(blocks.axes)
    ]
    return np.maximum(margins[:, 0], margins[:, 1] + short)


def _widen(margins: dict[Any, Margins], more: Mapping[Any, Margins]) -> None:
    for key, wanted in more.items():
        margins[key] = np.maximum(margins.get(key, wanted), wanted)
