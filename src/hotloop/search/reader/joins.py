"""Brings together the values that a name has on different paths: after a branch, and around a loop.

That is put off until the name is read, so a name that is not needed costs nothing and is not refused. The statements
then go into gaps that were left for them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.kernel import ir
from hotloop.kernel.expr import Expr, const
from hotloop.kernel.python.frames import Closure, Frame
from hotloop.search import records
from hotloop.search.layout import Form
from hotloop.search.reader import numbers
from hotloop.search.reader.arrays import Array
from hotloop.search.reader.numbers import Kind, Number
from hotloop.search.reader.recorder import Draft, PathEnded, Recorder
from hotloop.search.reader.sequences import Span, Stream
from hotloop.search.reader.storage import Storage

UNSET: Any = object()
IS_SET = "?"  # after a name, it makes the name of a flag for whether that has been assigned
State = list[dict[str, Any]]  # the variables of each frame

_SHARED = (
    "This array is one of several that a name may stand for, so it cannot be written any more. "
    "Use .copy() where the name is set."
)


class Deferred:
    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make

    @cached_property
    def value(self) -> Any:
        return self._make()


def forced(value: Any) -> Any:
    return value.value if isinstance(value, Deferred) else value


@dataclass
class _Arrival:
    gap: Draft
    state: State
    value: Any
    time: int


def freeze(array: Array, since: int) -> None:
    """A copy is to stand for the array, which is right only as long as neither changes."""
    sources = [] if array.storage is None or array.storage.is_constant else [array.storage]
    for storage, time in [*((storage, since) for storage in sources), *array.stand_ins]:
        _freeze_storage(storage, time)


def _freeze_storage(storage: Storage, since: int) -> None:
    if storage.written > since:
        raise UnsupportedError(_SHARED)
    storage.refusal = storage.refusal or _SHARED


def _common_form(name: str, arrays: Sequence[Any]) -> Form:
    shapes = {tuple(map(operator.index, array.shape)) if isinstance(array, Array) else None for array in arrays}
    if len(shapes) > 1 or None in shapes:
        raise UnsupportedError(f"{name} must be an array of the same shape on every path.")
    return Form(tuple(map(operator.index, arrays[0].shape)), np.result_type(*(array.dtype for array in arrays)))


def _same_leaves(name: str, values: Sequence[Any]) -> list[dict[str, Any]]:
    found = [dict(records.leaves(value, name)) for value in values]
    if any(each.keys() != found[0].keys() for each in found):
        raise _differs(name, values)
    return found


def _differs(name: str, values: Sequence[Any]) -> UnsupportedError:
    shown = " or ".join(dict.fromkeys(map(numbers.describe, values)))
    return UnsupportedError(
        f"{name} can be {shown} here, depending on the node. Only numbers, arrays and tuples of them may vary, and "
        "they must keep their form: use -1, say, in place of None."
    )


class Join:
    """The end of a construct, and the paths that reach it."""

    def __init__(self, recorder: Recorder, frames: Sequence[Frame], name: str) -> None:
        self.recorder, self.frames, self.label = recorder, list(frames), recorder.label(name)
        self.before, self.start, self.entry = recorder.gap(), recorder.now(), self.state()
        self.arrivals: list[_Arrival] = []
        self.jumps = 0
        self._arrays: dict[tuple[int, ...], Array] = {}

    def state(self) -> State:
        return [dict(frame.variables) for frame in self.frames]

    def restore(self, state: State) -> None:
        for frame, variables in zip(self.frames, state, strict=True):
            frame.variables.clear()
            frame.variables.update(variables)

    def arrive(self, value: Any = None) -> None:
        self.arrivals.append(_Arrival(self.recorder.gap(), self.state(), value, self.recorder.now()))

    def jump(self, value: Any = None) -> PathEnded:
        self.arrive(value)
        self.jumps += 1
        self.recorder.emit(ir.Leave(self.label))
        return PathEnded()

    def resume(self, is_inline: bool) -> Any:
        """Goes on after the construct, and gives its value. It `is_inline` if the one path's variables are in scope."""
        arrivals = self.arrivals
        if not arrivals:
            raise PathEnded
        if is_inline:
            self.restore(arrivals[0].state)
            return arrivals[0].value
        state: State = []
        for depth, entry in enumerate(self.entry):
            names = dict.fromkeys(name for arrival in arrivals for name in arrival.state[depth])
            options = {name: [arrival.state[depth].get(name, UNSET) for arrival in arrivals] for name in names}
            state.append({name: self._later(name, found, entry.get(name, UNSET)) for name, found in options.items()})
        self.restore(state)
        return self._merged("the result", [arrival.value for arrival in arrivals])

    def _later(self, name: str, options: list[Any], before: Any) -> Any:
        return before if all(option is before for option in options) else Deferred(lambda: self._merged(name, options))

    def _merged(self, name: str, options: list[Any]) -> Any:
        paths = [(arrival, forced(option)) for arrival, option in zip(self.arrivals, options, strict=True)]
        arrivals, values = zip(*([path for path in paths if path[1] is not UNSET] or paths), strict=True)
        found = _same_leaves(name, values)
        return records.mapped(values[0], name, lambda key, _: self._leaf(key, arrivals, [each[key] for each in found]))

    def _leaf(self, name: str, arrivals: Sequence[_Arrival], options: list[Any]) -> Any:
        recorder, first = self.recorder, options[0]
        if all(map(numbers.is_number, options)):
            if not any(isinstance(option, Number) for option in options) and len({*map(repr, options)}) == 1:
                return first
            type = numbers.type_of(recorder, max(map(numbers.kind_of, options)))
            variable = recorder.variable(name, type)
            self.before.append(ir.Declare(variable, const(0, type)))
            for arrival, option in zip(arrivals, options, strict=True):
                with recorder.into(arrival.gap):
                    recorder.emit(ir.assign(variable, numbers.widened(recorder, option, type)))
            return numbers.hull(recorder, variable, options)
        is_one = all(option is first for option in options)
        if isinstance(first, Array):
            if is_one and first.made < self.start:
                return first
            if (key := tuple(map(id, options))) not in self._arrays:
                self._arrays[key] = self._array(name, arrivals, options)
            return self._arrays[key]
        if isinstance(first, list) and (not is_one or any(isinstance(item, Number | Array) for item in first)):
            raise UnsupportedError(f"{name} is a list that differs between paths. Make it first, and then append.")
        if not is_one or isinstance(first, Span | Stream | Closure):
            raise _differs(name, options)
        return first

    def _array(self, name: str, arrivals: Sequence[_Arrival], options: list[Array]) -> Array:
        with self.recorder.into(self.before):
            storage = Storage.new(self.recorder, name, _common_form(name, options))
        for arrival, option in zip(arrivals, options, strict=True):
            if option.born < self.start or option.stand_ins or (option.storage and option.storage.refusal):
                storage.refusal = (option.storage and option.storage.refusal) or _SHARED
            freeze(option, arrival.time)
            with self.recorder.into(arrival.gap):
                option.copy_to(storage)
        storage.written = arrivals[-1].time
        for option in options:
            option.stand_ins.append((storage, storage.written))
            if option.born < self.start and option.storage:
                storage.sources += [option.storage, *option.storage.sources]
        merged = Array.on(storage)
        merged.is_list, merged.born, merged.made = options[0].is_list, self.start, self.start
        return merged


@dataclass
class LoopGaps:
    before: Draft
    head: Draft  # at the start of each pass
    back: Draft  # at its end
    after: Draft
    start: int


class Carried:
    """A name that a loop assigns."""

    def __init__(self, recorder: Recorder, gaps: LoopGaps, site: Hashable, name: str, initial: Any) -> None:
        self.recorder, self.gaps, self.site, self.name, self._initial = recorder, gaps, site, name, initial
        self.at_head = Deferred(lambda: self._read(gaps.head))
        self.at_end = Deferred(lambda: self._read(gaps.after))
        self._example: Any = UNSET
        self._cells: dict[str, Any] | None = None  # by leaf: a variable and its kind, an array, or what cannot change
        self._last: Any = UNSET
        self._is_closed = self._is_fed = False

    def close(self, last: Any) -> None:
        """Takes its value at the end of a pass."""
        self._last, self._is_closed = last, True
        self._feed()

    def _hint(self, leaf: str) -> Hashable:
        return ("carried", self.site, leaf)

    def _read(self, gap: Draft) -> Any:
        initial = forced(self._initial)  # first, since an outer loop's value may need this one's in its turn
        if self._cells is None:
            self._example = 0 if initial is UNSET else initial
            if initial is UNSET and isinstance(self._last, tuple):
                self._example = records.mapped(self._last, self.name, lambda *_: 0)
            with self.recorder.into(self.gaps.before):
                self._cells = {name: self._cell(name, leaf) for name, leaf in records.leaves(self._example, self.name)}
        cells = self._cells

        def current(name: str, _: Any) -> Any:
            if not isinstance(cell := cells[name], tuple):
                return cell
            with self.recorder.into(gap):
                return numbers.stored(self.recorder, self.recorder.declare(name, cell[0]), cell[1])

        value = records.mapped(self._example, self.name, current)
        if gap is self.gaps.head:
            self.at_head.value = value  # the end of a pass may refer to it
        self._feed()
        return value

    def _cell(self, name: str, leaf: Any) -> Any:
        recorder, hint = self.recorder, self.recorder.hints.known.get(self._hint(name))
        if leaf is True and name.endswith(IS_SET):
            return leaf
        if numbers.is_number(leaf):
            kind = max(numbers.kind_of(leaf), hint or Kind.BOOLEAN)
            variable = recorder.declare(name, numbers.storable(recorder, leaf, kind))
            del recorder.origins[variable]
            return variable, kind
        if not isinstance(leaf, Array) or hint is None:
            return leaf
        freeze(leaf, self.gaps.start)
        copy = leaf.in_storage(hint)
        assert copy.storage
        copy.storage.refusal = f"{name} is given a new array in each pass, so it cannot be written. Copy it first."
        copy.storage.written = copy.born = copy.made = self.gaps.start
        return copy

    def _feed(self) -> None:
        if self._cells is None or not self._is_closed or self._is_fed:
            return
        self._is_fed = True
        if (last := forced(self._last)) is UNSET:
            return
        for name, leaf in _same_leaves(self.name, [self._example, last])[1].items():
            if (cell := self._cells[name]) is leaf:
                continue
            if isinstance(cell, tuple) and numbers.is_number(leaf):
                self._feed_number(name, cell[0], cell[1], leaf)
            elif isinstance(cell, Array):
                self._feed_array(name, cell, leaf)
            else:
                raise _differs(name, [0 if isinstance(cell, tuple) else cell, leaf])

    def _feed_number(self, name: str, variable: Expr, kind: Kind, last: Any) -> None:
        if numbers.kind_of(last) > kind:
            return self.recorder.hints.learn(self._hint(name), numbers.kind_of(last))
        with self.recorder.into(self.gaps.back):
            self.recorder.emit(ir.assign(variable, numbers.storable(self.recorder, last, kind)))

    def _feed_array(self, name: str, cell: Array, last: Any) -> None:
        hints, form = self.recorder.hints, _common_form(name, [cell, last])
        hints.learn(self._hint(name), form.dtype)
        if hints.are_new:
            return
        assert cell.storage
        if last.born < self.gaps.start:
            freeze(last, self.gaps.start)
        for source in last.storage.sources if last.storage else ():
            if source.born < self.gaps.start and not source.is_constant:
                _freeze_storage(source, self.gaps.start)
        # Through a copy that is made before any name is set, since the new array may be read from the old ones.
        with self.recorder.into([]) as first:
            last = last.in_storage(form.dtype)
        self.gaps.back.insert(0, first)
        with self.recorder.into(self.gaps.back):
            last.copy_to(cell.storage)
