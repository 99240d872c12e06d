"""The units that users write after a value, in a column's title or in a NetCDF attribute."""

from __future__ import annotations

import math
import re
import unicodedata
from enum import Enum
from typing import NamedTuple

from hotloop.errors import InputError

SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "min": 60.0, "minutes": 60.0}
SECONDS |= {"h": 3600.0, "hr": 3600.0, "hours": 3600.0, "d": 86400.0, "day": 86400.0, "days": 86400.0}

_MOLE_FRACTIONS = {"": 1.0, "m": 1e-3, "u": 1e-6, "\N{GREEK SMALL LETTER MU}": 1e-6, "n": 1e-9, "p": 1e-12}
_MIXING_RATIOS = {
    "%": 1e-2,
    **{name + volume: size for name, size in (("ppm", 1e-6), ("ppb", 1e-9), ("ppt", 1e-12)) for volume in ("", "v")},
    **{f"{prefix}mol{per}": size for prefix, size in _MOLE_FRACTIONS.items() for per in ("/mol", "mol-1")},
}
_DENSITY = re.compile(r"|(molecules?|molecs?|mcl|#|1)?(/cm3|cm-3)")
_PER_TIME = re.compile(r"(.*?)1?(?:/({0})|({0})-1)".format("|".join(SECONDS)))
_QUANTITY = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][+-]?\d+)?)\s*(.*)", re.ASCII)


class Kind(Enum):
    """What a value measures, with the units that it may have."""

    AMOUNT = "molec/cm3, ppm, ppb, ppt, % or mol/mol"
    FLUX = "an amount in a time, such as molec/cm3/s or ppb/h"
    FREQUENCY = "/s, /min, /h or /d"
    TIME = "s, min, h or d"
    TEMPERATURE = "K or C"
    ANGLE = "rad or deg"
    OTHER = "none"


class Unit(NamedTuple):
    """A value is `factor` times the number, plus `offset`; and times the density of air if `is_mixing_ratio`."""

    factor: float = 1.0
    offset: float = 0.0
    is_mixing_ratio: bool = False


_FIXED = {
    Kind.TIME: {name: Unit(size) for name, size in SECONDS.items()},
    Kind.TEMPERATURE: dict.fromkeys(("k", "kelvin", "degk"), Unit())
    | dict.fromkeys(("c", "°c", "degc", "celsius", "degreec", "degreesc", "degreecelsius"), Unit(offset=273.15)),
    Kind.ANGLE: dict.fromkeys(("rad", "radian", "radians"), Unit())
    | dict.fromkeys(("°", "deg", "degree", "degrees"), Unit(math.pi / 180)),
}


def is_mixing_ratio(text: str) -> bool:
    return _plain(text) in _MIXING_RATIOS


def unit_of(text: str, kind: Kind) -> Unit:
    """Without text, the unit is the mechanism's own."""
    if (unit := _find(_plain(text), kind)) is None:
        raise InputError(f"the unit {text!r} is not known here. Those that fit: {kind.value}.")
    return unit


def quantity(text: str, kind: Kind) -> tuple[float, Unit]:
    """From text such as 30ppb."""
    match = _QUANTITY.fullmatch(text)
    if not match or not math.isfinite(number := float(match[1].lower().replace("d", "e"))):
        raise InputError(f"{text!r} is not a finite number.")
    return number, unit_of(match[2], kind)


def _plain(text: str) -> str:
    return re.sub(r"[\s^*._·]", "", unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-"))


def _find(text: str, kind: Kind) -> Unit | None:
    if not text:
        return Unit()
    if kind is Kind.AMOUNT:
        if text in _MIXING_RATIOS:
            return Unit(_MIXING_RATIOS[text], is_mixing_ratio=True)
        return Unit() if _DENSITY.fullmatch(text) else None
    if kind in (Kind.FLUX, Kind.FREQUENCY) and (match := _PER_TIME.fullmatch(text)):
        amount = _find(match[1] + "1" * match[1].endswith("-"), Kind.AMOUNT if kind is Kind.FLUX else Kind.OTHER)
        return amount and amount._replace(factor=amount.factor / SECONDS[match[2] or match[3]])
    return _FIXED.get(kind, {}).get(text)
