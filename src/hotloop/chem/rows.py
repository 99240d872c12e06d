"""Rows, which are the one form that all the sparse algebra takes."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from hotloop.chem.slots import Slots

_LONGEST = 8  # terms in a row of a table
_LONG_CHAIN, _STRANDS = 40, 4  # a longer sum is taken in so many parts, whose additions need not wait for each other

Term: TypeAlias = tuple[int | float, int]  # a slot, or else a weight; times a slot


class Shape(NamedTuple):
    has_start: bool
    is_in_place: bool  # whether it starts from its target
    terms: int
    scales: int
    inverts: bool


class Row(NamedTuple):
    """In slots: target = (start + the sum of the terms) * scales, or else -1 over that."""

    target: int
    start: int | None = None
    terms: Sequence[Term] = ()
    scales: Sequence[int] = ()
    inverts: bool = False

    @property
    def shape(self) -> Shape:
        return Shape(self.start is not None, self.start == self.target, len(self.terms), len(self.scales), self.inverts)

    @property
    def operands(self) -> list[int | float]:
        """Besides a start in place."""
        first = [] if self.start in (None, self.target) else [self.start or 0]
        return [*first, *[part for term in self.terms for part in term], *self.scales]

    @property
    def operations(self) -> int:
        return 1 + len(self.terms) + len(self.scales)


def sum_row(target: int, terms: list[Term], scales: Sequence[int] = (), inverts: bool = False) -> Row:
    """A term of weight 1, if there is one, is the start, and needs no arithmetic."""
    plain = next((place for place, (weight, _) in enumerate(terms) if type(weight) is float and weight == 1), None)
    if plain is None:
        return Row(target, None, terms, scales, inverts)
    return Row(target, terms[plain][1], terms[:plain] + terms[plain + 1 :], scales, inverts)


def stranded(rows: Iterable[Row], slots: Slots) -> Iterator[Row]:
    for row in rows:
        if len(row.terms) > _LONG_CHAIN:
            first, length = slots.take(_STRANDS), -(-len(row.terms) // _STRANDS)
            for strand in range(_STRANDS):
                yield Row(first + strand, None if strand else row.start, row.terms[strand * length :][:length])
            row = row._replace(start=first, terms=[(1.0, first + strand) for strand in range(1, _STRANDS)])
        yield row


def in_pieces(rows: Iterable[Row]) -> Iterator[Row]:
    """The same arithmetic, in rows of few shapes."""
    for row in rows:
        while len(row.terms) > _LONGEST:
            yield Row(row.target, row.start, row.terms[:_LONGEST])
            row = row._replace(start=row.target, terms=row.terms[_LONGEST:])
        yield row


def in_runs(rows: Sequence[Row]) -> list[list[Row]]:
    """Reorders rows, as far as they do not depend on each other, into few runs of one shape."""
    followers: list[list[int]] = [[] for _ in rows]
    waiting = []
    writer: dict[int | float, int] = {}
    readers: dict[int | float, list[int]] = defaultdict(list)
    for number, row in enumerate(rows):
        reads = [operand for operand in row.operands if type(operand) is int]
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
