"""Repeats a call for one cell with other values. Checking and laying out its arguments takes longer than its steps do.

The call is made once on arrays of its own, in a session that only notes what is to be done. That serves every call
whose arguments have the same names and shapes, since nothing on the way to the kernels looks at their values.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from hotloop.chem.engine import Engine, Rows, Session
from hotloop.chem.inputs import Floats
from hotloop.chem.kernels import SEGMENTS, Table
from hotloop.chem.on_cpu import CpuEngine, CpuSession
from hotloop.chem.results import Result
from hotloop.chem.rosenbrock import SETTINGS, Control
from hotloop.kernel.expr import Expr

Arguments = Mapping[str, Any]

_START, _END = map(Control._fields.index, ("start", "end"))
_EXACT_INTEGERS = range(-(2**53), 2**53)


def flattened(arguments: Arguments) -> tuple[tuple[Hashable, ...], list[Any]] | None:
    """Their names and shapes, and their values. None unless each is a number, an array, or a dict of those."""
    layout: list[Hashable] = []
    values: list[Any] = []
    for name, argument in arguments.items():
        if type(argument) is dict:
            layout += name, tuple(argument)
            values += argument.values()
        elif argument is not None:
            layout.append(name)
            values.append(argument)
    for value in values:
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            layout.append(value.shape)
        elif isinstance(value, float) or (type(value) is int and value in _EXACT_INTEGERS):
            layout.append(())
        else:
            return None
    return tuple(layout), values


class Replay:
    """It has one set of arrays, so it serves one caller at a time."""

    def __init__(self, arguments: Arguments, integrate: Callable[[Arguments, Engine], Result]) -> None:
        """`integrate` makes the call on an engine."""
        self._arrays: list[Floats] = []
        recorder = _Recorder()
        result = integrate({name: self._own(value) for name, value in arguments.items()}, recorder)
        self._recording, self._outputs = recorder.recording, list(vars(result).values())

    def _own(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._own(each) for name, each in value.items()}
        if value is None:
            return None
        self._arrays.append(np.empty(np.shape(value)))
        return self._arrays[-1]

    def run(self, values: Sequence[Any], start: float, end: float) -> Result:
        recording = self._recording
        for place, array in enumerate(self._arrays):
            array[...] = values[place]
        recording.settings[_START], recording.settings[_END], recording.segments[0, 0] = start, end, end - start
        for action in recording.actions:
            action()
        return Result(*[output.copy() for output in self._outputs])


class _Recording(CpuSession):
    settings: Floats
    segments: Floats  # one, since there are no series

    def __init__(self) -> None:
        super().__init__(threads=1, lanes=1)
        self.actions: list[Callable[[], object]] = []

    def do(self, action: Callable[..., object], *arguments: Any) -> None:
        self.actions.append(partial(action, *arguments))

    def run(self, kernel: Any, cells: int, tables: Mapping[Table, Rows], values: Mapping[Expr, Any]) -> None:
        if SETTINGS in values:
            self.settings, self.segments = values[SETTINGS], tables[SEGMENTS]
        super().run(kernel, cells, tables, values)


class _Recorder(CpuEngine):
    def __init__(self) -> None:
        super().__init__(1, True)
        self.recording = _Recording()

    def session(self, conc: Any, arrays: Sequence[Any]) -> AbstractContextManager[Session]:
        return nullcontext(self.recording)
