"""Runs the kernels on a GPU: a lane is a thread, whose work array lies in device memory, interleaved with its warp's.

The work arrays are for the threads that run at once, not for the cells. While one chunk is computed, the next is copied
to the device and the one before is copied back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from hotloop.chem.engine import Engine, Rows, Session, host_rows
from hotloop.chem.kernels import CELLS, COUNTER_COUNT, COUNTERS, LaneProgram, Lanes, Table
from hotloop.chem.slots import WORK
from hotloop.errors import DeviceMemoryError, InputError
from hotloop.kernel import ir
from hotloop.kernel.expr import TRUE, Expr, cast, offset, var
from hotloop.kernel.types import F64, INDEX, U32
from hotloop.targets.arrays import describe, target_of
from hotloop.targets.gpu.device import Address, Device, Queue

LANES = Lanes(32, are_threads=True, longest_straight=12_000)
POOL = var("pool", F64.pointer)
BLOCK, _RESIDENT = 64, 8  # so that a thread has 128 registers
_WORK_SHARE = 0.4  # of the budget. With more, a chunk would have too few cells for each thread to even out their steps
_CELLS_A_THREAD = 16  # at most, in a chunk, or Ctrl-C would wait long
_SOURCE, _TARGET, _WIDTH = Table("source"), Table("target"), var("width")


def _thread_number() -> tuple[list[ir.Statement], Expr]:
    thread, block = var("thread", U32), var("block", U32)
    head: list[ir.Statement] = [ir.Intrinsic("thread", (), thread), ir.Intrinsic("block", (), block)]
    return head, cast(block, INDEX) * BLOCK + cast(thread, INDEX)


def device_function(program: LaneProgram) -> ir.DeviceFunction:
    """`POOL` needs the program's slots for each thread."""
    (head, number), warp = _thread_number(), program.slots.lanes
    work = offset(POOL, number // warp * warp * program.slots.size + number % warp)
    body = [*head, ir.Declare(WORK, work), *program.setup, ir.While(TRUE, program.turn)]
    return ir.on_device(program.name, body, threads=BLOCK, resident=_RESIDENT)


@dataclass(frozen=True)
class DeviceRows:
    """Of 8-byte numbers. The strides are in elements."""

    address: Address
    shape: tuple[int, int]
    strides: tuple[int, int]
    dtype: Any = np.float64

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice | tuple[slice, slice]) -> DeviceRows:
        parts = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = (range(length)[part] for length, part in zip(self.shape, parts, strict=True))
        start = rows.start * self.strides[0] + columns.start * self.strides[1]
        return replace(self, address=self.address.moved(start * F64.size), shape=(len(rows), len(columns)))


@dataclass(frozen=True)
class _Loaded:
    function: ir.DeviceFunction
    kernel: Any
    slots: int = 0
    tables: Mapping[Expr, Any] | None = None


class GpuEngine(Engine):
    lanes = LANES

    def __init__(self, device: Device, budget: int) -> None:
        self.device, self.budget = device, budget

    def compile(self, program: LaneProgram) -> Any:
        function = device_function(program)
        return _Loaded(function, self.device.load([function], False)[function], program.slots.size, program.tables)

    @cached_property
    def copier(self) -> _Loaded:
        head, number = _thread_number()
        copy = ir.assign(*(table.at(number // _WIDTH, number % _WIDTH) for table in (_TARGET, _SOURCE)))
        function = ir.on_device("copy_rows", [*head, ir.If(number < CELLS * _WIDTH, [copy])], threads=BLOCK)
        return _Loaded(function, self.device.load([function], False)[function])

    @contextmanager
    def session(self, conc: Any, arrays: Sequence[Any]) -> Iterator[Session]:
        try:
            with self.device.queue(arrays) as queue:
                try:
                    yield _Session(self, queue, conc if target_of(conc) else None)
                finally:
                    queue.mark()()
        except MemoryError as error:
            raise DeviceMemoryError(
                f"{self.device.name} has no room for the results and {self.budget >> 20} MiB of work. Give a smaller memory=."
            ) from error


class _Session(Session):
    def __init__(self, engine: GpuEngine, queue: Queue, example: Any) -> None:
        self.engine, self.queue, self.example = engine, queue, example
        self.side = queue.beside()
        queue.mark()()  # memory that is allocated now may still be in use by earlier work
        self._buffers: dict[object, Address] = {}
        self._constants: dict[int, tuple[Any, Address]] = {}
        self._due: list[tuple[Any, Address]] = []  # the downloads of this chunk
        self._turn = self._length = self._threads = 0

    def rows(self, array: Any, cells: tuple[int, ...], picked: slice | None) -> Rows:
        if not target_of(array):
            return host_rows(array, cells, picked)
        found = describe(array)
        shape, strides = (found.shape, found.strides) if picked else ((*found.shape, 1), (*found.strides, 0))
        padding = len(cells) + 1 - len(shape)
        leading = zip(cells, (1,) * padding + shape, (0,) * padding + strides, strict=False)
        axes = [(extent, stride * (own > 1)) for extent, own, stride in leading if extent > 1]
        is_even = all(outer == extent * inner for (_, outer), (extent, inner) in zip(axes, axes[1:], strict=False))
        if found.dtype != np.float64 or not is_even:
            raise InputError(
                "An array on a device must be float64, with its cells evenly spaced. Pass a contiguous copy."
            )
        pitch = axes[-1][1] if axes else 0
        whole = DeviceRows(found.address, (prod(cells), shape[-1]), (pitch // F64.size, strides[-1] // F64.size))
        return whole[:, picked or slice(None)]

    def new(self, count: int, width: int, dtype: type = np.float64) -> Rows:
        if self.example is None:
            return super().new(count, width, dtype)
        return DeviceRows(self.queue.allocate(count * width * F64.size), (count, width), (width, 1), dtype)

    def export(self, rows: Rows, shape: tuple[int, ...]) -> Any:
        if not isinstance(rows, DeviceRows):
            return super().export(rows, shape)
        last = F64.size * (rows.strides[0] if rows.shape[1] == 1 else 1)
        strides = [last * prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return self.queue.export(self.queue.array(rows.address, shape, strides, np.dtype(rows.dtype)), self.example)

    def chunks(self, count: int, kernels: Sequence[Any], scratch: int, passed: Sequence[Rows]) -> Iterator[slice]:
        arch, budget = self.engine.device.architecture, self.engine.budget
        budget -= sum(table.nbytes for kernel in kernels for table in kernel.tables.values())
        a_thread = F64.size * max(kernel.slots for kernel in kernels)
        # Rows that are copied have two buffers each, and so may the scratch.
        a_cell = 2 * F64.size * (scratch + sum(rows.shape[1] for rows in passed if not isinstance(rows, DeviceRows)))
        if budget < (least := BLOCK * (a_thread + a_cell)):
            needed = -(-(least + self.engine.budget - budget) >> 20)
            raise InputError(f"This mechanism needs a memory budget of {needed} MiB or more.")
        blocks = min(int(budget * _WORK_SHARE) // a_thread // BLOCK, arch.units * _RESIDENT, -(-count // BLOCK))
        self._threads = BLOCK * max(blocks, 1)
        self._length = min(
            (budget - self._threads * a_thread) // max(a_cell, 1), self._threads * _CELLS_A_THREAD, count
        )
        self._buffers[POOL] = self.queue.allocate(self._threads * a_thread)
        collect: Callable[[], None] | None = None
        for self._turn, first in enumerate(range(0, count, max(self._length, 1))):
            yield slice(first, min(first + self._length, count))
            earlier, collect = collect, self._collector()
            if earlier:
                earlier()
        if collect:
            collect()

    def _collector(self) -> Callable[[], None]:
        wait, due, self._due = self.queue.mark(), self._due, []

        def collect() -> None:
            wait()
            for rows, address in due:
                if rows.size:
                    self.side.download(rows.reshape(-1).view(np.uint8), address)
                self.failures += int(rows[1]) if rows.ndim == 1 else 0

        return collect

    def _buffer(self, name: object, size: int) -> Address:
        key = name, self._turn % 2
        if key not in self._buffers:
            self._buffers[key] = self.queue.allocate(size)
        return self._buffers[key]

    def _upload(self, address: Address, array: Any) -> Address:
        if array.size:
            self.side.upload(address, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return address

    def scratch(self, table: Table, count: int, width: int) -> Rows:
        return DeviceRows(self._buffer(table, self._length * width * F64.size), (count, width), (width, 1))

    def bring(self, table: Table, rows: Rows) -> Rows:
        if isinstance(rows, DeviceRows):
            return rows
        rows = rows if rows.strides[0] else rows[:1]
        brought = self.scratch(table, *rows.shape)
        self._upload(brought.address, np.asarray(rows, np.float64))
        return brought

    def send(self, table: Table, rows: Rows) -> Rows:
        if isinstance(rows, DeviceRows):
            return rows
        landing = self.scratch(table, *rows.shape)
        self._due.append((rows, landing.address))
        return landing

    def copy(self, target: Rows, source: Rows) -> None:
        self._launch(
            self.engine.copier,
            prod(target.shape),
            len(target),
            {_TARGET: target, _SOURCE: source},
            {_WIDTH: target.shape[1]},
        )

    def run(self, kernel: Any, cells: int, tables: Mapping[Table, Rows], values: Mapping[Expr, Any]) -> None:
        counters = np.zeros(COUNTER_COUNT, np.int64)
        address = self._upload(self._buffer(kernel.function, counters.nbytes), counters)
        known = {**kernel.tables, **values, POOL: self._buffers[POOL], COUNTERS: address}
        self._launch(kernel, min(self._threads, cells), cells, tables, known)
        self._due.append((counters, address))

    def _launch(
        self, loaded: _Loaded, threads: int, cells: int, tables: Mapping[Table, Rows], values: Mapping[Expr, Any]
    ) -> None:
        known = {CELLS: cells, **values}
        for table, rows in tables.items():
            if not isinstance(rows, DeviceRows):
                rows = DeviceRows(self._constant(rows), rows.shape, (rows.shape[1], 1))
            known.update(
                zip(table.parameters, (rows.address, rows.strides[0] * (len(rows) > 1), rows.strides[1]), strict=True)
            )

        def argument(parameter: Expr) -> Any:
            value = known[parameter]
            if not parameter.type.is_pointer:
                return parameter.type.dtype.type(value)
            return value if isinstance(value, Address) else self._constant(value)

        if threads:
            self.queue.launch(loaded.kernel, -(-threads // BLOCK), [*map(argument, loaded.function.parameters)])

    def _constant(self, array: Any) -> Address:
        """An array that is the same for every chunk goes to the device once."""
        if id(array) not in self._constants:
            self._constants[id(array)] = array, self._upload(self.queue.allocate(array.nbytes), array)
        return self._constants[id(array)][1]
