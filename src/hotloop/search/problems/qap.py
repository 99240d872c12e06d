"""Quadratic assignment: the location for each facility that makes the sum of flow times distance least."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hotloop.errors import InputError
from hotloop.search.problems.instances import integer_matrix, permutation, small_integers
from hotloop.search.problems.qap_files import read_matrices

OPEN = -1


class Assignment(NamedTuple):
    bound: int
    cost: int  # among the facilities that are placed
    left: int  # how many are not
    location: Any  # of each facility
    facility: Any  # at each location


def _open(partners: Any) -> Any:
    """Their numbers, at the front of an array."""
    numbers, count = np.zeros(len(partners), int), 0
    for number in range(len(partners)):
        if partners[number] == OPEN:
            numbers[count] = number
            count += 1
    return numbers


def _ranked_rows(matrix: Any, ranking: Any, partners: Any, rows: Any, size: int) -> Any:
    """Each open row's entries in the other open columns, in the order of its ranking."""
    ranked = np.empty(matrix.shape, int)
    for place in range(size):
        row, count = rows[place], 0
        for column in ranking[row]:
            ranked[place, count] = matrix[row, column]
            count += int(partners[column] == OPEN and column != row)
    return ranked


def _reduce(costs: Any, size: int) -> Any:
    """Solves a linear assignment by shortest augmenting paths. Gives its cost, and leaves the reduced costs."""
    n = len(costs)
    row_price, column_price, owner = np.zeros(n, int), np.zeros(n, int), np.full(n, OPEN)
    distance, before = np.empty(n, int), np.empty(n, int)
    for start in range(size):
        is_reached = np.zeros(n, int)
        row, last, reach = start, OPEN, 0
        while row != OPEN:
            nearest, least = OPEN, 0
            for column in range(size):
                if not is_reached[column]:
                    through = reach + costs[row, column] - row_price[row] - column_price[column]
                    if last == OPEN or through < distance[column]:
                        distance[column], before[column] = through, last
                    if nearest == OPEN or distance[column] < least:
                        nearest, least = column, distance[column]
            is_reached[nearest] = 1
            row, last, reach = owner[nearest], nearest, least
        row_price[start] += reach
        for column in range(size):
            if is_reached[column] and column != last:
                row_price[owner[column]] += reach - distance[column]
                column_price[column] -= reach - distance[column]
        while before[last] != OPEN:
            owner[last] = owner[before[last]]
            last = before[last]
        owner[last] = start
    for row in range(size):
        for column in range(size):
            costs[row, column] -= row_price[row] + column_price[column]
    return row_price.sum() + column_price.sum()


class QuadraticAssignment:
    def __init__(self, flow: Any, distance: Any) -> None:
        self.flow, self.distance = integer_matrix("flow", flow), integer_matrix("distance", distance)
        if len({*self.flow.shape, *self.distance.shape}) > 1:
            raise InputError(
                f"flow and distance must be square and alike, not {self.flow.shape} and {self.distance.shape}."
            )
        if np.abs(self.flow, dtype=float).sum() * np.abs(self.distance, dtype=float).max() >= 2**58:
            raise InputError("flow and distance are so large that a cost could pass 2**58.")
        self.rising_flows, self.falling_distances = self.flow.argsort(axis=1), (-self.distance).argsort(axis=1)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> QuadraticAssignment:
        """From a QAPLIB file."""
        return cls(*read_matrices(path))

    def identity(self) -> tuple[Any, ...]:
        return "quadratic assignment", self.flow, self.distance

    def root(self) -> Assignment:
        n = len(self.flow)
        least = np.sort(self.flow, axis=None) @ np.sort(self.distance, axis=None)[::-1]
        return Assignment(int(least), 0, n, *np.full((2, n), OPEN, small_integers(n)))

    def _added_cost(self, node: Assignment, facility: int, location: int) -> Any:
        flow, distance = self.flow, self.distance
        cost = flow[facility, facility] * distance[location, location]
        for other, there in enumerate(node.location):
            if there != OPEN:
                cost += (
                    flow[facility, other] * distance[location, there]
                    + flow[other, facility] * distance[there, location]
                )
        return cost

    def children(self, node: Assignment, incumbent: int) -> Iterator[Assignment]:
        """By Gilmore and Lawler's bound. Its reduced costs bound the children, of the facility that has fewest."""
        size, facilities, locations = node.left, _open(node.location), _open(node.facility)
        flows = _ranked_rows(self.flow, self.rising_flows, node.location, facilities, size)
        distances = _ranked_rows(self.distance, self.falling_distances, node.facility, locations, size)
        costs = np.empty(self.flow.shape, int)
        for row in range(size):
            for column in range(size):
                least = sum(flows[row, rank] * distances[column, rank] for rank in range(size - 1))
                costs[row, column] = self._added_cost(node, facilities[row], locations[column]) + least
        bound = node.cost + _reduce(costs, size)
        if bound >= incumbent:
            return
        chosen, fewest, highest = 0, size + 1, 0
        for row in range(size):
            count = sum(int(bound + costs[row, column] < incumbent) for column in range(size))
            total = costs[row, :size].sum()
            if count < fewest or (count == fewest and total > highest):
                chosen, fewest, highest = row, count, total
        for column in range(size):
            if (bound + costs[chosen, column]) < incumbent:
                facility, location = facilities[chosen], locations[column]
                cost = node.cost + self._added_cost(node, facility, location)
                child = Assignment(
                    max(bound + costs[chosen, column], node.bound),
                    cost,
                    size - 1,
                    node.location.copy(),
                    node.facility.copy(),
                )
                child.location[facility], child.facility[location] = location, facility
                yield child

    def bound(self, node: Assignment) -> int:
        return node.bound

    def guide(self, node: Assignment) -> int:
        return node.bound

    def is_solution(self, node: Assignment) -> bool:
        return node.left == 0

    def solution(self, node: Assignment) -> list[int]:
        """The location of each facility."""
        return list(map(int, node.location))

    def node_of(self, locations: Sequence[int]) -> Assignment:
        locations = permutation("An assignment", locations, len(self.flow))
        cost = int((self.flow * self.distance[np.ix_(locations, locations)]).sum())
        return Assignment(cost, cost, 0, np.array(locations), np.argsort(locations))
