"""Indexing by an array of booleans. What it selects is kept in place in a whole array, and stored through a select."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from hotloop.errors import BoundsError, UnsupportedError
from hotloop.kernel.expr import select
from hotloop.kernel.types import BOOL
from hotloop.stencils.reader import arithmetic
from hotloop.stencils.reader.picks import items_of, opened
from hotloop.stencils.reader.sameness import Moment, are_same, now
from hotloop.stencils.reader.values import ARITHMETIC, REDUCING_METHODS, Operations, Value, View, is_number, kind_of

_ADVICE = "Work on the whole arrays, and choose with np.where."


def refuse(*_: Any) -> NoReturn:
    raise UnsupportedError(
        f"What a mask selects can only be computed with, reduced, or stored under the same mask. {_ADVICE}"
    )


@dataclass(eq=False, repr=False)
class Masked(Value):
    """The selected part of `whole`. From `axis` on, `whole` has the mask's axes in place of NumPy's one."""

    operations: Operations
    whole: View
    axis: int
    mask: View  # a copy, which nothing changes
    origin: Moment

    ATTRIBUTES = ("shape", "ndim", "size", "dtype", "copy", "astype", "clip", *REDUCING_METHODS)

    __iter__ = __bool__ = __index__ = __float__ = __str__ = refuse

    @property
    def ndim(self) -> int:
        return self.whole.ndim - self.mask.ndim + 1

    @property
    def trailing(self) -> int:
        """How many axes follow the mask's."""
        return self.ndim - self.axis - 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.whole.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        count = self.operations.call_library(np.count_nonzero, [self.mask], {}).item()
        return *self.whole.shape[: self.axis], count, *self.whole.shape[self.axis + self.mask.ndim :]

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def holding(self, whole: View) -> Masked:
        """Other values under the same mask, with as many axes after it."""
        return replace(self, whole=whole, axis=whole.ndim - self.trailing - self.mask.ndim)

    def copy(self) -> Masked:
        return self.holding(self.whole.copy())

    def astype(self, dtype: Any) -> Masked:
        return self.holding(self.whole.astype(dtype))

    def clip(self, *limits: Any, **keywords: Any) -> Any:
        return self.operations.call_library(np.clip, [self, *limits], keywords)

    def __getitem__(self, key: Any) -> Masked:
        key, axis = self._key(key)
        return replace(self, whole=self.whole[key], axis=axis)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.whole[self._key(key)[0]] = spread(self[key], value)

    def _key(self, key: Any) -> tuple[tuple[Any, ...], int]:
        """The key for `whole`, and where it leaves the mask's axes. It must take all that the mask selects."""
        items = items_of(key)
        arrays = [item for item in items if isinstance(item, View | list)]
        if any(is_mask(item) or getattr(item, "ndim", 1) != 1 for item in arrays):
            refuse()
        if arrays and len(arrays) + sum(map(is_number, items)) > 1:  # which could move axes past the mask's
            refuse()
        rest = next((place for place, item in enumerate(items) if item is ...), len(items))
        named = sum(item is not None and item is not ... for item in items)
        items[rest : rest + 1] = [slice(None)] * (self.ndim - named)
        place = [place for place, item in enumerate(items) if item is not None][self.axis]
        taken = items[place]
        if not isinstance(taken, slice) or any(part is not None for part in (taken.start, taken.stop, taken.step)):
            refuse()
        axis = sum(not is_number(item) for item in items[:place])
        return (*items[:place], *[taken] * self.mask.ndim, *items[place + 1 :]), axis


def _add_methods() -> None:
    def in_place(name: str, ufunc: np.ufunc) -> Callable[..., Any]:
        return lambda self, other: self.operations.operate(getattr(operator, f"__{name}__"), ufunc, [self, other], self)

    for name, ufunc in ARITHMETIC.items():
        setattr(Masked, f"__i{name}__", in_place(name, ufunc))
    for name in REDUCING_METHODS:
        setattr(Masked, name, getattr(View, name))


_add_methods()


def is_mask(item: Any) -> bool:
    if isinstance(item, list):
        return bool(item) and all(kind_of(part) in (bool, np.bool_) or is_mask(part) for part in item)
    return isinstance(item, View) and item.dtype == bool


def has_mask(key: Any) -> bool:
    return any(map(is_mask, items_of(key)))


def _located(view: View, key: Any) -> Masked:
    """With the array and the mask themselves, not copies."""
    operations, items = view.operations, items_of(key)
    place, *others = [place for place, item in enumerate(items) if isinstance(item, View | list)]
    mask = items[place] if isinstance(items[place], View) else operations.call_library(np.array, [items[place]], {})
    if others or not mask.ndim:
        raise UnsupportedError(f"A mask must have axes, and be the only array or list in its index. {_ADVICE}")
    whole, axis = opened(view, items, place, mask.ndim)
    assumptions, covered = operations.recorder.assumptions, whole.extents[axis : axis + mask.ndim]
    if not all(map(assumptions.same, mask.extents, covered)):
        shapes = [tuple(map(assumptions.sample, shape)) for shape in (mask.extents, covered)]
        raise BoundsError("A mask of shape {} does not match axes of shape {}.".format(*shapes))
    return Masked(operations, whole, axis, mask, now(mask))


def selection(view: View, key: Any) -> Masked:
    found = _located(view, key)
    return replace(found, whole=found.whole.copy("K"), mask=found.mask.copy("K"))


def store(view: View, key: Any, value: Any) -> None:
    target = _located(view, key)
    operations, whole = view.operations, target.whole
    if isinstance(value, tuple | list):
        value = operations.call_library(np.array, [value, view.dtype], {})
    new = arithmetic.value_of(operations, spread(target, value), whole.access.type, whole.extents)
    is_selected = arithmetic.value_of(operations, condition(target), BOOL, whole.extents)
    arithmetic.write(whole, select(is_selected, new, whole.access))


def condition(masked: Masked) -> View:
    """The mask, ready to broadcast against the whole."""
    mask: View = masked.mask[(..., *[None] * masked.trailing)]
    return mask


def spread(like: Masked, operand: Any) -> Any:
    """What broadcasts against the whole as the operand does against the selection."""
    if isinstance(operand, tuple | list):
        operand = like.operations.call_library(np.array, [operand], {})
    if isinstance(operand, Masked):
        if operand.origin is not like.origin and not are_same(operand.origin, like.origin):
            raise UnsupportedError(f"These values come from different masks, or from one that has changed. {_ADVICE}")
        return operand.whole if operand.trailing == like.trailing else refuse()
    if not isinstance(operand, View) or operand.ndim <= like.trailing:
        return operand
    axis = operand.ndim - like.trailing - 1
    if operand.shape[axis] != 1:
        raise UnsupportedError(f"An array cannot be matched, one by one, with what a mask selects. {_ADVICE}")
    return operand[(*[slice(None)] * axis, *[None] * (like.mask.ndim - 1), ...)]


def any_masked(values: Sequence[Any]) -> bool:
    return any(isinstance(value, Masked) for value in values)


def elementwise(run: Callable[[list[Any], Any], Any], operands: Sequence[Any], out: Any) -> Masked:
    """`run` takes the whole operands, and where to put the result. What it makes of the rest is never used."""
    if not isinstance(out, Masked | None):
        refuse()
    like = next(value for value in (out, *operands) if isinstance(value, Masked))
    result = run([spread(like, operand) for operand in operands], None if out is None else out.whole)
    return like.holding(result) if out is None else out
