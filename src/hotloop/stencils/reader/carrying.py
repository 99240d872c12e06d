"""Hands on, from one pass of a loop to the next, the numbers that change and the arrays that are renamed."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any

from hotloop.kernel.expr import Expr, cast, equal
from hotloop.kernel.python.frames import Frame
from hotloop.kernel.types import INDEX
from hotloop.stencils.program import Buffer, Kind, Loop, Rebind
from hotloop.stencils.reader.arithmetic import value_of
from hotloop.stencils.reader.forms import Path, Unsettled, leaves, replaced
from hotloop.stencils.reader.values import Scalar, View, is_number, kind_of, type_of

if TYPE_CHECKING:
    from hotloop.stencils.reader.reading import Reader


class Retry(Exception):
    """The body must be read again, knowing more of what it carries."""


@dataclass(eq=False)
class Pass:
    """The pass that is being recorded."""

    first_serial: int  # buffers from this one on were made in it
    exclusive: set[Buffer]  # the older ones that nothing names but what it carries


@dataclass
class Carried:
    """What earlier attempts have shown to change from pass to pass."""

    numbers: set[Path] = field(default_factory=set)
    slots: set[Path] = field(default_factory=set)


class Carrier:
    def __init__(self, reader: Reader, frame: Frame) -> None:
        self.reader, self.frame, self.recorder = reader, frame, reader.recorder
        self.assumptions, self.aliases = self.recorder.assumptions, self.recorder.program.aliases
        self.own: set[Expr] = set()  # the counter and the carried numbers
        self.is_branch = False  # whether it has one pass at most
        self.uses_spares = False  # the last resort, when only the running kernel can tell which array falls out of use

    def _enter(self, values: dict[str, Any], carried: Carried) -> dict[str, Any]:
        """Puts the numbers that change into variables, and the arrays that need it into slots."""
        program = self.recorder.program
        slots: dict[Buffer, Buffer] = {}
        family = object()

        def change(path: Path, value: Any) -> Any:
            if path in carried.numbers:
                kind = kind_of(value)
                variable = self.recorder.hold(value_of(self.reader, value, _state_type(kind)), str(path[0]))
                self.own.add(variable)
                return Scalar(self.reader, variable, kind)
            if path in carried.slots and isinstance(value, View):
                held = value.buffer
                if held not in slots:
                    slots[held] = program.buffer(str(path[0]), Kind.SLOT, held.type, held.shape, held.order)
                    slots[held].family = family
                return View(self.reader, slots[held].at(value.access.args), value.extents)
            return value

        entry: dict[str, Any] = replaced(values, change)
        if slots:
            self._rebind({slot: held for held, slot in slots.items()})
        return entry

    def _rebind(self, sources: dict[Buffer, Buffer]) -> None:
        self.recorder.block.append(self.aliases.join(Rebind(tuple(sources), tuple(sources.values()))))

    def _keep_apart(self, array: Buffer, slots: list[Buffer]) -> None:
        """While a slot holds the array that the next pass is to make anew, trades that array for a spare."""
        recorder = self.recorder
        is_held = reduce(operator.or_, (equal(slot.tag, array.tag) for slot in slots))
        for _ in slots:
            spare = recorder.program.buffer(array.name, Kind.ALLOCATED, array.type, array.shape, array.order)
            trade = self.aliases.join(Rebind((array, spare), (spare, array)))
            recorder.block.append(Loop(recorder.variable("trade"), cast(is_held, INDEX), [trade], recorder.place()))
        array.family = slots[0].family

    def _exclusive(self, entry: dict[str, Any]) -> set[Buffer]:
        others = {name: value for name, value in self.frame.variables.items() if name not in entry}
        scopes = [others, *(frame.variables for frame in self.reader.frames if frame is not self.frame)]
        shared = {
            value.buffer
            for _, value in leaves([scopes, self.reader.outer_values()], seen={id(self.frame.variables)})
            if isinstance(value, View)
        }
        outer = self.reader.recording
        return {
            value.buffer
            for _, value in leaves(entry)
            if isinstance(value, View)
            and value.buffer not in shared
            and all(member.kind is not Kind.SLOT for member in self.aliases.circle(value.buffer))
            and (
                not isinstance(outer, Pass)
                or value.buffer.serial > outer.first_serial
                or value.buffer in outer.exclusive
            )
        }

    def _changed_numbers(self, before: dict[Path, Any], after: dict[Path, Any]) -> set[Path]:
        if before.keys() != after.keys():
            raise Unsettled
        changed = set()
        for path, old in before.items():
            new = after[path]
            if old is new or (isinstance(old, View) and isinstance(new, View)):
                continue
            if kind_of(old) is not kind_of(new):
                raise Unsettled
            if isinstance(old, Scalar) and isinstance(new, Scalar) and old.expr is new.expr:
                continue
            if not isinstance(old, Scalar) and not isinstance(new, Scalar) and repr(old) == repr(new):
                continue
            if not is_number(old):
                raise Unsettled
            changed.add(path)
        return changed

    def _carry_numbers(self, before: dict[Path, Any], after: dict[Path, Any], carried: Carried) -> None:
        changed = self._changed_numbers(before, after)
        if not changed <= carried.numbers:
            carried.numbers |= changed
            raise Retry
        paths = [path for path in before if path in changed]
        values = [self.recorder.hold(value_of(self.reader, after[path], before[path].expr.type)) for path in paths]
        for path, value in zip(paths, values, strict=True):
            self.recorder.emit(before[path].expr, value, ())

    def _is_alike(self, old: View, new: View) -> bool:
        if old.access.type != new.access.type or old.ndim != new.ndim or len(old.access.args) != len(new.access.args):
            return False
        pairs = zip(
            (*old.access.args, *old.extents, *old.buffer.shape),
            (*new.access.args, *new.extents, *new.buffer.shape),
            strict=True,
        )
        return all(self.assumptions.is_known(a - b) and self.assumptions.same(a, b) for a, b in pairs)

    def _carry_arrays(self, before: dict[Path, Any], after: dict[Path, Any], carried: Carried, this_pass: Pass) -> None:
        """Ends the pass by giving each carried buffer the array that its variable has come to name."""
        becomes: dict[Buffer, Buffer] = {}
        for path, old in before.items():
            if isinstance(old, View):
                new = after[path]
                if not self._is_alike(old, new) or becomes.setdefault(old.buffer, new.buffer) is not new.buffer:
                    raise Unsettled
        if len(set(becomes.values())) < len(becomes):
            raise Unsettled
        moves = {old: new for old, new in becomes.items() if old is not new}

        def is_made_here(buffer: Buffer) -> bool:
            return buffer.serial > this_pass.first_serial and buffer.kind is Kind.ALLOCATED

        def is_new(buffer: Buffer) -> bool:
            return any(map(is_made_here, self.aliases.circle(buffer)))

        def is_ours(buffer: Buffer) -> bool:
            return all(member.kind is Kind.ALLOCATED for member in self.aliases.circle(buffer))

        needs_slot: set[Buffer] = set()
        for chain in _chains(moves):
            *members, last = chain
            # Buffers themselves may trade arrays only if nothing else can name them, as a global may the caller's.
            can_trade = this_pass.exclusive.issuperset(members) and all(map(is_ours, chain))
            if can_trade and is_made_here(last):
                moves[last] = chain[0]  # the array that falls out of use is the next pass's new one
            elif not (can_trade and last is chain[0]):
                if any(map(is_new, chain)) and not (self.uses_spares or self.is_branch):
                    raise Unsettled
                needs_slot.update(members)
        paths = {path for path, old in before.items() if isinstance(old, View) and old.buffer in needs_slot}
        if not paths <= carried.slots:
            carried.slots |= paths
            raise Retry
        if moves:
            self._rebind(moves)
        if self.is_branch:
            return  # only a loop round it can make an array anew, and that loop sees to it
        slots = [buffer for buffer in moves if buffer.kind is Kind.SLOT]
        made = {array for slot in slots for array in self.aliases.circle(slot) if is_made_here(array)}
        for array in sorted(made, key=lambda array: array.serial):
            self._keep_apart(array, [slot for slot in slots if slot in self.aliases.circle(array)])


def _chains(moves: dict[Buffer, Buffer]) -> list[list[Buffer]]:
    """Follows the moves from each buffer that nothing moves to, then round each cycle."""
    chains: list[list[Buffer]] = []
    left = dict(moves)
    for head in sorted(moves, key=lambda buffer: buffer in moves.values()):
        if head in left:
            chains.append([head])
            while chains[-1][-1] in left:
                chains[-1].append(left.pop(chains[-1][-1]))
    return chains


def _state_type(kind: type) -> Any:
    return INDEX if kind is int else type_of(kind)
