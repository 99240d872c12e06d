"""Reads `for` loops. One pass through the body stands for them all, once what it carries has settled."""

from __future__ import annotations

import ast
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.kernel.expr import FALSE, ZERO, Expr, cast, ceil_div, equal, walk
from hotloop.kernel.python import liveness
from hotloop.kernel.python.evaluator import Jump, NeedsConstantError
from hotloop.kernel.python.frames import Closure, Frame
from hotloop.kernel.python.jumps import LeaveIf
from hotloop.kernel.types import BOOL, INDEX
from hotloop.stencils.program import Buffer, Kind, Loop, Node, Rebind, accesses, statements
from hotloop.stencils.reader.arithmetic import convert, value_of
from hotloop.stencils.reader.library import Range
from hotloop.stencils.reader.values import Scalar, View, index_of, integer, is_number, kind_of, type_of

if TYPE_CHECKING:
    from hotloop.stencils.reader.reading import Reader

_SHORT = 8  # a loop this short that uses its variable is more likely over terms than over time
_MOST_UNROLLED = 128
_MOST_PEELED = 4
_UNSETTLED = (
    "This loop's variables keep changing type, shape or owner. "
    "Make its arrays before it, as copies, and write into them (`u[...] = new`)."
)

Path = tuple[Any, ...]  # a name, then the keys down to a value inside it


class _Retry(Exception):
    """The body must be read again, knowing more of what it carries."""


class _Unsettled(Exception):
    """The first pass leaves things in another form than it found them, so it cannot stand for the rest."""

    variables: dict[str, Any]  # as it left them


class CannotUnroll(UnsupportedError):
    """A loop ends on a value that is known only as the kernel runs."""


@dataclass(eq=False)
class _Pass:
    """The pass that is being recorded."""

    first_serial: int  # buffers from this one on were made in it
    exclusive: set[Buffer]  # the older ones that nothing names but what it carries


@dataclass
class _Carried:
    """What earlier attempts have shown to change from pass to pass."""

    numbers: set[Path] = field(default_factory=set)
    slots: set[Path] = field(default_factory=set)


def _leaves(value: Any, path: Path = (), seen: set[int] | None = None) -> Iterator[tuple[Path, Any]]:
    """The values inside containers. With `seen`, also those that closures hold."""
    if isinstance(value, Closure) and seen is not None:
        value = value.captured
    if not isinstance(value, tuple | list | dict):
        yield path, value
    elif seen is None or id(value) not in seen:
        if seen is not None:
            seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key), seen)


def _replaced(value: Any, change: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [_replaced(item, change, (*path, key)) for key, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return change(path, value)


class BodyReader(ABC):
    """Records a block that runs `count` times."""

    def __init__(self, reader: Reader, frame: Frame, assigned: set[str], live: set[str], count: Expr) -> None:
        self.reader, self.frame, self.assigned, self.live, self.count = reader, frame, assigned, live, count
        self.recorder = reader.recorder
        self.assumptions = self.recorder.assumptions
        self.aliases = self.recorder.program.aliases
        self.name, self.start = "pass", ZERO
        self.needed: set[str] = set()  # by the body, besides what is live after it
        self.own: set[Expr] = set()  # the counter and the carried numbers
        self.uses_spares = False  # the last resort, when only the running kernel can tell which array falls out of use
        self.may_stop = True
        self.depends_on_arrays = False  # whether a pass has been seen to end the loop on a value from an array

    @abstractmethod
    def one_pass(self, counter: Expr) -> Expr:
        """Gives the condition under which no other follows."""

    def run_to_exit(self, body: Sequence[ast.stmt]) -> Expr:
        """Gives the condition under which it breaks."""
        leave = body[-1] if isinstance(body[-1], LeaveIf) else None
        try:
            self.reader.run(body[:-1] if leave else body, self.frame)
        except Jump:
            raise NeedsConstantError("A long loop cannot be left by `return`. Use `break`.") from None
        return value_of(self.reader, self.reader.evaluate(leave.test, self.frame), BOOL) if leave else FALSE

    def read_primed(self) -> None:
        """For a block that may stop at any pass, so that none can be taken out of it."""
        carried = _Carried()
        while True:
            restore = self.checkpoint()
            try:
                return self._record(carried)
            except _Retry:
                restore()
            except _Unsettled as unsettled:
                restore()
                if not self._prime(unsettled.variables):
                    if self.uses_spares:
                        raise NeedsConstantError(_UNSETTLED) from None
                    self.uses_spares = True
                carried = _Carried()

    def _prime(self, after: dict[str, Any]) -> bool:
        """Gives names the form that a pass leaves them in, where no result can depend on that. Says whether it did."""
        variables, floats = (
            self.frame.variables,
            {buffer.type for buffer in self.recorder.given if buffer.type.kind == "f"},
        )

        def blank(_: Path, value: Any) -> Any:
            if not isinstance(value, View):
                return kind_of(value)(0) if is_number(value) else value
            array = self.recorder.allocate(
                value.buffer.type, value.buffer.shape, self.recorder.numpy_orders.get(value.buffer, ())
            )
            return View(self.reader, array.at(value.access.args), value.extents)

        changed = False
        for name in sorted(self.assigned & self.live & after.keys()):
            old, new = variables.get(name, variables), after[name]
            if old is variables:
                variables[name], changed = _replaced(new, blank), True
            elif is_number(old) and is_number(new) and kind_of(old) is not kind_of(new):
                kind = _wider(kind_of(old), kind_of(new))
                # Python's numbers take the precision of an array that they meet, and NumPy's do not.
                is_harmless = kind in (float, np.bool_) or floats <= {type_of(kind)} or name not in self.needed
                if kind is not kind_of(old) and is_harmless:
                    variables[name], changed = convert(self.reader, old, kind), True
        return changed

    def checkpoint(self) -> Callable[[], None]:
        block, variables, circles = self.recorder.block, dict(self.frame.variables), dict(self.aliases.circles)
        length, limits, hoisted = len(block), (self.start, self.count), len(self.recorder.outer or ())

        def restore() -> None:
            del block[length:]
            del (self.recorder.outer or [])[hoisted:]
            self.frame.variables.clear()
            self.frame.variables.update(variables)
            self.aliases.circles = dict(circles)
            self.start, self.count = limits

        return restore

    def _record(self, carried: _Carried) -> None:
        recorder, variables = self.recorder, self.frame.variables
        place = recorder.place()
        for name in [name for name in variables if name not in self.live | self.needed]:
            del variables[name]
        names = [name for name in variables if name in self.assigned & self.live]
        entry = self._enter({name: variables[name] for name in names}, carried)
        variables.update(entry)
        exclusive = self._exclusive(entry)

        counter = recorder.variable(self.name)
        self.own.add(counter)
        body: list[Node] = []
        outer_block, outer_pass = recorder.block, self.reader.recording
        recorder.block, recorder.counts[counter] = body, self.count
        self.reader.recording = this_pass = _Pass(next(recorder.program.serials), exclusive)
        is_outermost, hoisted = recorder.outer is None, [] if recorder.outer is None else recorder.outer
        recorder.outer, recorder.branches, exit = hoisted, recorder.branches + self.may_stop, None
        try:
            if (stops := self.one_pass(counter)) is not FALSE:
                self.depends_on_arrays = any(
                    statement.extents for statement in statements(body) if statement.value.op == "fold"
                )
                exit = recorder.hold(cast(stops, INDEX), "stops").attr
                recorder.program.counts.add(exit)
            if {name for name in variables if name in self.assigned & self.live} != set(names):
                raise _Unsettled
            before, after = dict(_leaves(entry)), dict(_leaves({name: variables[name] for name in names}))
            if before.keys() != after.keys():
                raise _Unsettled
            self._carry_numbers(before, after, carried)
            self._carry_arrays(before, after, carried, this_pass)
        except _Unsettled as unsettled:
            unsettled.variables = dict(variables)
            raise
        finally:
            recorder.outer, recorder.branches = None if is_outermost else hoisted, recorder.branches - self.may_stop
            recorder.block, self.reader.recording = outer_block, outer_pass
            del recorder.counts[counter]
        count = self.count
        if accesses(count):
            held = recorder.hold(count, "count").attr
            recorder.program.counts.add(held)
            count = held.variable
        recorder.block += [*(hoisted if is_outermost else ()), Loop(counter, count, body, place, exit)]
        for name in self.assigned:
            variables.pop(name, None)
        variables.update(entry)

    def _enter(self, values: dict[str, Any], carried: _Carried) -> dict[str, Any]:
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
            if path in carried.slots:
                held = value.buffer
                if held not in slots:
                    slots[held] = program.buffer(str(path[0]), Kind.SLOT, held.type, held.shape, held.order)
                    slots[held].family = family
                return View(self.reader, slots[held].at(value.access.args), value.extents)
            return value

        entry: dict[str, Any] = _replaced(values, change)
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
            for _, value in _leaves([scopes, self.reader.outer_values()], seen={id(self.frame.variables)})
            if isinstance(value, View)
        }
        outer = self.reader.recording
        return {
            value.buffer
            for _, value in _leaves(entry)
            if isinstance(value, View)
            and value.buffer not in shared
            and all(member.kind is not Kind.SLOT for member in self.aliases.circle(value.buffer))
            and (
                not isinstance(outer, _Pass)
                or value.buffer.serial > outer.first_serial
                or value.buffer in outer.exclusive
            )
        }

    def _carry_numbers(self, before: dict[Path, Any], after: dict[Path, Any], carried: _Carried) -> None:
        changed = set()
        for path, old in before.items():
            new = after[path]
            if old is new or (isinstance(old, View) and isinstance(new, View)):
                continue
            is_widened = self.may_stop and is_number(old) and is_number(new) and kind_of(new) in (bool, int, float)
            if kind_of(old) is not kind_of(new) and not (
                is_widened and _wider(kind_of(old), kind_of(new)) is kind_of(old)
            ):
                raise _Unsettled
            if isinstance(old, Scalar) and isinstance(new, Scalar) and old.expr is new.expr:
                continue
            if not isinstance(old, Scalar) and not isinstance(new, Scalar) and repr(old) == repr(new):
                continue
            if not is_number(old):
                raise _Unsettled
            changed.add(path)
        if not changed <= carried.numbers:
            carried.numbers |= changed
            raise _Retry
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

    def _carry_arrays(
        self, before: dict[Path, Any], after: dict[Path, Any], carried: _Carried, this_pass: _Pass
    ) -> None:
        """Ends the pass by giving each carried buffer the array that its variable has come to name."""
        becomes: dict[Buffer, Buffer] = {}
        for path, old in before.items():
            if isinstance(old, View):
                new = after[path]
                if not self._is_alike(old, new) or becomes.setdefault(old.buffer, new.buffer) is not new.buffer:
                    raise _Unsettled
        if len(set(becomes.values())) < len(becomes):
            raise _Unsettled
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
                if any(map(is_new, chain)) and not self.uses_spares:
                    raise _Unsettled
                needs_slot.update(members)
        paths = {path for path, old in before.items() if isinstance(old, View) and old.buffer in needs_slot}
        if not paths <= carried.slots:
            carried.slots |= paths
            raise _Retry
        if moves:
            self._rebind(moves)
        slots = [buffer for buffer in moves if buffer.kind is Kind.SLOT]
        made = {array for slot in slots for array in self.aliases.circle(slot) if is_made_here(array)}
        for array in sorted(made, key=lambda array: array.serial):
            self._keep_apart(array, [slot for slot in slots if slot in self.aliases.circle(array)])


class LoopReader(BodyReader):
    def __init__(self, reader: Reader, node: ast.For, numbers: Range, frame: Frame) -> None:
        span = index_of(numbers.stop) - index_of(numbers.start)
        count = ceil_div(span if numbers.step > 0 else -span, abs(numbers.step))
        super().__init__(reader, frame, liveness.assigned(node), frame.live_at_loops[node], count)
        self.node, self.name, self.start, self.step = (
            node,
            ast.unparse(node.target),
            index_of(numbers.start),
            numbers.step,
        )
        self.may_stop = isinstance(node.body[-1], LeaveIf)
        self.needed = liveness.live_before(node.body, set()) - liveness.assigned(node.target)

    def read(self) -> None:
        uses_variable = liveness.assigned(self.node.target) & set().union(*map(liveness.read, self.node.body))
        start_again = self.checkpoint()
        if self.count.op == "const" and self.count.attr <= (_SHORT if uses_variable else 2):
            try:
                return self._unroll()
            except CannotUnroll:
                start_again()
        if self.may_stop:
            try:
                return self.read_primed()
            except NeedsConstantError as error:
                start_again()
                return self._unroll(error)
        carried = _Carried()
        peeled = 0
        while True:
            restore = self.checkpoint()
            try:
                self._record(carried)
                break
            except _Retry:
                restore()
            except _Unsettled as unsettled:
                restore()
                is_stuck = peeled == _MOST_PEELED or not self.assumptions.is_known(self.count)
                if is_stuck and self._prime(unsettled.variables):
                    carried = _Carried()
                    continue
                if is_stuck and not self.uses_spares:
                    start_again()
                    self.uses_spares, peeled, carried = True, 0, _Carried()
                    continue
                if is_stuck:
                    return self._unroll(NeedsConstantError(_UNSETTLED))
                if not self.assumptions.holds(self.count > 0):
                    break
                self.one_pass(ZERO)
                self.start, self.count, peeled, carried = self.start + self.step, self.count - 1, peeled + 1, _Carried()
            except NeedsConstantError as error:
                restore()
                if error.value is not None and not self.own.intersection(walk(error.value)):
                    raise
                return self._unroll(error)
            except (ArithmeticError, LookupError, TypeError, ValueError, AssertionError):
                restore()
                if self.assumptions.is_known(self.count) and not self.assumptions.holds(self.count > 0):
                    break  # the plain function never gets there
                raise
        return self.reader.run(self.node.orelse, self.frame)

    def _unroll(self, obstacle: NeedsConstantError | None = None) -> None:
        if obstacle is not None and not self.assumptions.is_known(self.count):
            obstacle.value = self.count  # unrolling an outer loop may make it known
            raise obstacle
        if obstacle is not None and self.assumptions.sample(self.count) > _MOST_UNROLLED:
            raise obstacle
        indices = (self.start + self.step * done for done in range(self.assumptions.pin(self.count)))
        self.reader.unroll(self.node, (integer(self.reader, index) for index in indices), self.frame)

    def one_pass(self, counter: Expr) -> Expr:
        self.reader.bind(self.node.target, integer(self.reader, self.start + counter * self.step), self.frame)
        return self.run_to_exit(self.node.body)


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


def _wider(a: type, b: type) -> type:
    if {a, b} <= {bool, int, float}:
        return max(a, b, key=[bool, int, float].index)
    return np.result_type(a(0), b(0)).type


def _state_type(kind: type) -> Any:
    return INDEX if kind is int else type_of(kind)
