"""Time series, and the table in which a call's kernel finds them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop.chem.values import Floats, host_floats
from hotloop.errors import InputError


class Series:
    """Values at rising times in seconds, joined by straight lines, and the same in every cell."""

    def __init__(self, times: Any, values: Any) -> None:
        self.times: Floats = host_floats(times, "The times of a series")
        self.values: Floats = host_floats(values, "The values of a series")
        if self.times.ndim != 1 or self.times.shape != self.values.shape or not self.times.size:
            raise InputError(f"A series needs one value for each time, not {self.values.shape} for {self.times.shape}.")
        if not (np.isfinite(self.times).all() and np.isfinite(self.values).all()):
            raise InputError("A series must have no NaN or infinity. Leave out the times without a value.")
        if (self.times[1:] <= self.times[:-1]).any():
            raise InputError("The times of a series must rise.")

    def covers(self, start: float, end: float) -> bool:
        """Up to the rounding of a clock that has added up its steps."""
        first, last = self.times.item(0), self.times.item(-1)
        slack = 1e-12 * max(-first, last)
        return first - slack <= start and end <= last + slack

    def __call__(self, times: Any) -> Any:
        return np.interp(times, self.times, self.values)


class Timeline:
    """The series of one call."""

    def __init__(self) -> None:
        self.series: list[Series] = []
        self.finals: list[Floats] = []  # each one's value at the end, once sampled
        self._names: list[str] = []

    def add(self, name: str, series: Series) -> int:
        """Gives its number."""
        self.series.append(series)
        self.finals.append(np.empty(()))
        self._names.append(name)
        return len(self.series) - 1

    def sample(self, series: Sequence[Series], start: float, end: float) -> Floats:
        """A row for the start, each corner and the end: the time from the start, and each series' value.

        Takes this timeline's series, or others in their places.
        """
        corners: set[float] = set()
        for number, each in enumerate(series):
            if not each.covers(start, end):
                covered = f"{each.times[0]:.13g} to {each.times[-1]:.13g}"
                raise InputError(
                    f"The series for {self._names[number]} covers {covered} s, not {start:.13g} to {end:.13g} s."
                )
            own: Any = each.times.data  # whose elements are plain floats
            corners.update(own[bisect_right(own, start) : bisect_left(own, end)])
        times = np.array([start, *sorted(corners), end])
        table = np.empty((len(times), 1 + len(series)))
        table[:, 0] = times - start
        for number, each in enumerate(series):
            table[:, 1 + number] = values = np.interp(times, each.times, each.values)
            self.finals[number][...] = values[-1]
        return table
