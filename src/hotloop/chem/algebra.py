"""The sparse algebra of one system, as rows: its tendencies, its matrix, the matrix's factors, and a solve."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from hotloop.chem.ordering import eliminate
from hotloop.chem.rows import Row, shortened
from hotloop.chem.slots import Slots
from hotloop.chem.system import System
from hotloop.kernel.expr import Expr, const
from hotloop.kernel.types import F64

Entry = tuple[int, int]


class Algebra:
    def __init__(self, system: System, slots: Slots) -> None:
        self.system, self.slots = system, slots
        self.shift = slots.take()  # what the matrix has on its diagonal, besides minus the Jacobian
        self.held = slots.take(len(system.held))
        self.factors = slots.take(system.species_count + len(system.derived))  # where f and J are evaluated
        self.tendencies = slots.take(system.variable_count)
        self.vector = slots.take(system.unknown_count)  # a solve turns the right side into the solution
        self.by_time = slots.take(len(system.derived))
        self._products = slots.take(max(len(system.rates), sum(len({*rate.factors}) for rate in system.rates)))

        partials, sums = self._jacobian()
        self.slopes: dict[int, Expr] = {}  # by slot: the derived values' rows of the matrix, and their slopes in time
        borders: dict[Entry, Expr] = {}
        for number, (by_unknown, by_time) in enumerate(system.gradients()):
            row = system.variable_count + number
            borders |= {(row, row): const(1, F64), **{(row, column): -slope for column, slope in by_unknown.items()}}
            self.slopes[self.by_time + number] = by_time
        self._pivots = eliminate(system.unknown_count, [*sums, *borders])
        self._filled = {*sums, *borders}
        self._lower: dict[int, list[int]] = defaultdict(list)  # for each row, its columns before the diagonal
        for pivot in self._pivots:
            for row in pivot.below:
                self._lower[row].append(pivot.unknown)
        order = {pivot.unknown: place for place, pivot in enumerate(self._pivots)}
        self._upper = {pivot.unknown: sorted(pivot.beside, key=order.__getitem__) for pivot in self._pivots}
        entries = [(row, column) for row in order for column in (*self._lower[row], row, *self._upper[row])]
        self.matrix = {entry: slot for slot, entry in enumerate(entries, slots.take(len(entries)))}
        self.slopes |= {self.matrix[entry]: value for entry, value in borders.items()}

        assembly = [Row(slot, weighted=sums[entry]) for entry, slot in self.matrix.items() if entry in sums]
        self.routines = {
            name: shortened(rows, slots)
            for name, rows in (
                ("tendencies", self._tendencies()),
                ("matrix", [*partials, *assembly]),
                ("factorise", self._factorise()),
                ("solve", self._solve()),
            )
        }

    def _product(self, rows: list[Row], rate: int, factors: list[int]) -> int:
        """The slot of a rate's held value times some factors."""
        if not factors:
            return self.held + rate
        rows.append(Row(self._products + len(rows), self.held + rate, scales=[self.factors + f for f in factors]))
        return rows[-1].target

    def _tendencies(self) -> list[Row]:
        rows: list[Row] = []
        sums: list[list[tuple[float, int]]] = [[] for _ in range(self.system.variable_count)]
        for number, rate in enumerate(self.system.rates):
            slot = self._product(rows, number, list(rate.factors)) if rate.changes else 0
            for species, change in rate.changes:
                sums[species].append((change, slot))
        zero = [(1.0, self.slots.zero)]
        return [*rows, *(Row(self.tendencies + species, weighted=terms or zero) for species, terms in enumerate(sums))]

    def _jacobian(self) -> tuple[list[Row], dict[Entry, list[tuple[float, int]]]]:
        """The rates' derivatives, and the terms of each entry in the species' rows."""
        rows: list[Row] = []
        sums = defaultdict(
            list, {(species, species): [(1.0, self.shift)] for species in range(self.system.variable_count)}
        )
        for number, rate in enumerate(self.system.rates):
            for factor, power in Counter(rate.factors).items():
                if rate.changes and (column := self.system.unknown(factor)) is not None:
                    others = list(rate.factors)
                    others.remove(factor)
                    slot = self._product(rows, number, others)
                    for species, change in rate.changes:
                        sums[species, column].append((-change * power, slot))
        return rows, dict(sums)

    def _factorise(self) -> Iterator[Row]:
        """Row by row, into L times a unit U. The diagonal is stored as its reciprocal."""
        matrix = self.matrix
        for row in self._upper:
            updates: dict[int, list[tuple[int, int]]] = defaultdict(list)
            for inner in self._lower[row]:
                left = matrix[row, inner]
                for column in self._upper[inner]:
                    updates[column].append((left, matrix[inner, column]))
            for columns, scales in (([*self._lower[row], row], []), (self._upper[row], [matrix[row, row]])):
                for column in columns:
                    if column in updates or scales or column == row:
                        slot = matrix[row, column]
                        start = slot if (row, column) in self._filled else None
                        yield Row(slot, start, updates.get(column, ()), scales=scales, inverts=column == row)

    def _solve(self) -> Iterator[Row]:
        matrix, vector = self.matrix, self.vector
        for row in self._upper:
            known = [(matrix[row, column], vector + column) for column in self._lower[row]]
            yield Row(vector + row, vector + row, known, scales=[matrix[row, row]])
        for row, columns in reversed(self._upper.items()):
            if columns:  # those that were found last come last, so that the others need not wait for them
                yield Row(vector + row, vector + row, [(matrix[row, c], vector + c) for c in reversed(columns)])
