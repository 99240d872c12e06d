"""How a function's return value is put together after the kernel has run."""

from __future__ import annotations

import copy
import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.kernel.expr import ZERO, Expr, const, factor_of
from hotloop.kernel.python.host import Source
from hotloop.kernel.python.outside import Outside
from hotloop.stencils.program import Buffer, Kind, Statement, statements
from hotloop.stencils.reader import masks
from hotloop.stencils.reader.log_items import items_of, joined, merged
from hotloop.stencils.reader.logs import Joined, Log
from hotloop.stencils.reader.mixed import Mixed
from hotloop.stencils.reader.recorder import Recorder
from hotloop.stencils.reader.values import Scalar, View, is_number
from hotloop.targets.choice import to_numpy


@dataclass(frozen=True)
class Result:
    """`build` takes the final array of each buffer in `needs`, and the value of each source."""

    build: Callable[..., Any]
    needs: Sequence[Buffer | Source | Result] = ()
    is_view: bool = False  # of the first buffer that it needs
    is_rows: bool = False  # it needs an array and how many of its first rows are filled, and gives those
    joins_list: bool = False  # it needs a list, and gives what a function such as `np.stack` makes of it
    is_deferred: bool = False  # it builds a function that has effects, and then gives the return value


Getter = Callable[[Any], Any]


def sources_of(result: Buffer | Source | Result) -> list[Source]:
    if isinstance(result, Result):
        return [source for need in result.needs for source in sources_of(need)]
    return [result] if isinstance(result, Source) else []


def builder(
    result: Buffer | Source | Result,
    getter: Callable[[Buffer | Source], Getter],
    view: Callable[[Result, list[Getter]], Getter] | None = None,
) -> Getter:
    """A function that gives the return value, from whatever the getters take. `view` builds parts of arrays."""
    if not isinstance(result, Result):
        return getter(result)
    build, parts = result.build, [builder(need, getter, view) for need in result.needs]
    return (
        view(result, parts)
        if view and (result.is_view or result.is_rows)
        else lambda state: build(*[part(state) for part in parts])
    )


def result_of(recorder: Recorder, outside: Outside, value: Any) -> Buffer | Source | Result:
    result, errors = _Collector(recorder, outside).collect(value), recorder.errors
    if recorder.fault is None:
        return result
    recorder.program.body.insert(0, Statement(recorder.fault.whole, const(0, recorder.fault.type), (), halts=True))

    def check(fault: Any) -> None:
        if number := int(to_numpy(fault)):
            raise copy.copy(errors[number - 1])

    # The check comes first, since nothing else can be trusted after a fault.
    return Result(lambda _, value: value, [Result(check, [recorder.fault]), result])


def _filled_rows(array: Any, count: int) -> Any:
    if count > len(array):
        raise MemoryError(
            f"A list grew to {count} items, and there was room for {len(array)}. Append less often, or use "
            "`for t in range(n)` and `if t % every == 0`, from which the length is known beforehand."
        )
    array.resize((count, *array.shape[1:]), refcheck=False)  # nothing else refers to its memory yet
    return array


class _Collector:
    def __init__(self, recorder: Recorder, outside: Outside) -> None:
        self.recorder, self.outside = recorder, outside
        self.copies: dict[Buffer, Buffer] = {}

    def collect(self, value: Any) -> Buffer | Source | Result:
        if isinstance(value, View):
            return self.outside.labelled_source(value) or self._view(value)
        if isinstance(value, Log):
            return value.site if isinstance(value.site, Source) else self._log(value)
        if isinstance(value, Joined):
            return Result(value.function, [self._log(value.log)], joins_list=True)
        if isinstance(value, Mixed):  # after a fault, its tag is anything
            options = [Scalar(value.operations, value.parts["tag"], int), *map(value.option, value.kinds)]
            return Result(lambda tag, *numbers: numbers[tag % len(numbers)], [*map(self._scalar, options)])
        if isinstance(value, Scalar):
            return value.source or self._scalar(value)
        if source := self.outside.source_of(value):
            return source
        if isinstance(value, dict):
            keys = list(value)
            return Result(lambda *items: dict(zip(keys, items, strict=True)), [*map(self.collect, value.values())])
        if isinstance(value, tuple | list):
            kind = type(value)
            return Result(
                kind if hasattr(value, "_fields") else lambda *items: kind(items), [*map(self.collect, value)]
            )
        if value is None or is_number(value) or isinstance(value, str | type | np.dtype | enum.Enum):
            return Source(value)
        if isinstance(value, masks.Masked):
            masks.refuse()
        raise UnsupportedError("Only arrays, numbers, strings, and tuples, lists or dicts of them can be returned.")

    def _log(self, log: Log) -> Result:
        if log.is_joined_early:
            log.refuse()
        program = self.recorder.program
        recorded = set(statements(program.body))
        appends = [append for append in log.appends if append.mark in recorded]
        loops = [append.outermost for append in appends if append.outermost is not None]
        takes_turns = len(set(loops)) < len(loops)
        parts = []
        for append in appends:
            count = self._scalar(Scalar(log.operations, append.taken.whole, int))
            buffers = [*append.columns.values(), *[append.places] * takes_turns]
            program.results += [buffer for buffer in buffers if buffer not in program.results]
            rows = [Result(_filled_rows, [buffer, count], is_rows=True) for buffer in buffers]
            parts.append(Result(items_of(append.item, list(append.columns)), [count, *rows]))
        return Result(merged if takes_turns else joined, parts)

    def _scalar(self, value: Scalar) -> Result:
        buffer, kind = self.recorder.allocate(value.expr.type, ()), value.kind
        self.recorder.emit(buffer.whole, value.expr, ())
        self.recorder.program.results.append(buffer)
        return Result(lambda array: kind(array[()]), [buffer])

    def _in_numpy_order(self, buffer: Buffer) -> Buffer:
        recorder = self.recorder
        order = recorder.numpy_orders.get(buffer, buffer.order)
        if order == buffer.order or any(m.kind is not Kind.ALLOCATED for m in recorder.program.aliases.circle(buffer)):
            return buffer
        if buffer not in self.copies:
            self.copies[buffer] = recorder.program.buffer(buffer.name, Kind.ALLOCATED, buffer.type, buffer.shape, order)
            recorder.emit(self.copies[buffer].whole, buffer.whole, buffer.shape)
        return self.copies[buffer]

    def _view(self, view: View) -> Buffer | Result:
        buffer = self._in_numpy_order(view.buffer)
        if buffer not in self.recorder.program.results:
            self.recorder.program.results.append(buffer)
        if view.access is view.buffer.whole and view.extents == buffer.shape:
            return buffer
        starts: list[Expr] = []
        axes: list[int | None] = []  # the view's axis that runs along each of the buffer's
        steps: list[int] = []
        for index in view.access.args:
            axis = next((axis for axis, counter in enumerate(view.counters) if factor_of(index, counter)), None)
            axes.append(axis)
            steps.append(0 if axis is None else factor_of(index, view.counters[axis]))
            starts.append(index - (ZERO if axis is None else view.counters[axis] * steps[-1]))
        added = [axis for axis in range(view.ndim) if axis not in axes]
        order = [axis for axis in axes if axis is not None] + added

        def build(array: Any, *numbers: int) -> Any:
            extents = numbers[len(axes) :]
            key = [
                start if axis is None else slice(start, None, step)
                for start, axis, step in zip(numbers, axes, steps, strict=False)
            ]
            part = array[(*key, *[None] * len(added), ...)].transpose([order.index(a) for a in range(len(order))])
            return part[(*map(slice, extents), ...)]

        sources = [self.recorder.source_of(number) for number in (*starts, *view.extents)]
        if None in sources:
            raise UnsupportedError("A view whose place is found inside the kernel cannot be returned. Return a copy.")
        return Result(build, [buffer, *filter(None, sources)], is_view=True)
