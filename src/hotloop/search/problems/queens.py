"""N queens, row by row. Sets of columns are the bits of an integer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hotloop.errors import InputError

LARGEST = 60


class Board(NamedTuple):
    row: int
    columns: int  # that have a queen
    left: int  # the squares of this row that are attacked along each diagonal
    right: int
    queens: Any  # the column of each row's


class Queens:
    def __init__(self, n: int) -> None:
        if not isinstance(n, int | np.integer) or not 1 <= n <= LARGEST:
            raise InputError(f"The board's side must be a whole number from 1 to {LARGEST}, not {n!r}.")
        self.n: int = int(n)
        self.full: int = 2**self.n - 1

    def identity(self) -> tuple[Any, ...]:
        return "queens", self.n

    def for_counting(self) -> Queens | QueensBySymmetry:
        return QueensBySymmetry(self.n) if self.n > 1 else self

    def root(self) -> Board:
        return Board(0, 0, 0, 0, np.zeros(self.n, np.int8))

    def children(self, node: Board) -> Iterator[Board]:
        free = self.full & ~(node.columns | node.left | node.right)
        while free:
            bit = free & -free
            free ^= bit
            queens = node.queens.copy()
            queens[node.row] = bit.bit_length() - 1
            left = ((node.left | bit) & self.full >> 1) << 1
            yield Board(node.row + 1, node.columns | bit, left, (node.right | bit) >> 1, queens)

    def is_solution(self, node: Board) -> bool:
        return node.row == self.n

    def solution(self, node: Board) -> list[int]:
        return list(map(int, node.queens))


class Choice(NamedTuple):
    """A row, with the squares that are still to be tried in it."""

    free: int
    columns: int
    left: int
    right: int
    side_rows: int  # those in which a side may have its queen. Bit 1 is this row, and bit 0 the one above
    last_columns: int  # where the last row may have its queen. Bit 0 notes a tie on a side


class QueensBySymmetry:
    """Counts only boards on which no queen of the border is nearer to a corner than the first row's is to its left one.

    Each stands for 8 boards, less for ties. A tie in the last row halves that, and so does any on the sides: the two
    boards of a pair of ties then count 4 each, the three of a triple 4, 2 and 2, and a quadruple 2. A queen in the
    corner ties with itself.
    """

    def __init__(self, n: int) -> None:
        self.n, self.full, self.sides = n, (1 << n) - 1, 1 << n - 1 | 1

    def identity(self) -> tuple[Any, ...]:
        return "queens by symmetry", self.n

    def root(self) -> Iterator[Choice]:
        for distance in range(self.n // 2):
            middle = (2 ** (self.n - 2 * distance) - 1) << distance
            yield Choice(1 << distance, 0, 0, 0, middle << 1, middle)

    def children(self, node: Choice) -> Iterator[Choice]:
        """A queen on the first free square, or none there. Two children at most keep all the lanes in step."""
        bit = node.free & -node.free
        columns, right = node.columns | bit, (node.right | bit) >> 1
        left = ((node.left | bit) & self.full >> 1) << 1
        free = (self.full if node.side_rows & 4 else self.full ^ self.sides) & ~(columns | left | right)
        sides_can_fill = node.side_rows > 3 or columns & self.sides == self.sides
        next_row_has_room = self.full & ~(columns | left * 2 | right >> 1) != 0 or columns | free == self.full
        if free and sides_can_fill and next_row_has_room and node.last_columns & ~columns:
            is_tie = bit & self.sides != 0 and node.side_rows & 5 != 5
            yield Choice(free, columns, left, right, node.side_rows >> 1, node.last_columns | is_tie)
        if node.free != bit:
            yield node._replace(free=node.free ^ bit)

    def is_solution(self, node: Choice) -> bool:
        return node.columns | node.free & -node.free == self.full

    def multiplicity(self, node: Choice) -> int:
        return (8 if node.last_columns >> 1 & node.free else 4) >> (node.last_columns & 1)
