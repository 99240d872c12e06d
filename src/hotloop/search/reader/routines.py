"""Built-ins and NumPy functions that loop. They are read like a user's helpers, and never run."""

from __future__ import annotations

import operator
from collections import deque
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


def extreme(pick: Any, items: Any, default: Any = None) -> Any:
    """Of numbers."""
    best, is_first = 0 if default is None else default, True
    for item in items:
        number = operator.pos(item)
        best, is_first = number if is_first else pick(best, number), False
    assert default is not None or not is_first
    return best


def extreme_by(pick: Any, items: Any, default: Any = None, key: Any = None) -> Any:
    kept = deque(items)
    if default is not None and not kept:
        return default
    keys, best = kept if key is None else deque(key(item) for item in kept), 0
    for place in range(1, len(keys)):
        if keys[place] < keys[best] if pick is min else keys[place] > keys[best]:
            best = place
    return kept[best]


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


def sorting_order(values: Any, length: Any = None, reverse: bool = False) -> Any:
    """Stable. Counting each value's rank takes the same steps in every lane."""
    length = len(values) if length is None else length
    order = np.zeros_like(np.arange(length))
    for index in range(length):
        value, rank = values[index], 0
        for i in range(length):
            other = values[i]
            rank += (other > value if reverse else other < value) | ((other == value) & (i < index))
        order[rank] = index
    return order


def in_order(values: Any) -> Any:
    return values[sorting_order(values)]


def order_by(items: Any, key: Any, reverse: bool) -> Any:
    return sorting_order(items if key is None else deque(key(item) for item in items), len(items), reverse)


def sorted_numbers(items: Any, key: Any = None, reverse: bool = False) -> Any:
    return items[order_by(items, key, reverse)]


def sorted_items(items: Any, key: Any = None, reverse: bool = False) -> Any:
    return deque(items[index] for index in order_by(items, key, reverse))


def as_tuples(rows: Any) -> Iterator[Any]:
    for row in rows:
        yield tuple(row)


def true_places(values: Any) -> Any:
    return np.array(deque(index for index in range(len(values)) if values[index]), int)


def first(items: Any, *default: Any) -> Any:
    for item in items:
        return item
    return default[0]


def mapped(function: Any, items: Any) -> Iterator[Any]:
    for item in items:
        yield function(item)


def filtered(function: Any, items: Any) -> Iterator[Any]:
    for item in items:
        if function(item):
            yield item


def common_divisor(a: Any, b: Any) -> Any:
    while b:
        a, b = b, a % b
    return abs(a)


def extend(items: Any, more: Any) -> None:
    for item in more:
        items.append(item)


def pop(items: Any, place: Any = -1) -> Any:
    item = items[place]
    for index in range(place + len(items) if place < 0 else place, len(items) - 1):
        items[index] = items[index + 1]
    items.shorten()
    return item


def popleft(items: Any) -> Any:
    return pop(items, 0)


def remove(items: Any, wanted: Any) -> None:
    pop(items, index(items, wanted))


def sort(items: Any, key: Any = None, reverse: bool = False) -> None:
    overwrite(items, sorted(items, key=key, reverse=reverse))


def reverse(items: Any) -> None:
    overwrite(items, deque(reversed(items)))


def overwrite(items: Any, others: Any) -> None:
    for place in range(len(items)):
        items[place] = others[place]


def index(items: Any, wanted: Any) -> Any:
    for place, item in enumerate(items):
        if item == wanted:
            return place
    raise ValueError


def count(items: Any, wanted: Any) -> Any:
    return total(item == wanted for item in items)


def numbered(items: Any, start: Any = 0) -> Iterator[Any]:
    for item in items:
        yield start, item
        start = start + 1
