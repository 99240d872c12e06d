"""Builds a function's return value across ranks, where every new array is a distributed one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.kernel.python.host import Source
from hotloop.stencils.program import Buffer, Kind
from hotloop.stencils.reader.results import Getter, Result, builder
from hotloop.targets.blocks import Blocks
from hotloop.targets.distributed import DistributedArray
from hotloop.targets.ranks import Ranks


@dataclass(frozen=True)
class Outcome:
    ranks: Ranks
    sources: Mapping[Source, Any]
    arrays: Mapping[Buffer, Any]  # as they are after the call: the caller's, distributed ones, or whole on each rank
    made: dict[int, DistributedArray]

    def returned(self, array: Any) -> Any:
        is_callers = any(array is value for value in self.sources.values())
        if is_callers or not isinstance(array, np.ndarray) or not array.ndim:
            return array
        if id(array) not in self.made:
            self.made[id(array)] = DistributedArray.from_whole(self.ranks, array)
        return self.made[id(array)]


def result_builder(result: Buffer | Source | Result, is_distributed: Callable[[Buffer], bool]) -> Getter:
    def getter(part: Buffer | Source) -> Getter:
        if isinstance(part, Source):
            return lambda outcome: outcome.sources[part]
        return lambda outcome: outcome.returned(outcome.arrays[part])

    def view(result: Result, parts: list[Getter]) -> Getter:
        base, rest = result.needs[0], parts[1:]
        assert isinstance(base, Buffer)
        if result.is_rows:
            return lambda outcome: _rows(outcome, result, outcome.arrays[base], rest[0](outcome))
        if is_distributed(base):
            raise UnsupportedError(
                f"A part of {base.name or 'an array'} cannot be returned across ranks. Return a copy."
            )

        def part(outcome: Outcome) -> Any:
            found = result.build(outcome.arrays[base], *[get(outcome) for get in rest])
            is_new = base.kind is not Kind.GIVEN and found.ndim
            return DistributedArray.from_whole(outcome.ranks, found) if is_new else found

        return part

    return builder(_with_stacking(result), getter, view)


def _rows(outcome: Outcome, result: Result, array: Any, count: int) -> Any:
    """What a list's items are taken from, by `[row, ...]`."""
    if isinstance(array, np.ndarray):
        rows = result.build(array, count)
        if rows.ndim == 1:
            return rows
        return {(row, ...): DistributedArray.from_whole(outcome.ranks, rows[row]) for row in range(count)}
    result.build(np.empty((array.shape[0], 0)), count)  # which checks that there was room
    blocks = replace(array.blocks, shape=array.shape[1:], axes=tuple(axis - 1 for axis in array.blocks.axes))
    order = range(array.ndim - 1)
    return {(row, ...): DistributedArray(array.ranks, blocks, order, array.storage[row]) for row in range(count)}


def _with_stacking(result: Buffer | Source | Result) -> Buffer | Source | Result:
    """Lets `np.array(frames)` and `np.stack(frames)` take distributed frames."""
    if not isinstance(result, Result):
        return result
    if result.joins_list and (rank := max(map(_item_rank, result.needs))):
        frames = [np.zeros((3,) * rank)] * 2
        if isinstance(joined := result.build(frames), np.ndarray):
            if joined.shape != (2, *frames[0].shape):
                raise UnsupportedError("Across ranks, a list's arrays can be joined only along a new first axis.")
            return replace(result, build=partial(_stacked, result.build))
    return replace(result, needs=[*map(_with_stacking, result.needs)])


def _item_rank(part: Buffer | Source | Result) -> int:
    if isinstance(part, Result):
        return max(map(_item_rank, part.needs), default=0)
    return len(part.shape[1:]) if isinstance(part, Buffer) else 0


def _stacked(join: Callable[[Sequence[Any]], Any], items: list[Any]) -> Any:
    if not items or not isinstance(first := items[0], DistributedArray):
        return join(items)
    old = first.blocks
    for place, item in enumerate(items):
        if item.blocks != old:
            items[place] = DistributedArray.zeros(first.ranks, old, first.order, item.dtype)
            items[place].assign(item)
    blocks = Blocks((len(items), *old.shape), tuple(axis + 1 for axis in old.axes), old.cuts, old.depths)
    return DistributedArray(first.ranks, blocks, range(len(blocks.shape)), join([item.storage for item in items]))
