"""Describes a job that takes the cells through some kernels a chunk at a time. Each target writes the loop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hotloop.chem.export.arguments import TIN
from hotloop.chem.kernels import CONC, NOW, RESULT, LaneProgram, Lanes, Table
from hotloop.kernel import ir
from hotloop.kernel.expr import ONE, ZERO, Expr, cast, const, offset, var
from hotloop.kernel.types import F64

FIRST, LENGTH = var("first_cell"), var("chunk_length")


@dataclass(frozen=True)
class Flow:
    """One of the kernels' tables. Without a `host` array it lasts only for a chunk."""

    table: Table
    width: int
    host: Expr | None = None
    is_read: bool = False  # from the host's array
    is_written: bool = False  # for the host, or for the report
    own_pitch: Expr | None = None  # if that is not the width

    @property
    def pitch(self) -> Expr:
        return const(self.width) if self.own_pitch is None else self.own_pitch

    @property
    def is_shared(self) -> bool:
        """Whether one row serves all cells."""
        return self.pitch is ZERO


@dataclass(frozen=True)
class Kernel:
    function: ir.Function
    work: int  # numbers that it needs for each thread


@dataclass(frozen=True)
class Job:
    kernels: Sequence[Kernel]
    flows: Sequence[Flow]
    report: ir.Function | None = None  # on the host, after each chunk


class Target(ABC):
    @abstractmethod
    def kernel(self, write: Callable[[Lanes], LaneProgram], tag: str) -> Kernel: ...

    @abstractmethod
    def loop(self, job: Job) -> ir.Block:
        """Sets the outcome if it cannot finish."""


class Arena:
    """Lays out arrays of 8-byte numbers in one allocation."""

    def __init__(self, name: str) -> None:
        self.pointer, self._used = var(name, F64.pointer), ZERO

    def take(self, length: Expr) -> Expr:
        start, self._used = self._used, self._used + length
        return offset(self.pointer, start)

    @property
    def bytes(self) -> Expr:
        return (self._used + 1) * F64.size  # never 0, for which malloc may give NULL


def on_host(arena: Arena, flows: Sequence[Flow]) -> dict[Flow, Expr]:
    """Where the rows of the chunk at `FIRST` lie."""
    return {
        flow: arena.take(LENGTH * flow.width) if flow.host is None else offset(flow.host, FIRST * flow.pitch)
        for flow in flows
    }


def run(function: ir.Function, rows: Mapping[Flow, Expr], values: Mapping[Expr, Expr]) -> ir.Call:
    """Other parameters are the caller's variables of the same names. Results take the place of the concentrations."""
    known = {NOW: TIN, **values}
    for flow, pointer in rows.items():
        for table in (CONC, RESULT) if flow.table == CONC else (flow.table,):
            known |= zip(table.parameters, (cast(pointer, table.type.pointer), flow.pitch, ONE), strict=True)
    return ir.Call(function, tuple(known.get(parameter, parameter) for parameter in function.parameters))
