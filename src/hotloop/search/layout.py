"""How a node lies in words: integers of the kernel's width, and of 64 bits everywhere else.

A float takes a word, so it needs the wide ones. Arrays of booleans and of bytes are packed, 32 bits to a word, because
copying is most of what a search does with them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, TypeAlias

import numpy as np

from hotloop.errors import InputError
from hotloop.search import records

Words: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]  # [word, node], with the node to search first in column 0
Fields: TypeAlias = Mapping[str, np.ndarray[Any, Any]]  # by name: [node, ...]

PACKED_BITS = 32
MOST_WORDS = 1 << 16
_NARROW = {np.dtype(bool): 1, np.dtype(np.int8): 8, np.dtype(np.uint8): 8}


def stored_dtype(dtype: Any) -> np.dtype[Any]:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise InputError(f"A search works on integers, floats and booleans, not on {dtype}.")
    return dtype if dtype in _NARROW else np.dtype(np.float64 if dtype.kind == "f" else np.int64)


@dataclass(frozen=True)
class Form:
    """Of a number or an array."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def item_bits(self) -> int:
        """0 if each item has a word."""
        return _NARROW.get(self.dtype, 0) if self.shape else 0

    @property
    def words(self) -> int:
        return -(-prod(self.shape) * self.item_bits // PACKED_BITS) if self.item_bits else prod(self.shape)

    def encode(self, values: np.ndarray[Any, Any]) -> Words:
        flat = np.ascontiguousarray(values, self.dtype).reshape(len(values), prod(self.shape))
        if not self.item_bits:
            return (flat.view(np.int64) if self.dtype.kind == "f" else flat.astype(np.int64)).T
        packed = np.packbits(flat, axis=1, bitorder="little") if self.item_bits == 1 else flat.view(np.uint8)
        padded = np.zeros((len(flat), 4 * self.words), np.uint8)
        padded[:, : packed.shape[1]] = packed
        return padded.view("<i4").astype(np.int64).T

    def decode(self, words: Words) -> np.ndarray[Any, Any]:
        """A view where that is possible, since a checkpoint's words may fill much of the memory."""
        flat: np.ndarray[Any, Any] = words.T
        if self.item_bits:
            flat = np.ascontiguousarray(flat, "<i4").view(np.uint8)
            flat = np.unpackbits(flat, axis=1, bitorder="little") if self.item_bits == 1 else flat
            flat = flat.view(self.dtype)[:, : prod(self.shape)]
        values = flat.view(self.dtype) if self.dtype.kind == "f" else flat.astype(self.dtype, copy=False)
        return values.reshape(len(flat), *self.shape)


def form_of(name: str, leaf: Any) -> Form:
    try:
        array = np.asarray(leaf)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} is {leaf!r:.40}. A node is a tuple, a named tuple or a dataclass, of arrays with fixed shapes, "
            "floats and integers within 62 bits."
        )
    dtype = stored_dtype(array.dtype)
    return Form(array.shape, dtype if array.ndim or dtype.kind in "bf" else np.dtype(np.int64))


@dataclass(frozen=True)
class Layout:
    example: Any  # a node
    forms: Mapping[str, Form]  # by the names of its leaves, in order

    @cached_property
    def starts(self) -> dict[str, int]:
        ends = np.cumsum([form.words for form in self.forms.values()]).tolist()
        return dict(zip(self.forms, [0, *ends], strict=False))

    @cached_property
    def size(self) -> int:
        return sum(form.words for form in self.forms.values())

    def from_fields(self, fields: Fields) -> Words:
        return np.concatenate([form.encode(fields[name]) for name, form in self.forms.items()])

    def to_fields(self, words: Words) -> Fields:
        return {name: form.decode(words[self.starts[name] :][: form.words]) for name, form in self.forms.items()}

    def encode(self, node: Any) -> Words:
        fields = {name: np.asarray(leaf)[None] for name, leaf in records.leaves(node, "node")}
        if len(fields) != len(self.forms):
            raise InputError(f"{node!r:.80} does not have the fields of the problem's root.")
        fields = dict(zip(self.forms, fields.values(), strict=True))
        for name, form in self.forms.items():
            value = fields[name]
            if value.shape[1:] != form.shape or value.dtype.kind not in "biuf" or any(
                (value.astype(form.dtype) != value).flat
            ):  # fmt: skip
                raise InputError(f"{name} must be {form.dtype} of shape {form.shape}, not {value[0]!r:.60}.")
        return self.from_fields(fields)

    def decode(self, words: Words) -> Sequence[Any]:
        fields = self.to_fields(words)

        def node(column: int) -> Any:
            def leaf(name: str, example: Any) -> Any:
                value = fields[name][column]
                return value.copy() if isinstance(example, np.ndarray) else value.tolist()

            return records.mapped(self.example, "node", leaf)

        return [node(column) for column in range(words.shape[1])]

    @cached_property
    def integer_rows(self) -> list[int]:
        """The words that hold one integer each."""
        whole = [name for name, form in self.forms.items() if form.dtype == np.int64]
        return [self.starts[name] + word for name in whole for word in range(self.forms[name].words)]

    def joined(self, parts: Sequence[Words]) -> Words:
        parts = [part for part in parts if part.size] or [np.empty((self.size, 0), np.int64)]
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
