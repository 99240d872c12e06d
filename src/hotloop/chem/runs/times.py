"""The times at which a run reports."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from hotloop.chem.runs.entries import blaming
from hotloop.chem.units import Kind, quantity
from hotloop.chem.values import Floats
from hotloop.errors import InputError

_MOST_ROWS, _USUAL_ROWS = 1_000_000, 100


def output_times(
    settings: Mapping[str, float], start: str | None, end: str | None, every: str | None, ends_only: bool
) -> Floats:
    """The start and the end are among them. What is not given comes from the file's `settings`."""
    first, last = _seconds("start", start, settings.get("TSTART", 0.0)), _seconds("end", end, settings.get("TEND"))
    if last < first:
        source = "" if start and end else " What is not given comes from the file's INIT block."
        raise InputError(f"The end, {last:g} s, is before the start, {first:g} s.{source}")
    if every is None and (ends_only or last == first):
        return np.unique([first, last])
    step = _seconds("every", every, settings.get("DT") or (last - first) / _USUAL_ROWS)
    if step <= 0:
        raise InputError(f"--every must be over 0, not {step:g}.")
    if (last - first) / step > _MOST_ROWS:
        raise InputError(f"A row every {step:g} s makes more than {_MOST_ROWS:,} rows. Give a longer --every.")
    count = math.ceil((last - first) / step * (1 - 1e-12))  # rounding must not leave a sliver at the end
    return np.unique(np.append(first + step * np.arange(count), last))


def _seconds(option: str, text: str | None, default: float | None) -> float:
    if text is None:
        if default is None:
            raise InputError(f"The file sets no T{option.upper()}, so give --{option}, in seconds or as in 24h.")
        if not math.isfinite(default):
            raise InputError(f"The file's INIT block gives {default:g} as a time, so give --{option}.")
        return float(default)
    with blaming(f"--{option} {text}"):
        number, unit = quantity(text, Kind.TIME)
        if not math.isfinite(seconds := number * unit.factor):
            raise InputError("the time is too large.")
    return seconds
