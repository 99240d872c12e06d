"""How much of a search is left: Knuth's random probes, taken many at a time and resampled at each level."""

from __future__ import annotations

import numpy as np

from hotloop.search.layout import Words
from hotloop.search.on_cpu import Stack

_FIRST_PROBES, _PROBES = 4096, 512  # the open nodes differ most, so more of them are taken
_DEEPEST = 2000


def nodes_left(stack: Stack, nodes: Words, cutoff: float, random: np.random.Generator) -> float:
    total, weight = 0.0, 1.0
    for level in range(_DEEPEST):
        total += weight * (count := nodes.shape[1])
        if not count:
            break
        kept = random.permutation(count)[: _PROBES if level else _FIRST_PROBES]
        weight *= count / len(kept)
        stack.hold(nodes.take(kept, axis=1))
        if stack.expand(cutoff).suspects is not None:
            break
        nodes = stack.nodes
    return total
