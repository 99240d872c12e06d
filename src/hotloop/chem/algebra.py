"""The sparse algebra of one system, as rows: its tendencies, the factors of its matrix, and a solve.

The matrix is J - shift, which is the negative of the method's. It is factorised as L times a unit U. With the signs of
U and of the pivots' reciprocals changed, every row only adds, and a solve still gives the method's K.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from hotloop.chem.ordering import Pivot, eliminate
from hotloop.chem.rows import Row, Term, stranded, sum_row
from hotloop.chem.slots import Slots
from hotloop.chem.system import System
from hotloop.kernel.expr import Expr

Entry = tuple[int, int]


class Algebra:
    def __init__(self, system: System, slots: Slots) -> None:
        self.system, self.slots = system, slots
        self.shift = slots.take()
        self.held = slots.take(len(system.held))
        self.factors = slots.take(system.species_count + len(system.derived))  # where f and J are evaluated
        self.tendencies = slots.take(system.variable_count)
        self.vector = slots.take(system.unknown_count)  # a solve turns the right side into the solution
        self.by_time = slots.take(len(system.derived))
        self.slopes: dict[int, Expr] = {}  # by slot: the derivatives of the derived values
        self.matrix: dict[Entry, int] = {}  # the factors' slots

        partials, sums = self._jacobian()
        pivots = eliminate(system.unknown_count, sums)
        order = {pivot.unknown: place for place, pivot in enumerate(pivots)}
        self._lower = _lower_columns(pivots)
        self._upper = {pivot.unknown: sorted(pivot.beside, key=order.__getitem__) for pivot in pivots}
        factorise = [*partials, *self._factorise(sums)]
        # Rates and their derivatives are each soon spent, and sharing slots keeps a large mechanism in the cache.
        spent = sorted({row.target for row in partials}.difference(self.matrix.values()), reverse=True)
        tendencies = self._tendencies(lambda: spent.pop() if spent else slots.take())
        # Those that a step runs most often come first.
        routines = {"solve": list(self._solve()), "tendencies": tendencies, "factorise": factorise}
        self.routines = {name: list(stranded(rows, slots)) for name, rows in routines.items()}

    def _product(self, rows: list[Row], rate: int, factors: Sequence[int], take: Callable[[], int]) -> int:
        """The slot of a rate's held value times some factors."""
        if not factors:
            return self.held + rate
        rows.append(Row(take(), self.held + rate, scales=[self.factors + factor for factor in factors]))
        return rows[-1].target

    def _tendencies(self, take: Callable[[], int]) -> list[Row]:
        rows: list[Row] = []
        sums: list[list[Term]] = [[] for _ in range(self.system.variable_count)]
        for number, rate in enumerate(self.system.rates):
            slot = self._product(rows, number, rate.factors, take) if rate.changes else 0
            for species, change in rate.changes:
                sums[species].append((float(change), slot))
        zero: list[Term] = [(1.0, self.slots.zero)]
        return [*rows, *(sum_row(self.tendencies + species, terms or zero) for species, terms in enumerate(sums))]

    def _jacobian(self) -> tuple[list[Row], dict[Entry, list[Term]]]:
        """The rates' derivatives, and the terms of each entry of the matrix."""
        system, rows = self.system, list[Row]()
        sums: dict[Entry, list[Term]] = defaultdict(list)
        for unknown in range(system.unknown_count):
            sums[unknown, unknown].append((-1.0, self.shift if unknown < system.variable_count else self.slots.one))
        for number, rate in enumerate(system.rates):
            for factor, power in Counter(rate.factors).items():
                if rate.changes and (column := system.unknown(factor)) is not None:
                    others = list(rate.factors)
                    others.remove(factor)
                    slot = self._product(rows, number, others, self.slots.take)
                    for species, change in rate.changes:
                        sums[species, column].append((float(change * power), slot))
        for number, (by_unknown, by_time) in enumerate(system.gradients()):
            self.slopes[self.by_time + number] = by_time
            for column, slope in by_unknown.items():
                term = (slope.attr, self.slots.one) if slope.op == "const" else (1.0, self.slots.take())
                sums[system.variable_count + number, column].append(term)
                self.slopes |= {} if slope.op == "const" else {term[1]: slope}
        return rows, dict(sums)

    def _factorise(self, sums: dict[Entry, list[Term]]) -> Iterator[Row]:
        """Row by row. Each entry is summed where it is first needed. One that is a single value stays where it is."""
        matrix = self.matrix
        for row, upper in self._upper.items():
            terms = {column: [*sums.get((row, column), ())] for column in (*self._lower[row], row, *upper)}
            for column, own in terms.items():
                is_upper = (row, row) in matrix
                entry = sum_row(-1, own, [matrix[row, row]] if is_upper else (), column == row)
                if entry.start is not None and not (entry.terms or is_upper or entry.inverts):
                    matrix[row, column] = entry.start
                else:
                    matrix[row, column] = self.slots.take()
                    yield entry._replace(target=matrix[row, column])
                if not is_upper and column != row:
                    for later in self._upper[column]:
                        terms[later].append((matrix[row, column], matrix[column, later]))

    def _solve(self) -> Iterator[Row]:
        matrix, vector = self.matrix, self.vector
        for row in self._upper:
            known = [(matrix[row, column], vector + column) for column in self._lower[row]]
            yield Row(vector + row, vector + row, known, [matrix[row, row]])
        for row, columns in reversed(self._upper.items()):
            if columns:  # those that were found last come last, so that the others need not wait for them
                yield Row(vector + row, vector + row, [(matrix[row, c], vector + c) for c in reversed(columns)])


def _lower_columns(pivots: Sequence[Pivot]) -> dict[int, list[int]]:
    """For each row, its columns before the diagonal, in the order of elimination."""
    lower: dict[int, list[int]] = defaultdict(list)
    for pivot in pivots:
        for row in pivot.below:
            lower[row].append(pivot.unknown)
    return lower
