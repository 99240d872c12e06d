"""Where the arrays live, and how work on them is timed."""

import importlib
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

BATCH_SECONDS = 0.02  # Shorter calls are queued in batches, so that waiting for the device does not count.
BATCHES = 5


@dataclass(frozen=True)
class Device:
    """Hotloop's target. With any but `cuda` the arrays and the peers stay on the host, which only tries the harness."""

    target: str

    @property
    def is_cuda(self) -> bool:
        return self.target == "cuda"

    @property
    def xp(self) -> ModuleType:
        return importlib.import_module("cupy") if self.is_cuda else np

    def to_host(self, array: Any) -> np.ndarray:
        return array.get() if self.is_cuda else array

    def synchronise(self) -> None:
        """Waits for every stream, whichever library made it."""
        if self.is_cuda:
            self.xp.cuda.runtime.deviceSynchronize()

    def release_memory(self) -> None:
        """CuPy keeps what it frees, where JAX and PyTorch cannot use it."""
        if self.is_cuda:
            self.xp.get_default_memory_pool().free_all_blocks()

    def wait_for(self, result: Any) -> None:
        if hasattr(result, "block_until_ready"):  # JAX may not even have queued its kernels yet.
            result.block_until_ready()
        self.synchronise()

    def median_seconds(self, start: Callable[[], Any]) -> float:
        """The time from `start()` until its work is done, when warm."""

        def batch(calls: int) -> float:
            began = time.perf_counter()
            for _ in range(calls - 1):
                start()
            self.wait_for(start())
            return (time.perf_counter() - began) / calls

        batch(1)
        calls = math.ceil(BATCH_SECONDS / batch(1))
        return statistics.median(batch(calls) for _ in range(BATCHES))

    def copy_bandwidth(self) -> float:
        """Bytes read and written a second, over arrays far larger than a GPU's cache."""
        source = self.xp.random.default_rng(0).random(2**27 if self.is_cuda else 2**20)
        copy = self.xp.empty_like(source)
        return 2 * source.nbytes / self.median_seconds(lambda: self.xp.copyto(copy, source))
