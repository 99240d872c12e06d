"""Checks which slots can be relied on to hold different arrays."""

from __future__ import annotations

from collections import defaultdict
from itertools import combinations

from hotloop.stencils.passes.listing import Listing
from hotloop.stencils.program import Buffer, Kind, Rebind


def split_families(listing: Listing) -> None:
    """Breaks up each family in which a rebinding may leave two slots with one array, as `a, b = b, c` does twice over.

    It needs the whole program, since what an inner loop starts with depends on how an outer pass ends.
    """
    rebinds = [entry.node for entry in listing.entries if isinstance(entry.node, Rebind)]
    families: dict[object, set[Buffer]] = defaultdict(set)
    for slot in (target for rebind in rebinds for target in rebind.targets if target.kind is Kind.SLOT):
        families[slot.family].add(slot)

    def confuses(rebind: Rebind, slots: set[Buffer]) -> bool:
        sources = dict(zip(rebind.targets, rebind.sources, strict=True))
        pairs = combinations([sources.get(slot, slot) for slot in slots], 2)
        return not slots.isdisjoint(sources) and any(listing.aliases.may_be_same(a, b) for a, b in pairs)

    while broken := [name for name, slots in families.items() if any(confuses(r, slots) for r in rebinds)]:
        for name in broken:
            for slot in families.pop(name):
                slot.family = object()
