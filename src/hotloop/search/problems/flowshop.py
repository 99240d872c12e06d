"""The permutation flow shop: the order of jobs, each going through all machines in turn, that ends soonest."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hotloop.errors import InputError
from hotloop.search.problems.flowshop_files import read_times
from hotloop.search.problems.instances import integer_matrix, permutation, small_integers

OPEN = -1


class Schedule(NamedTuple):
    """Jobs are fixed at both ends. The arrays, but for `places`, are by machine."""

    bound: int
    first: int  # of the places that are open
    stop: int
    front: Any  # when the jobs at the front have left
    back: Any  # how long it is from the start of those at the back to the end
    work: Any  # of the open jobs
    places: Any  # of each job


def _extended(ends: Any, times: Any) -> Any:
    """After one more job."""
    later, end = ends.copy(), 0
    for machine in range(len(times)):
        end = max(end, ends[machine]) + times[machine]
        later[machine] = end
    return later


def _bound_with(ends: Any, rests: Any, times: Any) -> Any:
    """With a job next. Each machine must then still do its rest: the open work, and the other end."""
    bound, end = 0, 0
    for machine in range(len(times)):
        start = max(end, ends[machine])
        bound = max(bound, start + rests[machine])
        end = start + times[machine]
    return bound


class FlowShop:
    def __init__(self, times: Any) -> None:
        """`times[job, machine]`."""
        self.times = integer_matrix("times", times)
        if self.times.min() < 0 or self.times.sum(dtype=float) >= 2**60:
            raise InputError("times must not be negative, and their sum must be below 2**60.")
        self.loads = self.times.sum(axis=0)
        self.idle_price = 2 * self.times.mean() / len(self.times)  # found best on Taillard's instances

    @classmethod
    def load(cls, source: str | os.PathLike[str], instance: int | None = None) -> FlowShop:
        """From `ta001` to `ta120`, or from a Taillard, OR-Library or VRF file."""
        return cls(read_times(source, instance))

    def identity(self) -> tuple[Any, ...]:
        return "flow shop", self.times

    def root(self) -> Schedule:
        times, jobs = self.times, len(self.times)
        before = times.cumsum(axis=1) - times
        front, back = before.min(axis=0), (times.sum(axis=1, keepdims=True) - before - times).min(axis=0)
        places: Any = np.full(jobs, OPEN, small_integers(jobs))
        return Schedule(int((front + self.loads + back).max()), 0, jobs, front, back, self.loads, places)

    def children(self, node: Schedule, incumbent: int) -> Iterator[Schedule]:
        """At the end that leaves fewer, or else at the one with the higher bounds."""
        jobs = len(self.times)
        at_front, at_back = np.zeros(jobs, int), np.zeros(jobs, int)
        more_at_front, higher_at_front = 0, 0
        for job in range(jobs):
            if node.places[job] == OPEN:
                ahead = _bound_with(node.front, node.work + node.back, self.times[job])
                behind = _bound_with(node.back[::-1], (node.work + node.front)[::-1], self.times[job, ::-1])
                at_front[job], at_back[job] = ahead, behind
                more_at_front += int(ahead < incumbent) - int(behind < incumbent)
                higher_at_front += ahead - behind
        is_front = more_at_front < 0 or (more_at_front == 0 and higher_at_front >= 0)
        for job in range(jobs):
            bound = max(at_front[job] if is_front else at_back[job], node.bound)
            if node.places[job] == OPEN and bound < incumbent:
                times, places = self.times[job], node.places.copy()
                places[job] = node.first if is_front else node.stop - 1
                front = np.where(is_front, _extended(node.front, times), node.front)
                back = np.where(is_front, node.back, _extended(node.back[::-1], times[::-1])[::-1])
                first, stop = node.first + int(is_front), max(node.stop - int(not is_front), 0)
                yield Schedule(bound, first, stop, front, back, node.work - times, places)

    def bound(self, node: Schedule) -> int:
        return node.bound

    def is_solution(self, node: Schedule) -> bool:
        return node.first == node.stop

    def guide(self, node: Schedule) -> Any:
        """The bound, plus the share of its time that each machine idles at each end, which counts most at first."""
        busy = np.zeros(len(self.loads), int)
        for job in range(len(self.times)):
            if OPEN < node.places[job] < node.first:
                busy += self.times[job]
        idle = (node.front - busy) / (node.front + 1) + (node.back + node.work + busy - self.loads) / (node.back + 1)
        return node.bound + self.idle_price * (node.stop - node.first) * idle.sum()

    def solution(self, node: Schedule) -> list[int]:
        """The jobs in order."""
        return list(map(int, np.argsort(node.places)))

    def node_of(self, order: Sequence[int]) -> Schedule:
        node, jobs = self.root(), len(self.times)
        front = node.front
        for job in (order := permutation("An order of jobs", order, jobs)):
            front = _extended(front, self.times[job])
        return Schedule(int(front[-1]), jobs, jobs, front, node.back, 0 * node.work, np.argsort(order))
