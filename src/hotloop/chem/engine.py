"""What runs the kernels. A call's cells go through it in chunks, so that its memory does not grow with their number."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np

from hotloop.chem.kernels import LaneProgram, Lanes, Table
from hotloop.kernel.expr import Expr

Rows: TypeAlias = Any  # a NumPy array with a row for each cell, or its like on a device


def host_rows(array: Any, cells: tuple[int, ...], picked: slice | None) -> Rows:
    """Some of the last axis, or without `picked` the array as one column, broadcast to the cells."""
    part = array[..., None] if picked is None else array[..., picked]
    shape = (*cells, part.shape[-1])
    return (part if part.shape == shape else np.broadcast_to(part, shape)).reshape(int(np.prod(cells)), shape[-1])


class Session(ABC):
    """One call. Tables that it gives last until the next chunk."""

    failures = 0  # once the chunks are done

    def rows(self, array: Any, cells: tuple[int, ...], picked: slice | None) -> Rows:
        return host_rows(array, cells, picked)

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

    @abstractmethod
    def session(self, conc: Any, arrays: Sequence[Any]) -> AbstractContextManager[Session]:
        """`arrays` are those of the call that lie on a device."""
