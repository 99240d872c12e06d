"""The 0/1 knapsack, as a problem for hotloop.search."""

from typing import NamedTuple

import numpy as np

import hotloop


class Node(NamedTuple):
    item: int  # the next to decide on
    room: int
    value: int
    taken: np.ndarray


class Knapsack:
    def __init__(self, weights, values, capacity):
        self.order = np.argsort(-np.divide(values, weights), kind="stable")  # the most value for its weight first
        self.weights, self.values = np.asarray(weights)[self.order], np.asarray(values)[self.order]
        self.capacity = capacity

    def root(self):
        return Node(0, self.capacity, 0, np.zeros(len(self.weights), bool))

    def children(self, node):
        if self.weights[node.item] <= node.room:
            taken = node.taken.copy()
            taken[node.item] = True
            yield Node(node.item + 1, node.room - self.weights[node.item], node.value + self.values[node.item], taken)
        yield node._replace(item=node.item + 1)

    def bound(self, node):
        room, value = node.room, node.value
        for item in range(node.item, len(self.weights)):
            if self.weights[item] > room:
                return value + room * self.values[item] // self.weights[item]
            room, value = room - self.weights[item], value + self.values[item]
        return value

    def is_solution(self, node):
        return node.item == len(self.weights)

    def solution(self, node):
        return sorted(self.order[node.taken].tolist())


if __name__ == "__main__":
    weights = np.random.default_rng(0).integers(1, 1000, 60)
    print(hotloop.search.maximize(Knapsack(weights, weights + 100, weights.sum() // 2)))
