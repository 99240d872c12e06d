"""Rows, which are the one form that all the sparse algebra takes."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hotloop.chem.slots import Slots

_LONGEST = 8  # terms in a row
_LONG_CHAIN, _STRANDS = 40, 4  # a longer sum is taken in so many parts, whose additions need not wait for each other


class Shape(NamedTuple):
    has_start: bool
    products: int
    weighted: int
    scales: int
    inverts: bool


class Row(NamedTuple):
    """In slots: target = (start - sum of products + sum of weighted) * scales, or the reciprocal of that."""

    target: int
    start: int | None = None
    products: Sequence[tuple[int, int]] = ()
    weighted: Sequence[tuple[float, int]] = ()
    scales: Sequence[int] = ()
    inverts: bool = False

    @property
    def shape(self) -> Shape:
        return Shape(self.start is not None, len(self.products), len(self.weighted), len(self.scales), self.inverts)

    @property
    def reads(self) -> list[int]:
        found = [] if self.start is None else [self.start]
        return [
            *found,
            *(slot for pair in self.products for slot in pair),
            *(s for _, s in self.weighted),
            *self.scales,
        ]

    @property
    def operations(self) -> int:
        return 1 + len(self.products) + len(self.weighted) + len(self.scales)


def shortened(rows: Iterable[Row], slots: Slots) -> list[Row]:
    """The same results, from rows of few shapes. No row has both products and weighted terms."""
    return [piece for row in rows for strand in _strands(row, slots) for piece in _pieces(strand)]


def _strands(row: Row, slots: Slots) -> Iterator[Row]:
    count = len(row.products) + len(row.weighted)
    if count <= _LONG_CHAIN:
        yield row
        return
    first, length = slots.take(_STRANDS), -(-count // _STRANDS)
    for strand in range(_STRANDS):
        part = slice(strand * length, (strand + 1) * length)
        yield Row(first + strand, None, row.products[part], row.weighted[part])
    yield row._replace(products=(), weighted=[(1.0, first + strand) for strand in range(_STRANDS)])


def _pieces(row: Row) -> Iterator[Row]:
    while len(row.products) + len(row.weighted) > _LONGEST:
        yield Row(row.target, row.start, row.products[:_LONGEST], row.weighted[:_LONGEST])
        row = row._replace(start=row.target, products=row.products[_LONGEST:], weighted=row.weighted[_LONGEST:])
    yield row


def in_runs(rows: Sequence[Row]) -> list[list[Row]]:
    """Reorders rows, as far as they do not depend on each other, into few runs of one shape."""
    followers: list[list[int]] = [[] for _ in rows]
    waiting = []
    writer: dict[int, int] = {}
    readers: dict[int, list[int]] = defaultdict(list)
    for number, row in enumerate(rows):
        reads = row.reads
        before = {writer[slot] for slot in (*reads, row.target) if slot in writer}.union(readers.pop(row.target, ()))
        for earlier in before:
            followers[earlier].append(number)
        waiting.append(len(before))
        for slot in reads:
            readers[slot].append(number)
        writer[row.target] = number

    shapes = [row.shape for row in rows]
    ready: dict[Shape, deque[int]] = defaultdict(deque)
    for number in (number for number, count in enumerate(waiting) if not count):
        ready[shapes[number]].append(number)
    runs: list[list[Row]] = []
    while queue := max(ready.values(), key=len, default=None):
        runs.append([])
        while queue:
            number = queue.popleft()
            runs[-1].append(rows[number])
            for later in followers[number]:
                waiting[later] -= 1
                if not waiting[later]:
                    ready[shapes[later]].append(later)
    return runs
