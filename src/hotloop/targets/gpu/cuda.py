"""Runs kernels on NVIDIA GPUs, through CuPy."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from hotloop.errors import InputError, ToolchainError, UnsupportedError
from hotloop.kernel import ir
from hotloop.targets.gpu import library, nvrtc
from hotloop.targets.gpu.architecture import nearest
from hotloop.targets.gpu.device import Address, Bytes, Device, DeviceArray, Queue, Usage
from hotloop.targets.gpu.dialects import shared_offsets

_MOST_DYNAMIC_SHARED = 8  # the driver's number for this attribute of a function
_ALIGNMENT = 256  # bytes, of a new allocation
_IMMUTABLE = ("jax", "jaxlib", "tensorflow")  # libraries whose arrays never change


def _cupy() -> Any:
    return library("cupy", "cuda")


@cache
def devices() -> list[CudaDevice]:
    runtime = _cupy().cuda.runtime
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        raise ToolchainError(f"No CUDA device was found. Install NVIDIA's driver ({error}).") from error
    if not count:
        raise ToolchainError("No CUDA device was found. Install NVIDIA's driver.")
    return [CudaDevice(number) for number in range(count)]


def _library_of(array: Any) -> str:
    """A subclass counts as its base."""
    modules = [kind.__module__.partition(".")[0] for kind in type(array).__mro__]
    return next((name for name in ("cupy", "torch") if name in modules), modules[0])


def describe(array: Any) -> DeviceArray:
    """Of anything that gives CUDA memory through DLPack."""
    owner = _library_of(array)
    try:
        native = array if owner == "cupy" else _cupy().from_dlpack(array)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"A {type(array).__name__} cannot be shared through DLPack: {error}") from error
    data, is_writable = native.data, owner not in _IMMUTABLE
    device, address = devices()[data.device_id], Address(data, 0)
    return DeviceArray(device, address, native.shape, native.strides, native.dtype, is_writable, "cuda", data.ptr)


@dataclass(frozen=True)
class _TorchStream:
    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


class CudaDevice(Device):
    target = "cuda"

    def __init__(self, number: int) -> None:
        cuda = _cupy().cuda
        self.number = number
        properties, facts = cuda.runtime.getDeviceProperties(number), cuda.Device(number).attributes
        self.name, self.memory = properties["name"].decode(), properties["totalGlobalMem"]
        capability = 10 * properties["major"] + properties["minor"]
        like = nearest(capability)
        # Memory moves twice a clock, and a copy reaches nine tenths of that. The clocks are in kHz.
        bandwidth = 0.9 * 2e3 * facts.get("MemoryClockRate", 0) * facts.get("GlobalMemoryBusWidth", 0) / 8
        self.architecture = replace(
            like,
            name=f"sm_{capability}",
            units=facts["MultiProcessorCount"],
            bandwidth=bandwidth or like.bandwidth,
            cache=facts["L2CacheSize"],
            shared=facts["MaxSharedMemoryPerMultiprocessor"],
            shared_per_block=facts["MaxSharedMemoryPerBlockOptin"],
            threads=facts["MaxThreadsPerMultiProcessor"],
        )

    def usage(self, functions: Sequence[ir.DeviceFunction]) -> Mapping[str, Usage]:
        return nvrtc.assemble(functions, self.architecture.name).usage

    def load(self, functions: Sequence[ir.DeviceFunction], is_exact: bool) -> dict[ir.DeviceFunction, Any]:
        cuda, code, kernels = _cupy().cuda, nvrtc.assemble(functions, self.architecture.name).code, {}
        with self._current():
            module = cuda.Module()
            module.load(code)
            for function in functions:
                kernel, (_, shared) = module.get_function(function.name), shared_offsets(function)
                cuda.driver.funcSetAttribute(kernel.ptr, _MOST_DYNAMIC_SHARED, shared)
                kernels[function] = kernel, (function.threads,), shared
        return kernels

    @contextmanager
    def _current(self) -> Iterator[None]:
        cuda = _cupy().cuda
        try:
            with cuda.Device(self.number):
                yield
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
            raise ToolchainError(f"{self.name} failed: {error}") from error

    @contextmanager
    def queue(self, arrays: Sequence[Any]) -> Iterator[Queue]:
        """On the stream that the arrays' library is using, if they have only one and it is known. Else it waits."""
        cuda, owners = _cupy().cuda, {*map(_library_of, arrays)}
        with self._current():
            stream = cuda.get_current_stream()
            if owners == {"torch"}:
                pointer = sys.modules["torch"].cuda.current_stream(self.number).cuda_stream
                stream = cuda.Stream.from_external(_TorchStream(pointer)) if pointer else cuda.Stream.null
            with stream:
                try:
                    yield _Queue(stream)
                finally:
                    if owners not in ({"cupy"}, {"torch"}):
                        stream.synchronize()


class _Queue(Queue):
    def __init__(self, stream: Any) -> None:
        self.stream, self.cupy = stream, _cupy()

    def allocate(self, size: int) -> Address:
        return Address(self.cupy.cuda.alloc(max(size, 1)), 0)

    def upload(self, target: Address, source: Bytes) -> None:
        (target.memory + target.offset).copy_from_host_async(source.ctypes.data, source.size, self.stream)
        self.stream.synchronize()  # the array may be pinned, and then the copy has only begun

    def download(self, target: Bytes, source: Address) -> None:
        (source.memory + source.offset).copy_to_host_async(target.ctypes.data, target.size, self.stream)
        self.stream.synchronize()

    def copy(self, target: Address, source: Address, size: int) -> None:
        (target.memory + target.offset).copy_from_device_async(source.memory + source.offset, size, self.stream)

    def launch(self, kernel: Any, blocks: int, arguments: Sequence[Any]) -> None:
        function, threads, shared = kernel
        values = [np.uint64(a.memory.ptr + a.offset) if type(a) is Address else a for a in arguments]
        function((blocks,), threads, values, shared, self.stream)

    def mark(self) -> Callable[[], None]:
        event = self.cupy.cuda.Event(disable_timing=True)
        event.record(self.stream)
        wait: Callable[[], None] = event.synchronize
        return wait

    def beside(self) -> Queue:
        return _Queue(self.cupy.cuda.Stream(non_blocking=True))

    def array(self, address: Address, shape: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any]) -> Any:
        return self.cupy.ndarray(tuple(shape), dtype, address.memory + address.offset, tuple(strides))

    def export(self, array: Any, like: Any) -> Any:
        owner = _library_of(like)
        if owner == "torch":
            if min(array.strides, default=0) < 0:
                raise UnsupportedError("PyTorch has no reversed views, so one cannot be returned. Return a copy.")
            return sys.modules["torch"].from_dlpack(array)
        if owner != "cupy" and hasattr(like, "__array_namespace__"):
            # JAX takes no views. Since its arrays never change, a copy is as good.
            is_whole = array.flags.c_contiguous and array.data.ptr % _ALIGNMENT == 0
            return like.__array_namespace__().from_dlpack(
                array if is_whole or owner not in _IMMUTABLE else array.copy()
            )
        return array
