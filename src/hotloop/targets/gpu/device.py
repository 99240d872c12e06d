"""What a GPU target provides. It is kept small, so that the logic above it is tested on any device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hotloop.kernel import ir
from hotloop.targets.gpu.architecture import Architecture

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class Address(NamedTuple):
    memory: Any  # an allocation, which lasts as long as anything refers to it
    offset: int  # in bytes

    def moved(self, distance: int) -> Address:
        return Address(self.memory, self.offset + distance)


@dataclass(frozen=True)
class DeviceArray:
    """Where the elements of an array on a device lie."""

    device: Device
    address: Address
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    is_writable: bool
    space: Hashable  # only arrays in one space can overlap
    start: int  # the first element's place in it


@dataclass(frozen=True)
class Usage:
    """What a compiler reports of a kernel. The last two are in bytes a thread."""

    registers: int
    stack: int
    spills: int


class Queue(ABC):
    """Runs what it is given in order, after the work that is already due on the call's arrays."""

    @abstractmethod
    def allocate(self, size: int) -> Address:
        """Raises `MemoryError` if the device is full."""

    @abstractmethod
    def upload(self, target: Address, source: Bytes) -> None:
        """The source is free again when this returns."""

    @abstractmethod
    def download(self, target: Bytes, source: Address) -> None:
        """Waits for the bytes."""

    @abstractmethod
    def copy(self, target: Address, source: Address, size: int) -> None: ...

    @abstractmethod
    def launch(self, kernel: Any, blocks: int, arguments: Sequence[Any]) -> None:
        """The arguments are addresses and NumPy scalars."""

    @abstractmethod
    def mark(self) -> Callable[[], None]:
        """Gives a function that waits for all that is queued now."""

    @abstractmethod
    def beside(self) -> Queue:
        """Another queue, whose copies do not wait for this one's kernels."""

    @abstractmethod
    def array(self, address: Address, shape: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any]) -> Any:
        """An array of the target's own library, which can be sliced and transposed."""

    def export(self, array: Any, like: Any) -> Any:
        """Such an array, as one of the library that `like` is from."""
        return array


class Device(ABC):
    target: str
    name: str
    architecture: Architecture
    memory: int  # bytes

    @property
    def limits(self) -> Architecture:
        """The most that it can run, which may be more than `architecture` plans for."""
        return self.architecture

    @abstractmethod
    def load(self, functions: Sequence[ir.DeviceFunction], is_exact: bool) -> Mapping[ir.DeviceFunction, Any]:
        """Compiles kernels for `Queue.launch`. Unless `is_exact`, a device may round as it usually does."""

    def is_same_hardware(self, other: Device) -> bool:
        return self is other

    def usage(self, functions: Sequence[ir.DeviceFunction]) -> Mapping[str, Usage]:
        """By the kernel's name, as far as the compiler tells."""
        return {}

    @abstractmethod
    def queue(self, arrays: Sequence[Any]) -> AbstractContextManager[Queue]:
        """For one call on the caller's device arrays. Their owners' later work follows what it queues."""
