"""Makes a list's items from the rows that the kernel has filled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from hotloop.stencils.reader.forms import Part, Path
from hotloop.stencils.reader.mixed import Mixed
from hotloop.stencils.reader.values import View, is_number, kind_of

Items = tuple[list[Any], Any]  # and their places in the list, if those are needed
Maker = Callable[[int, Sequence[Any]], list[Any]]


def items_of(item: Any, paths: list[Path]) -> Callable[..., Items]:
    """A function of the count, a column for each path, and perhaps the places."""
    make = _maker(item, (), paths)
    return lambda count, *columns: (make(count, columns), columns[len(paths) :])


def _maker(item: Any, path: Path, paths: list[Path]) -> Maker:
    if isinstance(item, Mixed):
        kinds, at = item.kinds, {name: paths.index((*path, Part(item.kinds, name))) for name in item.parts}
        homes = [at["real" if np.dtype(kind).kind == "f" else "whole"] for kind in kinds]
        return lambda _, columns: [kinds[tag](columns[homes[tag]][row]) for row, tag in enumerate(columns[at["tag"]])]
    if isinstance(item, View):
        place = paths.index(path)
        return lambda count, columns: [columns[place][row, ...] for row in range(count)]
    if is_number(item):
        place, is_numpy = paths.index(path), issubclass(kind_of(item), np.generic)
        return lambda _, columns: list(columns[place]) if is_numpy else columns[place].tolist()
    if not isinstance(item, tuple | list | dict):
        return lambda count, _: [item] * count
    keys, kind = list(item if isinstance(item, dict) else range(len(item))), type(item)
    parts = [_maker(item[key], (*path, key), paths) for key in keys]

    def make(count: int, columns: Sequence[Any]) -> list[Any]:
        rows = zip(*(part(count, columns) for part in parts), strict=True) if parts else [()] * count
        if kind is dict:
            return [dict(zip(keys, row, strict=True)) for row in rows]
        return list(map(getattr(kind, "_make", kind), rows))

    return make


def joined(*parts: Items) -> list[Any]:
    return list(chain.from_iterable(items for items, _ in parts))


def merged(*parts: Items) -> list[Any]:
    """For appends that take turns."""
    items = joined(*parts)
    return [items[at] for at in np.argsort(np.concatenate([places for _, (places,) in parts]))]
