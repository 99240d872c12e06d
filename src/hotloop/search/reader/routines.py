"""Built-ins and NumPy functions that loop. They are read like a user's helpers, and never run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def extreme(pick: Any, items: Any, default: Any = None, key: Any = None) -> Any:
    best, best_key, is_first = 0 if default is None else default, 0, True
    for item in items:
        if key is None:
            best = item if is_first else pick(best, item)
        else:
            item_key = key(item)
            if is_first or pick(best_key, item_key) != best_key:
                best, best_key = item, item_key
        is_first = False
    assert default is not None or not is_first
    return best


def place_of_extreme(pick: Any, values: Any) -> Any:
    best, place = values[0], 0
    for index in range(1, len(values)):
        if pick(best, values[index]) != best:
            best, place = values[index], index
    return place


def has_true(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(items: Any) -> bool:
    return not has_true(not item for item in items)


def count_nonzero(values: Any) -> Any:
    return total(item != 0 for item in elements(values))


def holds(items: Any, wanted: Any) -> bool:
    return has_true(item == wanted for item in items)


def elements(values: Any) -> Iterator[Any]:
    for row in values:
        if values.ndim > 1:
            yield from elements(row)
        else:
            yield row


def dot(a: Any, b: Any) -> Any:
    assert len(a) == len(b)
    return total(a[index] * b[index] for index in range(len(a)))


def running_total(values: Any) -> Any:
    sums = values + 0
    for index in range(1, len(values)):
        sums[index] += sums[index - 1]
    return sums


def sorting_order(values: Any) -> Any:
    """Stable. Counting each value's rank takes the same steps in every lane."""
    order = np.zeros_like(values, np.int64)
    for index in range(len(values)):
        value = values[index]
        order[total((values[i] < value) | ((values[i] == value) & (i < index)) for i in range(len(values)))] = index
    return order


def in_order(values: Any) -> Any:
    return values[sorting_order(values)]


def sorted_by(items: Any, key: Any = None, reverse: bool = False) -> Any:
    keys = items if key is None else np.vectorize(key)(items)
    return items[sorting_order(-keys if reverse else keys)]


def numbered(items: Any, start: Any = 0) -> Iterator[Any]:
    for item in items:
        yield start, item
        start = start + 1
