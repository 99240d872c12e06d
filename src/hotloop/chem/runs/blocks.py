"""Cuts a grid into blocks, so that memory does not grow with its size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

Block = tuple[slice, ...]

BLOCK_BYTES = 16 << 20


def blocks_of(shape: Sequence[int], most: int) -> list[Block]:
    """Boxes of at most so many cells, which cover the grid in the order that it is stored in."""
    cuts = []
    for size in reversed(shape):
        if not size:
            return []
        length = math.ceil(size / math.ceil(size / max(most, 1)))
        cuts.append([slice(first, min(first + length, size)) for first in range(0, size, length)])
        most //= size
    return list(product(*reversed(cuts)))
