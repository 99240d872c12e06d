"""Lays private arrays out so that the points of a statement are consecutive."""

from __future__ import annotations

from collections import defaultdict

from hotloop.stencils.boxes import is_indirect, lines_of
from hotloop.stencils.program import Buffer, Program, statements


def choose_layouts(program: Program) -> None:
    """An axis that no statement runs along, as that of a recurrence, gives way to the fastest one that some do."""
    swept: defaultdict[Buffer, set[int]] = defaultdict(set)
    for statement in statements(program.body):
        for touch in (statement.write, *statement.reads):
            lines = enumerate(lines_of(touch.access))
            swept[touch.buffer] |= {axis for axis, line in lines if line.axis is not None or is_indirect(touch.access)}
    for buffer, axes in swept.items():
        if axes and program.is_private(buffer):
            fastest = max(axes, key=buffer.order.index)
            buffer.order = (*(axis for axis in buffer.order if axis != fastest), fastest)
