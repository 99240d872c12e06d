"""Takes in the tolerances."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from hotloop.chem.inputs import by_column
from hotloop.chem.mechanism import Mechanism
from hotloop.chem.values import Floats, host_floats
from hotloop.errors import InputError

DEFAULT_ATOL, DEFAULT_RTOL = 1.0, 1e-3
LEAST_RTOL = 10 * float(np.finfo(float).eps)


def tolerances(mechanism: Mechanism, atol: Any, rtol: Any) -> Floats:
    """atol for each variable species, and then rtol."""
    absolute, relative = (
        _by_species(mechanism, atol, "atol", DEFAULT_ATOL),
        _by_species(mechanism, rtol, "rtol", DEFAULT_RTOL),
    )
    if not (absolute > 0).all():
        raise InputError("atol must be over 0.")
    if not ((relative > LEAST_RTOL) & (relative < 1)).all():
        raise InputError(f"rtol must lie between {LEAST_RTOL:.1e} and 1.")
    return np.concatenate([absolute, relative])


def _by_species(mechanism: Mechanism, value: Any, name: str, default: float) -> Floats:
    count = mechanism.variable_count
    if isinstance(value, Mapping):
        named = by_column(mechanism, {species: each for species, each in value.items() if species != "*"}, name)
        value = [named.get(column, value.get("*", default)) for column in range(count)]
    array = host_floats(value, name)
    if array.shape not in ((), (count,), (len(mechanism.species),)):
        raise InputError(f"{name} must be a number, or one for each of the {len(mechanism.species)} species.")
    return array[:count] if array.ndim else np.full(count, array)
