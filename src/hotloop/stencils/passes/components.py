"""Writes out a short axis of components, so that statements over one component and over all lie on one grid."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from hotloop.kernel.expr import ONE
from hotloop.stencils.boxes import is_scatter, lines_of
from hotloop.stencils.passes.listing import Listing
from hotloop.stencils.program import MOST_COMPONENTS, Buffer, Statement


def unroll_components(listing: Listing) -> None:
    """It relies on points being free of order, and leaves axes of length 1."""
    axes = _component_axes(listing)
    for position, statement in listing.statements():
        is_plain = not (statement.locals or statement.settles or statement.value.op == "fold" or is_scatter(statement))
        along = [
            line.axis
            for touch in (statement.write, *statement.reads)
            for place, line in enumerate(lines_of(touch.access))
            if line.axis is not None and (touch.buffer, place) in axes
        ]
        if is_plain and along and listing.loops(position) and listing.assumptions.is_known(statement.extents[along[0]]):
            listing.entries[position].insert(_parts(statement, along[0], listing))
            listing[position] = None


def _parts(statement: Statement, axis: int, listing: Listing) -> list[Statement]:
    counter, extents = statement.counters[axis], (*statement.extents[:axis], ONE, *statement.extents[axis + 1 :])
    count = listing.assumptions.pin(statement.extents[axis])
    return [replace(statement.substituted({counter: counter + at}), extents=extents) for at in range(count)]


def _component_axes(listing: Listing) -> set[tuple[Buffer, int]]:
    """Those whose every element a loop writes by its number. The fastest axis is better swept as it lies."""
    named: defaultdict[tuple[Buffer, int], set[int]] = defaultdict(set)
    for position, statement in listing.statements():
        if listing.loops(position) and statement.extents:
            for place in statement.buffer.order[:-1]:
                if (index := statement.target.args[place]).op == "const":
                    named[statement.buffer, place].add(index.attr)
    return {
        (member, place)
        for (buffer, place), indices in named.items()
        if 1 < len(indices) == listing.assumptions.sample(buffer.shape[place]) <= MOST_COMPONENTS
        and listing.assumptions.holds(buffer.shape[place] <= MOST_COMPONENTS)
        for member in listing.aliases.circle(buffer)
    }
