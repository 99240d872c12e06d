"""Runs kernels on OpenCL devices, through PyOpenCL."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from hotloop.errors import InputError, ToolchainError
from hotloop.kernel import ir
from hotloop.targets.gpu import library
from hotloop.targets.gpu.architecture import Architecture
from hotloop.targets.gpu.device import Address, Bytes, Device, DeviceArray, Queue
from hotloop.targets.gpu.dialects import OpenClPrinter

_BYTES_PER_CYCLE = 10  # for each compute unit. OpenCL does not tell the bandwidth, and this is usual
_MOST_SHARED = 64 << 10  # a processor claims far more than is fast

_launching = threading.Lock()  # a kernel holds its arguments until it is queued


def _cl() -> Any:
    return library("pyopencl", "opencl")


@cache
def devices() -> list[OpenClDevice]:
    """GPUs first."""
    cl = _cl()
    try:
        found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:
        found = []
    if not found:
        raise ToolchainError(
            "No OpenCL device was found. Install your GPU's OpenCL driver, or PoCL to run on the processor "
            "(Debian and Ubuntu: apt install pocl-opencl-icd)."
        )
    return [OpenClDevice(device) for device in sorted(found, key=lambda d: not d.type & cl.device_type.GPU)]


def describe(array: Any) -> DeviceArray:
    """Of a PyOpenCL array."""
    cl, buffer = _cl(), array.base_data
    if array.queue is None or isinstance(buffer, cl.SVMPointer):
        raise InputError("A PyOpenCL array must have a queue, and lie in a buffer, not in shared virtual memory.")
    device, address = _in_context(array.queue.device, array.context), Address(buffer, array.offset)
    if buffer is not None and (parent := buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)) is not None:
        address = Address(parent, buffer.get_info(cl.mem_info.OFFSET) + array.offset)  # where overlaps show
    space = None if buffer is None else address.memory.int_ptr
    return DeviceArray(device, address, array.shape, array.strides, array.dtype, True, space, address.offset)


@cache
def _in_context(device: Any, context: Any) -> OpenClDevice:
    ours = [known for known in devices() if known.device == device and vars(known).get("context") == context]
    found = ours[0] if ours else OpenClDevice(device)
    found.context = context
    return found


class OpenClDevice(Device):
    target = "opencl"

    def __init__(self, device: Any) -> None:
        self.device, self.name, self.memory = device, device.name.strip(), device.global_mem_size
        units, clock = device.max_compute_units, (device.max_clock_frequency or 1000) * 1e6
        shared = min(device.local_mem_size, _MOST_SHARED)
        # No compiler here reports its spills, and some shrink a block that needs many registers. So ask for little.
        self.architecture = Architecture(
            self.name, units, clock, _BYTES_PER_CYCLE * units * clock, device.global_mem_cache_size,
            double_lanes=16, shared=_MOST_SHARED, shared_per_block=shared - 256, lanes=64, registers_per_thread=128,
            threads_per_block=min(device.max_work_group_size, device.max_work_item_sizes[0], 256),
        )  # fmt: skip

    @property
    def limits(self) -> Architecture:
        device = self.device
        threads = min(device.max_work_group_size, device.max_work_item_sizes[0])
        return replace(self.architecture, threads_per_block=threads, shared_per_block=device.local_mem_size)

    def is_same_hardware(self, other: Device) -> bool:
        return isinstance(other, OpenClDevice) and other.device == self.device

    @cached_property
    def context(self) -> Any:
        return _cl().Context([self.device])

    @cached_property
    def _own_queue(self) -> Any:
        return _cl().CommandQueue(self.context, self.device)

    def load(self, functions: Sequence[ir.DeviceFunction], is_exact: bool) -> dict[ir.DeviceFunction, Any]:
        cl, source = _cl(), OpenClPrinter().source(functions)
        options = self._rounding_options(source, is_exact)
        with self._failing(), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(self.context, source).build(["-w", *options], [self.device])
            kernels = {function: (cl.Kernel(program, function.name), function.threads) for function in functions}
        for function, (kernel, _) in kernels.items():
            types = [(None, np.int64) if p.type.is_pointer else (_passed(p.type.dtype),) for p in function.parameters]
            kernel.set_scalar_arg_dtypes([dtype for pair in types for dtype in pair])
        return kernels

    def _rounding_options(self, source: str, is_exact: bool) -> list[str]:
        """OpenCL lets a device lack float64, and round float32 loosely."""
        config, has = _cl().device_fp_config, self.device.single_fp_config
        if not self.device.double_fp_config and "double " in source:
            raise ToolchainError(f"{self.name} has no float64. Use float32 arrays and np.float32 numbers.")
        divides_well = bool(has & config.CORRECTLY_ROUNDED_DIVIDE_SQRT)
        if is_exact and "float " in source and not (divides_well and has & config.DENORM):
            raise ToolchainError(f"{self.name} cannot round float32 as NumPy does. Use float64, or math='fast'.")
        return ["-cl-fp32-correctly-rounded-divide-sqrt"] * divides_well

    @contextmanager
    def _failing(self) -> Iterator[None]:
        cl = _cl()
        try:
            yield
        except cl.MemoryError as error:
            raise MemoryError from error
        except cl.Error as error:
            raise ToolchainError(f"{self.name} failed: {str(error)[:2000]}") from error

    @contextmanager
    def queue(self, arrays: Sequence[Any]) -> Iterator[Queue]:
        """The arrays' own, if they have one that keeps order. Else it waits for theirs, and then for its own."""
        cl, theirs = _cl(), {array.queue for array in arrays}
        unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        is_shared = len(theirs) == 1 and not arrays[0].queue.properties & unordered
        with self._failing():
            queue = arrays[0].queue if is_shared else self._own_queue
            for other in theirs - {queue}:
                other.finish()
            if events := [event for array in arrays for event in array.events]:
                cl.enqueue_barrier(queue, events)
            try:
                yield _Queue(queue)
            finally:
                queue.flush() if is_shared else queue.finish()


def _passed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


class _Queue(Queue):
    def __init__(self, queue: Any) -> None:
        self.queue, self.cl = queue, _cl()

    def allocate(self, size: int) -> Address:
        if size > self.queue.device.max_mem_alloc_size:
            raise MemoryError
        return Address(self.cl.Buffer(self.queue.context, self.cl.mem_flags.READ_WRITE, max(size, 1)), 0)

    def upload(self, target: Address, source: Bytes) -> None:
        self.cl.enqueue_copy(self.queue, target.memory, source, dst_offset=target.offset)

    def download(self, target: Bytes, source: Address) -> None:
        self.cl.enqueue_copy(self.queue, target, source.memory, src_offset=source.offset)

    def copy(self, target: Address, source: Address, size: int) -> None:
        places = {"dst_offset": target.offset, "src_offset": source.offset}
        self.cl.enqueue_copy(self.queue, target.memory, source.memory, byte_count=size, **places)

    def launch(self, kernel: Any, blocks: int, arguments: Sequence[Any]) -> None:
        function, threads = kernel
        values = [part for a in arguments for part in (a if type(a) is Address else (a.item(),))]
        with _launching:
            function(self.queue, (blocks * threads,), (threads,), *values)

    def mark(self) -> Callable[[], None]:
        wait: Callable[[], None] = self.cl.enqueue_marker(self.queue).wait
        return wait

    def beside(self) -> Queue:
        return _Queue(self.cl.CommandQueue(self.queue.context, self.queue.device))

    def array(self, address: Address, shape: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any]) -> Any:
        kind = library("pyopencl.array", "opencl").Array
        return kind(self.queue, tuple(shape), dtype, data=address.memory, offset=address.offset, strides=tuple(strides))
