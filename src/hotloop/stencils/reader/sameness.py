"""Tells whether two arrays, each as it was at some point of the program, are sure to hold the same values."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from hotloop.errors import UnsupportedError
from hotloop.kernel.expr import Expr
from hotloop.kernel.python.messages import locate
from hotloop.stencils.program import Aliases, Buffer, Kind, Node, Statement, accesses, written
from hotloop.stencils.reader.values import View

_DEEPEST = 16  # statements that are looked through


@dataclass(frozen=True, eq=False)
class Moment:
    """An array, after the first `position` nodes of a block."""

    view: View
    block: list[Node]
    position: int


def now(view: View) -> Moment:
    block = view.operations.recorder.block
    return Moment(view, block, len(block))


def are_same(a: Moment, b: Moment) -> bool:
    recorder = a.view.operations.recorder
    if a.view.ndim != b.view.ndim or not all(map(recorder.assumptions.same, a.view.extents, b.view.extents)):
        return False
    if a.block is b.block:
        numbering = _Numbering(a.block, recorder.program.aliases)
        return numbering.of(a.view.access, a.position) == numbering.of(b.view.access, b.position)
    if a.view.access is not b.view.access:
        return False
    a.view.operations.promises += [
        Promise(moment, moment.block[: moment.position][-1:], recorder.place()) for moment in (a, b)
    ]
    return True


@dataclass(frozen=True, eq=False)
class Promise:
    """That a mask is not written from some moment on. In a loop, only the rest of the reading can tell."""

    moment: Moment
    anchor: list[Node]  # the node before that moment, which is gone if that attempt at a loop has been given up
    place: tuple[str, int]

    def check(self) -> None:
        view, block, position = self.moment.view, self.moment.block, self.moment.position
        aliases, changed = view.operations.recorder.program.aliases, written(block[position:])
        is_kept = block[:position][-1:] == self.anchor
        if is_kept and any(aliases.may_share(read.attr, other) for read in accesses(view.access) for other in changed):
            refusal = UnsupportedError(
                "These values were selected outside this loop or branch, by a mask that has changed or will. "
                "Keep a whole array instead, and choose with np.where."
            )
            locate(refusal, *self.place)
            raise refusal


class _Numbering:
    """Gives equal numbers to expressions that are made in the same way from the same contents."""

    def __init__(self, block: list[Node], aliases: Aliases) -> None:
        self.block, self.aliases = block, aliases
        self.numbers: dict[Hashable, int] = {}
        self.done: dict[tuple[Expr, int, int], int] = {}

    def of(self, value: Expr, position: int, depth: int = 0) -> int:
        if (value, position, depth) not in self.done:
            self.done[value, position, depth] = self._number(value, position, depth)
        return self.done[value, position, depth]

    def _number(self, value: Expr, position: int, depth: int) -> int:
        last = None
        if value.op == "read":
            last = next((at for at in reversed(range(position)) if self._may_change(self.block[at], value.attr)), None)
            if last is not None and depth < _DEEPEST and not accesses(*value.args):
                writer = self.block[last]
                if isinstance(writer, Statement) and _defines(writer, value.attr):
                    return self.of(writer.value_at(value.args), last, depth + 1)
        parts = tuple(self.of(arg, position, depth) for arg in value.args)
        return self.numbers.setdefault(
            (value.op, value.type, value.attr, parts, last) if parts else (value, last), len(self.numbers)
        )

    def _may_change(self, node: Node, buffer: Buffer) -> bool:
        return any(
            self.aliases.may_share(buffer, other) or self._may_hold(buffer, other) or self._may_hold(other, buffer)
            for other in written([node])
        )

    def _may_hold(self, slot: Buffer, array: Buffer) -> bool:
        """What a slot holds in later passes is not known until its loop has been read."""
        if slot.kind is not Kind.SLOT or array.kind is Kind.SCALAR:
            return False
        is_newer = array.kind is Kind.ALLOCATED and array.serial > slot.serial and array not in self.aliases.circles
        return not is_newer and (slot.type == array.type or bool(self.aliases.overlaps))


def _defines(statement: Statement, buffer: Buffer) -> bool:
    return statement.target is buffer.whole and statement.extents == buffer.shape and statement.value.op != "fold"
