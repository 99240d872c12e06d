"""Memory that a kernel needs only during a call."""

from __future__ import annotations

import mmap
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import finalize

import numpy as np

_LARGE = 32 << 20  # bytes, from which malloc asks the system for new pages every time

_spare: deque[mmap.mmap] = deque(maxlen=1)


def allocator(size: int) -> Callable[[], Any]:
    """A function that gives an array of so many bytes."""
    if size < _LARGE or not hasattr(mmap, "MADV_FREE"):
        return partial(np.empty, size, np.uint8)
    return partial(_recycled, size)


def _recycled(size: int) -> Any:
    """Clearing new pages costs as much as two sweeps, so the last call's are used again if they are still there."""
    try:
        pages = _spare.pop()
    except IndexError:
        pages = None
    if pages is None or not size <= len(pages) <= 2 * size:
        del pages
        try:
            pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        except OSError as error:
            raise MemoryError(f"Unable to allocate {size >> 20} MiB of working memory") from error
        with suppress(OSError, AttributeError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(pages, np.uint8, size)
    finalize(array, _release, pages)
    return array


def _release(pages: mmap.mmap) -> None:
    """The system may take the pages back whenever it has a use for them."""
    with suppress(OSError):
        pages.madvise(mmap.MADV_FREE)
        _spare.append(pages)
