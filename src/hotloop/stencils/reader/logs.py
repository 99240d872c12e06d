"""Lists that grow from step to step, as of snapshots. Each `append` fills arrays, which become the list afterwards."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.kernel.expr import TRUE, ZERO, Expr, cast, least
from hotloop.kernel.python.host import Source
from hotloop.kernel.types import I64, INDEX
from hotloop.stencils.program import MOST_AXES, Buffer, Kind, Statement, statements
from hotloop.stencils.reader.arithmetic import value_of
from hotloop.stencils.reader.capacity import capacity
from hotloop.stencils.reader.forms import Path, leaves
from hotloop.stencils.reader.values import Operations, Scalar, Unreadable, View, is_number, kind_of, type_of

JOINING = (np.array, np.asarray, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack, np.concatenate, tuple)
_MOST_LOGS = 64  # each costs a reading
_LONG = 128  # a caller's list with more items is likely an earlier call's log, and slow to take in

Site = tuple[str, int, int] | Source  # the file, line and column that make a list, or else the caller's list


class ListGrows(Exception):
    """The function must be read again, with a log for the list that is made here."""

    def __init__(self, site: Site) -> None:
        self.site = site


class ListUseError(UnsupportedError):
    """A log is used in a way that only a plain list can be."""

    site: Site


@dataclass(eq=False)
class Append:
    """One `append` of the recorded program, however often it runs."""

    item: Any
    columns: dict[Path, Buffer]  # for each array or number in the item, with a first axis for the passes
    places: Buffer  # where in the list each item goes
    taken: Buffer
    outermost: Expr | None  # the counter of the loop that it is in
    mark: Statement  # which is in the program unless its pass was read again


@dataclass(eq=False, repr=False)
class Joined(Unreadable):
    """A function of a finished log, which the host calls."""

    operations: Operations
    log: Log
    function: Callable[[list[Any]], Any]

    def refuse(self) -> NoReturn:
        self.log.refuse()


@dataclass(eq=False, repr=False)
class Log(Unreadable):
    operations: Operations
    site: Site
    total: Buffer
    appends: list[Append] = field(default_factory=list)
    is_closed: bool = False
    is_joined_early: bool = False
    _joins: dict[Hashable, Joined] = field(default_factory=dict)  # so that two branches can give the same

    ATTRIBUTES = ("append", "extend")

    def refuse(self) -> NoReturn:
        error = ListUseError(
            "A list that grows from step to step can only be appended to, counted, and returned, as it is or through "
            "np.array or np.stack. Compute with it after the call, or fill an array instead."
        )
        error.site = self.site
        raise error

    @property
    def length(self) -> Any:
        operations, recorder = self.operations, self.operations.recorder
        added = Scalar(operations, recorder.hold(self.total.whole), int)
        if isinstance(self.site, Source):
            return added + operations.adopt(recorder.host.apply(len, self.site), "length")
        return added

    def __getitem__(self, key: Any) -> Any:
        """Only the number that has just been appended."""
        if type(key) is not int or key != -1 or not self.appends:
            self.refuse()
        last = self.appends[-1]
        return last.item if is_number(last.item) and last.mark in self.operations.recorder.block else self.refuse()

    def __iadd__(self, items: Any) -> Log:
        self.extend(items)
        return self

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def append(self, item: Any) -> None:
        operations, recorder = self.operations, self.operations.recorder
        if self.is_closed:
            self.refuse()
        if recorder.reached is not TRUE:
            raise UnsupportedError("A list cannot be appended to inside a condition. Do it under an `if`.")
        parts = {path: leaf for path, leaf in leaves(item) if not isinstance(leaf, str | None)}
        if not all(is_number(x) or (isinstance(x, View) and x.ndim < MOST_AXES) for x in parts.values()):
            raise UnsupportedError("Such a list can take only arrays, numbers, strings, and tuples or dicts of them.")
        operations.freeze(item)
        shapes = {path: leaf.extents if isinstance(leaf, View) else () for path, leaf in parts.items()}
        types = {path: x.access.type if isinstance(x, View) else type_of(kind_of(x)) for path, x in parts.items()}
        room = capacity(recorder, [(shapes[path], types[path]) for path in parts])
        taken = _counter(operations, "taken")
        row = least(taken.whole, room - 1)  # what overflows is reported when the call ends

        def column(value: Expr, extents: tuple[Expr, ...]) -> Buffer:
            buffer = recorder.program.buffer("list", Kind.ALLOCATED, value.type, (room, *extents))
            recorder.emit(buffer.at((row, *buffer.whole.args[: len(extents)])), value, extents)
            return buffer

        columns = {}
        for path, leaf in parts.items():
            for extent in shapes[path]:
                recorder.assumptions.sample(extent)  # it must not change from step to step
            columns[path] = column(value_of(operations, leaf, types[path], shapes[path]), shapes[path])
            if isinstance(leaf, View):
                recorder.listed[statements(recorder.block[-1:])[0]] = leaf.buffer
        places = column(cast(self.total.whole, I64), ())
        for counter in (self.total, taken):
            recorder.emit(counter.whole, counter.whole + 1, ())
        outermost, (mark,) = next(iter(recorder.counts), None), statements(recorder.block[-1:])
        self.appends.append(Append(item, columns, places, taken, outermost, mark))

    def joined(self, function: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any]) -> Joined:
        is_plain = all(isinstance(x, int | str | type | np.dtype | None) for x in (*arguments, *keywords.values()))
        if function not in JOINING or not is_plain or isinstance(self.site, Source):
            self.refuse()
        self.is_closed = True
        self.is_joined_early |= self.operations.recorder.is_repeating  # unless a `return` moves it to the end
        joined = Joined(self.operations, self, lambda items: function(items, *arguments, **keywords))
        return self._joins.setdefault((function, repr(arguments), repr(keywords)), joined)


def _counter(operations: Operations, name: str) -> Buffer:
    recorder = operations.recorder
    counter = recorder.program.buffer(name, Kind.SCALAR, INDEX, ())
    recorder.first.append(Statement(counter.whole, ZERO, (), recorder.place()))
    return counter


def _new_log(operations: Operations, site: Site, items: list[Any]) -> Log:
    log = Log(operations, site, _counter(operations, "length"))
    log.extend(items)
    return log


class Lists:
    """Tells which lists are logs. `growing` has those that have been seen to grow, with False if a log would not do."""

    def __init__(self, operations: Operations, growing: Mapping[Site, bool]) -> None:
        self.operations, self.growing = operations, growing
        self.callers: dict[Source, Log] = {}
        self._sites: dict[int, Site] = {}  # of the plain lists that could be logs

    def made(self, items: list[Any], site: Site) -> Log | None:
        if self.growing.get(site):
            return _new_log(self.operations, site, items)
        self._sites[id(items)] = site
        return None

    def given(self, source: Source) -> Log | None:
        host = self.operations.recorder.host
        if len(source.sample) > _LONG and self._is_new(source):
            raise ListGrows(source)
        for site, is_log in self.growing.items():
            if is_log and isinstance(site, Source) and host.pin(host.apply(operator.is_, site, source)):
                if site not in self.callers:
                    self.callers[site] = _new_log(self.operations, site, [])
                return self.callers[site]
        return None

    def note_growth(self, items: Any, source: Source | None, is_in_loop: bool) -> None:
        site = source or (self._sites.get(id(items)) if is_in_loop else None)
        if type(items) is list and site and self._is_new(site):
            raise ListGrows(site)

    def _is_new(self, site: Site) -> bool:
        """Each reading has its own source for a global, so it is the lists that are compared."""
        is_seen = isinstance(site, Source) and any(getattr(old, "sample", None) is site.sample for old in self.growing)
        return not is_seen and site not in self.growing and len(self.growing) < _MOST_LOGS
