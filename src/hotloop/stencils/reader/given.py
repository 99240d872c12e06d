"""Takes in the caller's arrays and numbers."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from hotloop.errors import InputError, UnsupportedError
from hotloop.kernel.expr import ONE, Expr
from hotloop.kernel.python.host import Source
from hotloop.kernel.types import INDEX
from hotloop.stencils.program import MOST_AXES, Buffer, Kind
from hotloop.stencils.reader.recorder import Recorder
from hotloop.stencils.reader.values import Operations, Scalar, View, type_of
from hotloop.targets.arrays import Geometry, geometry, is_distributed, may_overlap, share_elements, target_of


class Layout(NamedTuple):
    """What a plan knows of an array."""

    dtype: np.dtype[Any]
    order: tuple[int, ...]
    has_unit_stride: bool
    is_whole_strided: bool
    is_writable: bool


def layout(facts: Geometry) -> Layout:
    shape, strides, dtype, is_writable, _ = facts
    order = tuple(sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]) or -np.inf))
    reach = 0
    for axis in reversed(order):  # an array whose elements coincide cannot be written in parallel
        is_writable &= shape[axis] <= 1 or abs(strides[axis]) > reach or 0 in shape
        reach += abs(strides[axis]) * (shape[axis] - 1)
    is_whole_strided = all(stride % max(dtype.itemsize, 1) == 0 for stride in strides)
    return Layout(dtype, order, bool(order) and strides[order[-1]] == dtype.itemsize, is_whole_strided, is_writable)


def layout_of(recorder: Recorder, buffer: Buffer) -> Source:
    return recorder.host.apply(layout, recorder.host.apply(geometry, recorder.given[buffer]))


def adopt_number(operations: Operations, source: Source, name: str) -> Scalar:
    kind = type(source.sample)
    if kind not in (bool, int, float, complex) and not issubclass(kind, np.generic):
        raise UnsupportedError(f"{name} is a {kind.__name__}, not a plain number. Pass float({name}) or int({name}).")
    type_ = type_of(kind)
    if type_.kind in "iu" and kind is not np.uint64:
        type_ = INDEX
        if not -(2**63) <= source.sample < 2**63:
            raise InputError(f"{name} = {source.sample} does not fit in 64 bits. Pass it as a float.")
    if kind is np.bool_:  # which, unlike Python's, cannot be handed over as an integer
        source = operations.recorder.host.apply(bool, source)
    return Scalar(operations, operations.recorder.input(source, name, type_), kind)


def adopt_array(operations: Operations, source: Source, name: str) -> View:
    recorder = operations.recorder
    host, array = recorder.host, source.sample
    for buffer, other in recorder.given.items():
        if other.sample is array:
            host.pin(host.apply(operator.is_, other, source))
            return View(operations, buffer.whole, buffer.shape)
    if type(array) not in (np.ndarray, np.memmap) and target_of(array) is None and not is_distributed(array):
        raise UnsupportedError(f"{name} is a {type(array).__name__}, not a plain array. Pass np.asarray({name}).")
    facts = host.apply(geometry, source)
    known: Layout = host.pin(host.apply(layout, facts))
    rank = len(known.order)
    if not known.dtype.isnative or not known.is_whole_strided:
        raise UnsupportedError(f"{name} is byte-swapped or misaligned. Pass {name}.astype('{known.dtype.name}').")
    if rank > MOST_AXES:
        raise UnsupportedError(f"{name} has more than {MOST_AXES} axes.")

    def size(function: Any, label: str, axis: int) -> Expr:
        symbol = recorder.input(host.apply(function, facts, recorder.constant(axis)), f"{name}_{label}{axis}", INDEX)
        recorder.assumptions.sizes.add(symbol)
        return symbol

    shape = [size(_extent, "n", axis) for axis in range(rank)]
    buffer = recorder.program.buffer(name, Kind.GIVEN, type_of(known.dtype.type), shape, known.order)
    buffer.strides = tuple(
        ONE if known.has_unit_stride and axis == known.order[-1] else size(_stride, "stride", axis)
        for axis in range(rank)
    )
    for earlier, other in recorder.given.items():
        if not may_overlap(other.sample, array):
            recorder.apart.append((earlier, buffer))
        elif host.pin(host.apply(share_elements, other, source)):
            recorder.program.aliases.overlaps.append((earlier, buffer))
    recorder.given[buffer] = source
    recorder.layouts.setdefault(rank, known.order)
    return View(operations, buffer.whole, buffer.shape)


def _extent(facts: Geometry, axis: int) -> int:
    return facts[0][axis]


def _stride(facts: Geometry, axis: int) -> int:
    return facts[1][axis] // facts[2].itemsize


def check_writable(recorder: Recorder, buffer: Buffer) -> None:
    for member in recorder.program.aliases.circle(buffer):
        if member.kind is Kind.GIVEN and not layout_of(recorder, member).sample.is_writable:
            raise InputError(
                f"{member.name} is written to, but it is read-only or misaligned, or its elements overlap. Pass a copy."
            )
