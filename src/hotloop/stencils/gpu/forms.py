"""All the ways in which one group can be written, worked out once each."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from hotloop.kernel import fastmath
from hotloop.kernel.expr import Expr, terms
from hotloop.stencils.boxes import is_indirect, line_of, lines_of
from hotloop.stencils.dependences import Position
from hotloop.stencils.edges import edges_in
from hotloop.stencils.gpu.pipeline import Pipeline
from hotloop.stencils.gpu.placement import Placement
from hotloop.stencils.gpu.schedule import Part, Schedule, Tile
from hotloop.stencils.gpu.updates import Form, NotStreamableError, layouts_of
from hotloop.stencils.groups import Group
from hotloop.stencils.program import Buffer, Program, Rebind, Statement, accesses
from hotloop.stencils.rounding import is_uniform, settle

Span = tuple[int, int]  # of a group's nodes


class Forms:
    def __init__(self, program: Program, group: Group, is_fast: bool) -> None:
        self.program, self.group = program, group
        self.rounded = {
            node: _rounded(node, group.positions.get(node, ()), is_fast)
            for node in group.body
            if isinstance(node, Statement)
        }
        self.layouts = layouts_of(program, group)
        self.whole = 0, len(group.body)
        self._ends = [0, *(place + 1 for place, node in enumerate(group.body) if node in group.positions)]
        self._form, self._pipeline = cache(self._make_form), cache(self._make_pipeline)
        self._placement = cache(Placement)

    def span(self, first: int, stages: int) -> Span:
        """The nodes of some stages, with the scalars and swaps that come before each."""
        return self._ends[first], self._ends[first + stages]

    def spans(self, schedule: Schedule) -> list[tuple[Part, Span]]:
        """The single parts, then any deep one."""
        found, first = [], 0
        for part in schedule.single:
            found.append((part, self.span(first, part.stages)))
            first += part.stages
        return [*found, (schedule.deep, self.whole)] if schedule.deep else found

    def nodes(self, span: Span) -> Sequence[Statement | Rebind]:
        return self.group.body[slice(*span)]

    def pipeline(self, span: Span, tile: Tile) -> Pipeline:
        """Raises `NotStreamableError` if there is none."""
        return self._pipeline(span, tile.inputs != "memory", tile.depth, tile.splits_sums)

    def placement(self, span: Span, tile: Tile) -> Placement:
        return self._placement(self.pipeline(span, tile), tile.points, tile.inputs == "shared")

    def _make_form(self, span: Span, taps_inputs: bool) -> Form:
        for node in self.nodes(span):
            if isinstance(node, Statement) and (
                node.value.op == "fold"
                or edges_in(*node.values)
                or any(is_indirect(touch.access) and touch.extents for touch in (node.write, *node.reads))
            ):
                raise NotStreamableError(f"line {node.place[1]} reduces, wraps round, or is indexed by an array")
        return Form(self.program, self.group, self.nodes(span), self.rounded, self.layouts, taps_inputs)

    def _make_pipeline(self, span: Span, taps_inputs: bool, depth: int, splits_sums: bool) -> Pipeline:
        return Pipeline(self._form(span, taps_inputs), depth, splits_sums)


def _rounded(statement: Statement, position: Position, is_fast: bool) -> Statement:
    streamed = line_of(position[0]).axis if len(position) > 1 else None

    def rounded(value: Expr) -> Expr:
        if is_fast and streamed is not None and (planes := _box_planes(value, streamed)):
            value = fastmath.regroup(value, planes.get, is_uniform)
        return settle(value, is_fast)

    return statement.reading({value: rounded(value) for value in statement.values})


def _box_planes(value: Expr, streamed: int) -> dict[Expr, int]:
    """For the arrays that are read at several points in each of several planes: each read's plane, from the middle."""
    found: dict[Buffer, dict[Expr, int]] = {}
    for access in accesses(value):
        for start, _, axis in lines_of(access):
            if axis == streamed:
                found.setdefault(access.attr, {})[access] = terms(start)[1]
    planes: dict[Expr, int] = {}
    for reads in found.values():
        numbers = list(reads.values())
        if sum(numbers.count(number) > 1 for number in set(numbers)) > 1:
            planes |= {access: 2 * number - min(numbers) - max(numbers) for access, number in reads.items()}
    return planes
