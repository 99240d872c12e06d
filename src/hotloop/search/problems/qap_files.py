"""Quadratic assignment instances in QAPLIB's layout: the size n, then two n x n matrices."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hotloop.search.problems.number_rows import Row, read_rows

LARGEST_SIZE = 1_000
_LONGEST_HEADER = 3  # Some files, such as nug8 and esc8b, have the optimum after n.


def read_matrices(path: str | os.PathLike[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The flows and the distances, which is to say the file's first matrix and its second. Rows may be wrapped."""
    header, *body = read_rows(Path(path))
    size = header.numbers[0]
    if not 1 <= size <= LARGEST_SIZE:
        raise header.error(f"the file must start with its size, from 1 to {LARGEST_SIZE:,}, but starts with {size}")
    if len(header.numbers) > _LONGEST_HEADER or not body:
        body.insert(0, Row(header.path, header.line, header.numbers[1:]))
    _check_lengths(header, body, size)
    flow, distance = np.array([number for row in body for number in row.numbers], np.int64).reshape(2, size, size)
    return flow, distance


def _check_lengths(header: Row, body: Sequence[Row], size: int) -> None:
    uneven = [row for row in body if len(row.numbers) != size]
    if uneven and len(body) == 2 * size and len(uneven) <= size:  # A line for each row, so the fault has a place.
        raise uneven[0].error(f"a row needs {size} numbers, but this has {len(uneven[0].numbers)}")
    found, needed = sum(len(row.numbers) for row in body), 2 * size * size
    if found != needed:
        cause = "the file is cut off" if found < needed else "nothing may follow them"
        raise header.error(
            f"two {size} x {size} matrices have {needed} numbers, not {found}: {cause}, or the size is wrong"
        )
