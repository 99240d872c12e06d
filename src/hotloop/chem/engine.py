"""What runs the kernels. A call's cells go through it in chunks, so that its memory does not grow with their number."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np

from hotloop.chem.kernels import LaneProgram, Lanes, Table
from hotloop.kernel.expr import Expr

Rows: TypeAlias = Any  # a NumPy array with a row for each cell, or its like on a device


def merged_axes(extents: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """The fewest axes that reach the same cells in the same order. Each has an extent and a stride."""
    axes: list[tuple[int, int]] = []
    for extent, stride in zip(extents, strides, strict=True):
        if axes and axes[-1][1] == extent * stride:
            axes[-1] = axes[-1][0] * extent, stride
        elif extent != 1:
            axes.append((extent, stride))
    return axes


@dataclass(frozen=True)
class _UnevenRows:
    """Rows that no one stride reaches, as inside a halo. Only a chunk of them is copied at a time."""

    array: Any
    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, part: slice) -> Rows:
        return self.array[np.unravel_index(np.arange(part.start, part.stop), self.array.shape[:-1])]


def spread(array: Any, cells: tuple[int, ...], picked: slice | None) -> Any:
    """Some of the last axis, or without `picked` the array as one column, broadcast to the cells."""
    part = array[..., None] if picked is None else array[..., picked]
    return part if part.shape[:-1] == cells else np.broadcast_to(part, (*cells, part.shape[-1]))


def host_rows(part: Any) -> Rows:
    """From an array with the cells on all but its last axis."""
    *cells, width = part.shape
    if len(cells) > 1 and len(merged_axes(cells, part.strides[:-1])) > 1:
        return _UnevenRows(part, (prod(cells), width))
    return part.reshape(prod(cells), width)


class Session(ABC):
    """One call. Tables that it gives last until the next chunk."""

    @property
    @abstractmethod
    def failures(self) -> int:
        """The number of cells, once the chunks are done."""

    def rows(self, array: Any, cells: tuple[int, ...], picked: slice | None) -> Rows:
        return host_rows(spread(array, cells, picked))

    def share(self, arrays: Sequence[Any]) -> None:  # noqa: B027
        """Announces, before the chunks, the NumPy arrays that `run` gets with each of them."""

    def do(self, action: Callable[..., object], *arguments: Any) -> None:
        """Whatever the host does with the values of a call goes through here, so that it can be recorded."""
        action(*arguments)

    def new(self, count: int, width: int, dtype: type = np.float64) -> Rows:
        """For results, where the caller's concentrations are."""
        return np.empty((count, width), dtype)

    def export(self, rows: Rows, shape: tuple[int, ...]) -> Any:
        """As an array of the caller's kind."""
        return rows.reshape(shape)

    @abstractmethod
    def chunks(self, count: int, kernels: Sequence[Any], scratch: int, passed: Sequence[Rows]) -> Iterator[slice]:
        """Each cell takes `scratch` numbers, and its rows of what is `passed`."""

    @abstractmethod
    def bring(self, table: Table, rows: Rows) -> Rows:
        """As float64, where kernels can read them."""

    @abstractmethod
    def send(self, table: Table, rows: Rows) -> Rows:
        """Where kernels can write what is to end in these rows."""

    @abstractmethod
    def scratch(self, table: Table, count: int, width: int) -> Rows: ...

    @abstractmethod
    def copy(self, target: Rows, source: Rows) -> None:
        """Between tables that this has given."""

    @abstractmethod
    def run(self, kernel: Any, cells: int, tables: Mapping[Table, Rows], values: Mapping[Expr, Any]) -> None:
        """A table of one row serves every cell. `values` has the other arguments: numbers, and NumPy arrays."""


class Engine(ABC):
    lanes: Lanes

    @abstractmethod
    def compile(self, program: LaneProgram) -> Any: ...

    @property
    def identity(self) -> str | None:
        """What its kernels depend on besides their programs, if it can store them."""
        return None

    def stored(self, kernel: Any) -> dict[str, Any]:
        """As JSON, with NumPy arrays."""
        raise NotImplementedError

    def revive(self, stored: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    @abstractmethod
    def session(self, conc: Any, arrays: Sequence[Any]) -> AbstractContextManager[Session]:
        """`arrays` are those of the call that lie on a device."""
