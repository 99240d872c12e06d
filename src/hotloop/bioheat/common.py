"""Type names and the number check that the bioheat modules share."""

import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

from numpy.typing import NDArray

from hotloop.errors import InputError

Array = NDArray[Any]
Voxel = tuple[int, ...]
Progress = Callable[[str, float], None]
"""Called with the name of a stage and the fraction of it that is done."""

GREATEST = 1e20  # Far beyond physics, and leaves float32 room for the arithmetic.


def check_number(
    name: str, value: object, *, least: float = -math.inf, above: float = -math.inf, most: float = GREATEST
) -> None:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if float(value) < least:
        raise InputError(f"{name} must be at least {least:g}, not {float(value):g}")
    if float(value) <= above:
        raise InputError(f"{name} must be above {above:g}, not {float(value):g}")

    if float(value) > most:
        raise InputError(f"{name} is too large: {float(value):g}; check its unit")


def show_point(point: Iterable[float]) -> str:
    return "(" + ", ".join(f"{coordinate:g}" for coordinate in point) + ")"


def show_shape(shape: Iterable[int]) -> str:
    return " x ".join(map(str, shape))
