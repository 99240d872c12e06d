"""How the source's strength changes over time."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from hotloop.bioheat.common import check_number
from hotloop.errors import InputError
from hotloop.tables import read_table


@dataclass(frozen=True)
class Schedule:
    """Each scale multiplies the source from its time, in seconds, until the next. Before the first it is off."""

    times: Sequence[float]
    scales: Sequence[float]

    def __post_init__(self) -> None:
        if len(self.times) != len(self.scales) or len(self.times) == 0:
            raise InputError("a schedule needs at least one time, and one scale for each time")
        for previous, time, scale in zip([0.0, *self.times], self.times, self.scales, strict=False):
            _check_entry(previous, time, scale)

    def scale_at(self, time: float) -> float:
        passed = bisect_right(self.times, time)
        return float(self.scales[passed - 1]) if passed else 0.0

    def changes(self, duration: float) -> list[float]:
        """The times strictly inside a run at which the scale may change."""
        return sorted({float(time) for time in self.times if 0 < time < duration})


def read_schedule(path: str | PathLike[str]) -> Schedule:
    """Read a CSV table with the columns time_s and scale."""
    times: list[float] = []
    scales: list[float] = []
    rows = read_table(
        Path(path), text=[], numbers=["time_s", "time", "scale"], required=[["time_s", "time"], ["scale"]]
    )
    for row in rows:
        time_column = "time" if row.cells["time"] and not row.cells["time_s"] else "time_s"
        try:
            time, scale = row.number(time_column), row.number("scale")
            _check_entry(times[-1] if times else 0.0, time, scale)
        except InputError as error:
            raise InputError(f"{path}:{row.line}: {error}") from None
        times.append(time)
        scales.append(scale)
    return Schedule(tuple(times), tuple(scales))


def _check_entry(previous: float, time: float, scale: float) -> None:
    check_number("a schedule's time", time, least=0, most=math.inf)  # "never" may be written as 1e99
    check_number("a schedule's scale", scale, least=0)
    if time < previous:
        raise InputError(f"a schedule's times must be in order, but {time:g} follows {previous:g}")
