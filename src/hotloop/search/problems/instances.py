"""Checks on what the built-in problems are given."""

from __future__ import annotations

from typing import Any

import numpy as np

from hotloop.errors import InputError

Integers = np.ndarray[Any, np.dtype[np.int64]]


def integer_matrix(name: str, values: Any) -> Integers:
    try:
        given = np.asarray(values)
        with np.errstate(invalid="ignore"):
            matrix = given.astype(np.int64)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{name} must be a matrix of whole numbers.") from None
    if given.ndim != 2 or not given.size:
        raise InputError(f"{name} must be a matrix with at least one row and column, and its shape is {given.shape}.")
    if (matrix != given).any():
        raise InputError(
            f"{name} must hold whole numbers, not {given[matrix != given][0]}. Scale it to a smaller unit."
        )
    return matrix


def permutation(name: str, values: Any, size: int) -> list[int]:
    if not np.iterable(values) or sorted(values) != list(range(size)):
        raise InputError(f"{name} must have each of 0 to {size - 1} once.")
    return list(map(int, values))


def small_integers(size: int) -> type:
    """The type of an array that holds -1 up to a size. Bytes make nodes smaller."""
    return np.int8 if size < 128 else np.int64
