"""The part of CuPy 14 that the cuda target and its tests use, for two H100s that are really the processor.

A stream runs nothing until something waits for it, so that a missing wait gives a wrong result.
"""

import ctypes
import threading
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

_GUARD = 256  # bytes on each side of an allocation, which show a stray write
_POISON = 0xFF
_FREE = 1 << 30  # bytes. The rest of the device is taken

load_kernels = None  # from machine code to `EmulatedKernels`
_allocations = []  # never freed, as pending launches know only their addresses
_running = threading.RLock()


class _Current(threading.local):
    def __init__(self):
        self.devices, self.streams = [0], []


_current = _Current()


def reset():
    _allocations.clear()
    Stream.null.pending.clear()


class CUDARuntimeError(RuntimeError):
    pass


class CUDADriverError(RuntimeError):
    pass


@dataclass
class Device:
    id: int
    attributes = {  # noqa: RUF012
        "MultiProcessorCount": 132,
        "L2CacheSize": 50 << 20,
        "MaxSharedMemoryPerMultiprocessor": 228 << 10,
        "MaxSharedMemoryPerBlockOptin": 227 << 10,
        "MaxThreadsPerMultiProcessor": 2048,
        "MemoryClockRate": 2619000,
        "GlobalMemoryBusWidth": 5120,
    }

    def __enter__(self):
        _current.devices.append(self.id)

    def __exit__(self, *error):
        _current.devices.pop()


class Stream:
    by_pointer = {}  # noqa: RUF012

    def __init__(self, non_blocking=False):
        self.ptr, self.pending, self.done = 16 * len(self.by_pointer), deque(), 0
        self.by_pointer[self.ptr] = self

    @classmethod
    def from_external(cls, other):
        version, pointer = other.__cuda_stream__()
        assert version == 0
        return cls.by_pointer[pointer]

    def __enter__(self):
        _current.streams.append(self)
        return self

    def __exit__(self, *error):
        _current.streams.pop()

    def record(self):
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event):
        self.pending.append(event.synchronize)

    def synchronize(self):
        self.record().synchronize()


Stream.null = Stream()


def get_current_stream():
    return _current.streams[-1] if _current.streams else Stream.null


class Event:
    def __init__(self, disable_timing=False):
        pass

    def record(self, stream):
        with _running:
            self.stream, self.place = stream, stream.done + len(stream.pending)

    def synchronize(self):
        with _running:
            while self.stream.done < self.place:
                self.stream.done += 1
                self.stream.pending.popleft()()


@dataclass(frozen=True, eq=False)
class MemoryPointer:
    mem: np.ndarray
    ptr: int
    device_id: int

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr + offset, self.device_id)

    def _inside(self, size):
        assert _GUARD <= self.ptr - self.mem.ctypes.data <= self.mem.size - _GUARD - size
        return self.ptr

    def copy_from_host_async(self, mem, size, stream):
        stream.pending.append(lambda: ctypes.memmove(self._inside(size), mem, size))

    def copy_to_host_async(self, mem, size, stream):
        stream.pending.append(lambda: ctypes.memmove(mem, self._inside(size), size))

    def copy_from_device_async(self, src, size, stream):
        stream.pending.append(lambda: ctypes.memmove(self._inside(size), src._inside(size), size))


def alloc(size):
    if size > _FREE:
        raise MemoryError(f"Out of memory allocating {size:,} bytes")
    memory = np.full(size + 2 * _GUARD, _POISON, np.uint8)
    _allocations.append(pointer := MemoryPointer(memory, memory.ctypes.data + _GUARD, _current.devices[-1]))
    return pointer


class Module:
    def load(self, cubin):
        self.kernels, self.device = load_kernels(cubin), _current.devices[-1]

    def get_function(self, name):
        return Function(self, name)


class Function:
    def __init__(self, module, name):
        self.module, self.name, self.ptr, self.attributes = module, name, self, {8: 48 << 10}

    def __call__(self, grid, block, args, shared_mem, stream):
        if shared_mem > self.attributes[8] or self.module.device != _current.devices[-1]:
            raise CUDADriverError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        addresses = [int(argument) for argument in args if type(argument) is np.uint64]
        used = [p for p in _allocations if any(0 <= address - p.ptr < p.mem.size - _GUARD for address in addresses)]
        assert all(pointer.device_id == self.module.device for pointer in used)

        def run():
            self.module.kernels.run(self.name, *grid, *block, shared_mem, args, [pointer.mem for pointer in used])
            assert all((p.mem[:_GUARD] == _POISON).all() and (p.mem[-_GUARD:] == _POISON).all() for p in used)

        stream.pending.append(run)


class ndarray:
    __module__ = "cupy"

    def __init__(self, shape, dtype, memptr, strides):
        self.data, self.shape, self.strides, self.dtype = memptr, shape, strides, np.dtype(dtype)
        self.host = np.ndarray(shape, dtype, memptr.mem, memptr.ptr - memptr.mem.ctypes.data, strides)
        self.flags = self.host.flags

    def _like(self, view):
        offset = (view.ctypes.data - self.host.ctypes.data) * bool(view.size)
        return ndarray(view.shape, view.dtype, self.data + offset, view.strides)

    def __getitem__(self, key):
        return self._like(self.host[key])

    def transpose(self, axes):
        return self._like(self.host.transpose(axes))

    def __iadd__(self, number):
        get_current_stream().pending.append(lambda: np.add(self.host, number, out=self.host))
        return self

    def copy(self):
        new = asarray(np.empty(self.shape, self.dtype))
        get_current_stream().pending.append(lambda: np.copyto(new.host, self.host))
        return new

    def get(self):
        get_current_stream().synchronize()
        return self.host.copy()

    def __dlpack_device__(self):
        return 2, self.data.device_id

    def __dlpack__(self, stream):
        """The stand-ins pass a stream for its pointer, and an array for its capsule."""
        stream.wait_event(get_current_stream().record())
        return self


def asarray(array):
    new = ndarray(array.shape, array.dtype, alloc(array.nbytes), array.strides)
    new.host[...] = array
    return new


def from_dlpack(array):
    return array.__dlpack__(stream=get_current_stream())


cuda = SimpleNamespace(
    **{value.__name__: value for value in (Device, Event, Module, Stream, alloc, get_current_stream)},
    driver=SimpleNamespace(
        CUDADriverError=CUDADriverError,
        funcSetAttribute=lambda function, attribute, value: function.attributes.update({attribute: value}),
    ),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDeviceCount=lambda: 2,
        getDeviceProperties=lambda _: {"name": b"Emulated H100", "totalGlobalMem": 80 << 30, "major": 9, "minor": 0},
    ),
)
