"""Runs the kernels on a GPU: a lane is a thread, whose work array lies in device memory, interleaved with its warp's.

The work arrays are for the threads that run at once, not for the cells. While one chunk is computed, the next is copied
to the device and the one before is copied back. A launch takes only so many turns, and the next goes on from the work
arrays, so that neither Ctrl-C nor a display waits long for it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from hotloop.chem.engine import Engine, Rows, Session, host_rows, merged_axes
from hotloop.chem.kernels import CELLS, COUNTER_COUNT, COUNTERS, LaneProgram, Lanes, Table
from hotloop.chem.slots import WORK
from hotloop.errors import DeviceMemoryError, InputError
from hotloop.kernel import ir
from hotloop.kernel.expr import INTERNING, ONE, TRUE, ZERO, Expr, cast, const, equal, load, offset, var
from hotloop.kernel.types import F32, F64, INDEX, U32, Type
from hotloop.targets.arrays import describe, target_of
from hotloop.targets.gpu.device import Address, Device, Queue

LANES = Lanes(32, are_threads=True, longest_straight=12_000)
POOL = var("pool", F64.pointer)
BLOCK, _RESIDENT = 64, 8  # so that a thread has 128 registers
_WORK_SHARE = 0.4  # of the budget. With more, a chunk would have too few cells for each thread to even out their steps
_CELLS_A_THREAD = 16  # at most, in a chunk. The copies of the first and the last chunk overlap with nothing
_OPERATIONS_A_LAUNCH = 400_000  # of each thread: about a tenth of a second on a large GPU
_FAILED, _PAUSED = 1, 2  # among the counters: cells, and threads that had more to do when a launch ended
_TARGET, _WIDTH, _FIRST_ROW, _RESUMES = Table("target"), var("width"), var("first_row"), var("resumes")


def _thread_number() -> tuple[list[ir.Statement], Expr]:
    thread, block = var("thread", U32), var("block", U32)
    head: list[ir.Statement] = [ir.Intrinsic("thread", (), thread), ir.Intrinsic("block", (), block)]
    return head, cast(block, INDEX) * BLOCK + cast(thread, INDEX)


def device_function(program: LaneProgram, pauses: bool = False) -> ir.DeviceFunction:
    """`POOL` needs the program's slots for each thread. Unless it `pauses`, one launch does all the cells."""
    (head, number), warp = _thread_number(), program.slots.lanes
    work = offset(POOL, number // warp * warp * program.slots.size + number % warp)
    body: list[ir.Statement] = [*program.setup, ir.While(TRUE, program.turn)]
    if pauses:
        left = var("turns_left")
        pause: ir.Block = [ir.Intrinsic("claim", (offset(COUNTERS, const(_PAUSED)),)), ir.Break()]
        body = [
            ir.If(equal(_RESUMES, 0), program.setup),
            ir.Declare(left, const(max(_OPERATIONS_A_LAUNCH // max(program.operations, 1), 1))),
            ir.While(TRUE, [ir.If(equal(left, ZERO), pause), ir.assign(left, left - ONE), *program.turn]),
        ]
    return ir.on_device(program.name, [*head, ir.Declare(WORK, work), *body], threads=BLOCK, resident=_RESIDENT)


def _copy_function(type: Type, rank: int) -> ir.DeviceFunction:
    """To float64 rows, from rows whose cells lie along `rank` axes."""
    head, number = _thread_number()
    row, column = number // _WIDTH, number % _WIDTH
    place, rest = column * var("step"), row + _FIRST_ROW
    for axis in range(rank - 1, 0, -1):
        extent = var(f"extent{axis}")
        place, rest = place + rest % extent * var(f"stride{axis}"), rest // extent
    value = load(var("source", type.pointer), place + rest * var("stride0"))
    copy = ir.assign(_TARGET.at(row, column), cast(value, F64))
    return ir.on_device("copy_rows", [*head, ir.If(number < CELLS * _WIDTH, [copy])], threads=BLOCK)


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
class _ForeignRows:
    """Of a device array that is not float64, or whose cells are not evenly spaced. Each chunk is converted."""

    address: Address
    type: Type
    axes: Sequence[tuple[int, int]]  # of the cells: extents, and strides in elements
    step: int
    shape: tuple[int, int]
    first: int = 0

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, part: slice) -> _ForeignRows:
        return replace(self, first=self.first + part.start, shape=(part.stop - part.start, self.shape[1]))


@dataclass(frozen=True)
class _Loaded:
    function: ir.DeviceFunction
    kernel: Any
    slots: int = 0
    tables: Mapping[Expr, Any] | None = None


def _load(device: Device, function: ir.DeviceFunction, *rest: Any) -> _Loaded:
    return _Loaded(function, device.load([function], False)[function], *rest)


@lru_cache(maxsize=64)
def _copier(device: Device, type: Type, rank: int) -> _Loaded:
    with INTERNING:
        return _load(device, _copy_function(type, rank))


class GpuEngine(Engine):
    lanes = LANES

    def __init__(self, device: Device, budget: int) -> None:
        self.device, self.budget = device, budget
        self._in_use = threading.RLock()  # the budget is for all the Python threads that use a solver

    def compile(self, program: LaneProgram) -> Any:
        return _load(self.device, device_function(program, pauses=True), program.slots.size, program.tables)

    @contextmanager
    def session(self, conc: Any, arrays: Sequence[Any]) -> Iterator[Session]:
        try:
            with self._in_use, self.device.queue(arrays) as queue:
                session = _Session(self, queue, conc if target_of(conc) else None)
                try:
                    yield session
                finally:
                    session.close()
        except MemoryError as error:
            raise DeviceMemoryError(
                f"{self.device.name} has no room for the results and up to {self.budget / 1e6:.0f} MB of work. "
                "Give a smaller memory=."
            ) from error


class _Session(Session):
    def __init__(self, engine: GpuEngine, queue: Queue, example: Any) -> None:
        self.engine, self.queue, self.example = engine, queue, example
        self.side = queue.beside()
        queue.mark()()  # memory that is allocated now may still be in use by earlier work
        self._buffers: dict[object, Address] = {}
        self._constants: dict[int, tuple[Any, Address]] = {}
        self._due: list[tuple[Any, Address]] = []  # the downloads of this chunk
        self._finish: Callable[[], None] = lambda: None  # the kernel that is running
        self._half = 0  # which of each two buffers this chunk has
        self._length = self._threads = 0

    def close(self) -> None:
        """Frees the memory, even if a traceback keeps this."""
        self.queue.mark()()
        self._buffers, self._constants, self._due, self._finish = {}, {}, [], lambda: None

    def rows(self, array: Any, cells: tuple[int, ...], picked: slice | None) -> Rows:
        if not target_of(array):
            return host_rows(array, cells, picked)
        found = describe(array)
        if found.dtype.kind not in "iu" and found.dtype not in (F32.dtype, F64.dtype):
            raise InputError(f"An array on a device must hold float64, float32 or integers, not {found.dtype}.")
        type = Type.of(found.dtype)
        shape, strides = (found.shape, found.strides) if picked else ((*found.shape, 1), (*found.strides, 0))
        *pitches, step = [stride // type.size for stride in strides]
        pitches = [pitch * (extent > 1) for pitch, extent in zip(pitches, shape, strict=False)]
        axes = merged_axes(cells, [0] * (len(cells) - len(pitches)) + pitches) or [(1, 0)]
        columns = range(shape[-1])[picked or slice(None)]
        address, shape = found.address.moved(columns.start * step * type.size), (prod(cells), len(columns))
        if type == F64 and len(axes) == 1:
            return DeviceRows(address, shape, (axes[0][1], step))
        return _ForeignRows(address, type, axes, step, shape)

    def share(self, arrays: Sequence[Any]) -> None:
        for array in arrays:
            self._constant(array)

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
        self.share([table for kernel in kernels for table in kernel.tables.values()])
        counters = COUNTER_COUNT * INDEX.size
        taken = counters + sum(array.nbytes for array, _ in self._constants.values())
        arch, budget = self.engine.device.architecture, self.engine.budget - taken
        a_thread = F64.size * max(kernel.slots for kernel in kernels)
        # Rows that are copied have two buffers each, and so may the scratch.
        a_cell = 2 * F64.size * (scratch + sum(rows.shape[1] for rows in passed if not isinstance(rows, DeviceRows)))
        if budget < (least := BLOCK * (a_thread + a_cell)):
            needed = -(-(least + taken) // 10**6)
            raise InputError(f"This mechanism needs a memory budget of {needed} MB or more: memory={needed}e6.")
        blocks = min(int(budget * _WORK_SHARE) // a_thread // BLOCK, arch.units * _RESIDENT, -(-count // BLOCK))
        self._threads = BLOCK * max(blocks, 1)
        self._length = min(
            (budget - self._threads * a_thread) // max(a_cell, 1), self._threads * _CELLS_A_THREAD, count
        )
        self._buffers[POOL] = self.queue.allocate(self._threads * a_thread)
        self._buffers[COUNTERS] = self.queue.allocate(counters)
        for first in range(0, count, max(self._length, 1)):
            earlier, self._due, self._half = self._due, [], 1 - self._half
            yield slice(first, min(first + self._length, count))
            self._download(earlier)  # this chunk's kernel has been launched, so the one before has finished
        self._finish()
        self._download(self._due)

    def _download(self, due: Sequence[tuple[Any, Address]]) -> None:
        for rows, address in due:
            if rows.size:
                self.side.download(rows.reshape(-1).view(np.uint8), address)

    def _buffer(self, name: object, size: int) -> Address:
        key = name, self._half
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
        if isinstance(rows, _ForeignRows):
            self.copy(converted := self.scratch(table, *rows.shape), rows)
            return converted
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
        if isinstance(source, DeviceRows):
            axes = [(len(source), source.strides[0] * (len(source) > 1))]
            source = _ForeignRows(source.address, F64, axes, source.strides[1], source.shape)
        values = {_WIDTH: target.shape[1], _FIRST_ROW: source.first, var("step"): source.step}
        values[var("source", source.type.pointer)] = source.address
        for axis, (extent, stride) in enumerate(source.axes):
            values |= {var(f"extent{axis}"): extent, var(f"stride{axis}"): stride}
        copier = _copier(self.engine.device, source.type, len(source.axes))
        self._launch(copier, prod(target.shape), len(target), {_TARGET: target}, values)

    def run(self, kernel: Any, cells: int, tables: Mapping[Table, Rows], values: Mapping[Expr, Any]) -> None:
        """Returns after the first launch, so that the host copies while the device computes."""
        self._finish()
        counters = np.zeros(COUNTER_COUNT, np.int64)
        address = self._upload(self._buffers[COUNTERS], counters)
        known = {**kernel.tables, **values, POOL: self._buffers[POOL], COUNTERS: address}

        def launch(resumes: bool) -> Callable[[], None]:
            self._launch(kernel, min(self._threads, cells), cells, tables, {**known, _RESUMES: resumes})
            return self.queue.mark()

        def has_paused(wait: Callable[[], None]) -> bool:
            before = counters[_PAUSED]
            wait()
            self._download([(counters, address)])
            return bool(counters[_PAUSED] != before)

        def finish(wait: Callable[[], None]) -> None:
            while has_paused(wait):
                wait = launch(resumes=True)
            self.failures += int(counters[_FAILED])

        self._finish = partial(finish, launch(resumes=False))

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
