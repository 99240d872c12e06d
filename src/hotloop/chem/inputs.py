"""Takes in what the host gives: numbers, values by cell, time series and formulas."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from hotloop.chem.mechanism import TIME, Mechanism, listed
from hotloop.errors import InputError
from hotloop.kernel.expr import Expr
from hotloop.kernel.types import F64
from hotloop.targets.arrays import target_of
from hotloop.targets.choice import to_numpy

Floats = np.ndarray[Any, np.dtype[np.float64]]


def numbers(value: Any, name: str) -> Any:
    """As a NumPy array of numbers, unless it lies on a device."""
    if target_of(value):
        return value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number or an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a number or an array of numbers, not {value!r:.60}.")
    return array


def by_column(mechanism: Mechanism, values: Mapping[Any, Any], name: str) -> dict[int, Any]:
    """From values by the names of species."""
    columns = {mechanism.column(species): value for species, value in values.items()}
    if len(columns) < len(values):
        raise InputError(f"{name} names a species twice. Names ignore case.")
    return columns


def host_floats(value: Any, name: str) -> Floats:
    """A copy."""
    return np.array(to_numpy(numbers(value, name)), float)


class Series:
    """Values at rising times in seconds, joined by straight lines, and the same in every cell."""

    def __init__(self, times: Any, values: Any) -> None:
        self.times: Floats = host_floats(times, "The times of a series")
        self.values: Floats = host_floats(values, "The values of a series")
        if self.times.ndim != 1 or self.times.shape != self.values.shape or not self.times.size:
            raise InputError(f"A series needs one value for each time, not {self.values.shape} for {self.times.shape}.")
        if not (np.isfinite(self.times).all() and np.isfinite(self.values).all()):
            raise InputError("A series must have no NaN or infinity. Leave out the times without a value.")
        if (np.diff(self.times) <= 0).any():
            raise InputError("The times of a series must rise.")

    def covers(self, start: float, end: float) -> bool:
        """Up to the rounding of a clock that has added up its steps."""
        slack = 1e-12 * max(abs(self.times[0]), abs(self.times[-1]))
        return bool(self.times[0] - slack <= start and end <= self.times[-1] + slack)

    def __call__(self, times: Any) -> Any:
        return np.interp(times, self.times, self.values)


class Formula(ABC):
    """An input that is a function of time. Its parameters are numbers, or one a cell."""

    @property
    @abstractmethod
    def parameters(self) -> Sequence[Any]: ...

    @staticmethod
    @abstractmethod
    def expression(time: Expr, *parameters: Expr) -> Expr: ...


@dataclass(frozen=True)
class Columns:
    """Some of an array's last axis, or without `picked` a whole array that has one value a cell."""

    name: str
    array: Any
    first: int
    picked: slice | None = None

    @property
    def cells(self) -> tuple[int, ...]:
        return tuple(self.array.shape if self.picked is None else self.array.shape[:-1])

    @property
    def width(self) -> int:
        return 1 if self.picked is None else self.picked.stop - self.picked.start


class Inputs:
    """Gives each value an expression. `form` tells calls apart that need different kernels."""

    def __init__(self, start: float, end: float, aligned: Callable[[Any], Any], is_instant: bool = False) -> None:
        """`aligned` makes a value broadcast against the cells. At an instant, a series is only a number."""
        self.start, self.end, self.is_instant = start, end, is_instant
        self.aligned = aligned
        self.columns: list[Columns] = []
        self.series: list[Series] = []
        self.width = 0
        self.form: list[Hashable] = []

    def normal(self, value: Any) -> Any:
        """A pair of times and values is a series."""
        is_pair = isinstance(value, tuple) and len(value) == 2 and all(map(np.iterable, value))
        return Series(*value) if is_pair else self.aligned(value)

    def add(self, name: str, value: Any) -> Expr:
        value = self.normal(value)
        if isinstance(value, Formula):
            self.form.append((name, type(value)))
            return value.expression(TIME, *(self.add(name, parameter) for parameter in value.parameters))
        if isinstance(value, Series):
            if not value.covers(self.start, self.end):
                covered, wanted = (
                    f"{value.times[0]:.13g} to {value.times[-1]:.13g}",
                    f"{self.start:.13g} to {self.end:.13g}",
                )
                raise InputError(f"The series for {name} covers {covered} s, not {wanted} s.")
            if not self.is_instant:
                self.form.append((name, Series))
                self.series.append(value)
                return Expr("series", F64, (TIME,), len(self.series) - 1)
            value = value(self.start)
        return column(self._add_columns(Columns(name, numbers(value, name), self.width)))

    def add_array(self, name: str, value: Any, picked: slice) -> int:
        """Gives the first of the columns that it takes."""
        return self._add_columns(Columns(name, value, self.width, picked))

    def _add_columns(self, columns: Columns) -> int:
        self.form.append((columns.name, columns.width, columns.picked and columns.picked.start))
        self.columns.append(columns)
        self.width += columns.width
        return columns.first

    def add_named(self, mechanism: Mechanism, values: Mapping[str, Any] | None) -> dict[str, Expr]:
        """The inputs of a mechanism's rates, by key."""
        if not isinstance(values := {} if values is None else values, Mapping):
            raise InputError("inputs must map names to values, as in {'TEMP': 298}.")
        known, given = dict.fromkeys((*mechanism.variables, *mechanism.inputs)), dict[str, Expr]()
        keys = {mechanism.key(str(name)): name for name in values}
        if len(keys) < len(values):
            raise InputError(f"An input is given twice, among {listed(list(values))}. Names ignore case.")
        for key, name in sorted(keys.items()):  # an element comes after its array, and overrides it
            elements = [] if key in known else [other for other in known if other.startswith(f"{key}(")]
            if key in known:
                given[key] = self.add(key, values[name])
            elif elements:
                given |= self._add_elements(key, self.normal(values[name]), elements)
            elif key not in mechanism.settings and not any(
                other.startswith(key.partition("(")[0] + "(") for other in known
            ):
                close = get_close_matches(key, list(known), 3)
                hint = (
                    f"Did you mean {' or '.join(close)}?"
                    if close
                    else f"Its inputs are: {listed([*mechanism.inputs]) or 'none'}."
                )
                raise InputError(f"The rates of {mechanism.name} do not use {name}. {hint}")
        return given

    def _add_elements(self, name: str, value: Any, elements: Sequence[str]) -> dict[str, Expr]:
        if isinstance(value, Series | Formula):
            raise InputError(f"{name} is an array, and cannot follow time whole. Give it by element, as {elements[0]}.")
        array = numbers(value, name)
        indices = {key: key[len(name) + 1 : -1] for key in elements}
        if unknown := [key for key, index in indices.items() if not index.isdecimal() or not int(index)]:
            raise InputError(f"Where {listed(unknown, 3)} lie in {name} is not known. Give them by element.")
        first, last = min(map(int, indices.values())), max(map(int, indices.values()))
        if not array.shape or array.shape[-1] < last:
            raise InputError(f"The rates use {name}({last}), but {name} has the shape {tuple(array.shape)}.")
        start = self.add_array(name, array, slice(first - 1, last))
        return {key: column(start + int(index) - first) for key, index in indices.items()}

    def segments(self) -> Floats:
        """For each stretch between the series' corners: its end, from the start; then each one's value and slope."""
        if not self.series:
            return np.array([[self.end - self.start]])
        corners = np.concatenate([[self.start, self.end], *(series.times for series in self.series)])
        corners = np.unique(corners[(self.start <= corners) & (corners <= self.end)])
        corners = corners if len(corners) > 1 else corners.repeat(2)
        table = np.zeros((len(corners) - 1, 1 + 2 * len(self.series)))
        table[:, 0], lengths = corners[1:] - self.start, np.diff(corners)
        for number, series in enumerate(self.series):
            values = series(corners)
            table[:, 1 + 2 * number] = values[:-1]
            np.divide(np.diff(values), lengths, out=table[:, 2 + 2 * number], where=lengths > 0)
        return table


def column(number: int) -> Expr:
    """A cell's value in the table of inputs."""
    return Expr("column", F64, (), number)
