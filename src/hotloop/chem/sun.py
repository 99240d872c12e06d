"""The sun's position, from the Astronomical Almanac's short formulas, which are good to 0.01 degrees in 1950-2050."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hotloop.chem.inputs import Formula
from hotloop.chem.values import numbers
from hotloop.errors import InputError
from hotloop.kernel.expr import Expr, call, select
from hotloop.targets.arrays import target_of

_DEGREE, _DAY = math.pi / 180, 86400.0
_EPOCH = datetime.date(2000, 1, 1)  # the formulas count days from its noon


class Sun(Formula):
    """The sun's zenith angle in radians, without refraction. The clock is in seconds after 00:00 UTC on `date`.

    Args:
        lat, lon: Degrees north and east: numbers, or one a cell.
        date: A `datetime.date`, a `numpy.datetime64`, or text such as "2024-06-21".
    """

    def __init__(self, lat: Any, lon: Any, date: Any) -> None:
        self.lat, self.lon, self.date = _degrees(lat, "lat", 90), _degrees(lon, "lon", 360), as_date(date)
        super().__init__(_zenith, (lat, lon, (self.date - _EPOCH).days - 0.5))

    def __repr__(self) -> str:
        return f"Sun({self.lat!r}, {self.lon!r}, '{self.date}')"

    @property
    def light(self) -> Formula:
        """For KPP's SUN: the cosine of the angle by day, and 0 at night."""
        return Formula(_light, self.parameters)

    def __call__(self, time: Any) -> Any:
        """The angle at times that broadcast against `lat` and `lon`."""
        in_double = (np.multiply(value, np.float64(1)) for value in (time, *self.parameters))
        return np.arccos(np.clip(_height(np.sin, np.cos, *in_double), -1, 1))


def _zenith(*arguments: Expr) -> Expr:
    height = _height(partial(call, "sin"), partial(call, "cos"), *arguments)
    return call("acos", select(height > 1, 1, select(height < -1, -1, height)))


def _light(*arguments: Expr) -> Expr:
    height = _height(partial(call, "sin"), partial(call, "cos"), *arguments)
    return select(height > 0, height, 0)


def _height(sin: Callable[[Any], Any], cos: Callable[[Any], Any], *arguments: Any) -> Any:
    """The cosine of the zenith angle, for arrays and for expressions alike."""
    time, lat, lon, first_day = arguments
    days = first_day + time * (1 / _DAY)
    mean_longitude = (280.460 + 0.9856474 * days) * _DEGREE
    anomaly = (357.528 + 0.9856003 * days) * _DEGREE
    longitude = mean_longitude + (1.915 + 0.040 * cos(anomaly)) * sin(anomaly) * _DEGREE
    tilt = (23.439 - 4e-7 * first_day) * _DEGREE
    sidereal = mean_longitude + time * (2 * math.pi / _DAY) + (lon + 180) * _DEGREE
    towards_meridian = cos(sidereal) * cos(longitude) + sin(sidereal) * cos(tilt) * sin(longitude)
    return sin(lat * _DEGREE) * sin(tilt) * sin(longitude) + cos(lat * _DEGREE) * towards_meridian


def _degrees(value: Any, name: str, limit: int) -> Any:
    """The value itself, so that a labelled array keeps its dimensions."""
    if not target_of(value) and not (abs(numbers(value, name)) <= limit).all():
        raise InputError(f"{name} must be in degrees, from -{limit} to {limit}.")
    return value


def as_date(value: Any) -> datetime.date:
    try:
        text = str(value.astype("datetime64[s]") if isinstance(value, np.datetime64) else value)
        moment = datetime.datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"The date must be a year, month and day, as in 2024-06-21, not {value!r}.") from None
    if moment.time() != datetime.time() or moment.utcoffset():
        raise InputError(f"The date must have no time or zone, unlike {value}. The clock counts from its 00:00 UTC.")
    return moment.date()
