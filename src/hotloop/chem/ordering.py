"""Orders the unknowns of a sparse system so that elimination, without pivoting, fills in little."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Pivot:
    unknown: int
    below: list[int]  # the rows, still to be eliminated, that have an entry in its column
    beside: list[int]  # likewise the columns in its row


def eliminate(count: int, entries: Iterable[tuple[int, int]]) -> list[Pivot]:
    """Markowitz's rule on the diagonal: the next pivot is the one that updates the fewest entries."""
    rows: list[set[int]] = [set() for _ in range(count)]
    columns: list[set[int]] = [set() for _ in range(count)]
    for row, column in entries:
        if row != column:
            rows[row].add(column)
            columns[column].add(row)

    def cost(unknown: int) -> tuple[int, int, int]:
        beside, below = len(rows[unknown]), len(columns[unknown])
        return beside * below, beside + below, unknown

    heap = [cost(unknown) for unknown in range(count)]
    heapq.heapify(heap)
    pivots: dict[int, Pivot] = {}
    while heap:
        *_, unknown = known = heapq.heappop(heap)
        if unknown in pivots or known != cost(unknown):
            continue
        below, beside = columns[unknown], rows[unknown]
        pivots[unknown] = Pivot(unknown, sorted(below), sorted(beside))
        for these, lines, others in ((below, rows, beside), (beside, columns, below)):
            for line in these:
                lines[line] |= others
                lines[line] -= {line, unknown}
        for other in below | beside:
            heapq.heappush(heap, cost(other))
    return list(pivots.values())
