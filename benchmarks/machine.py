"""Finding the GPU, and keeping a run on it apart from the user's own kernels and tuning results."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.isolation import Failure, Worker

PROBE_SECONDS = 60


def find_gpu() -> str | Failure:
    """The CUDA device's name. Another process asks, so that this one holds none of its memory."""
    with Worker() as worker:
        name = worker.call(PROBE_SECONDS, _gpu_name)
    return Failure("no GPU", name.cause) if isinstance(name, Failure) else name


@contextmanager
def empty_cache() -> Iterator[None]:
    """Gives every process started from now on a Hotloop cache that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="hotloop-cache-", ignore_cleanup_errors=True) as folder:
        os.environ["HOTLOOP_CACHE"] = folder
        yield


def _gpu_name() -> str:
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
