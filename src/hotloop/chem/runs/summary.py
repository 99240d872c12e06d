"""`hotloop chem info`."""

from __future__ import annotations

import textwrap

from hotloop.chem.mechanism import Mechanism
from hotloop.chem.ordering import eliminate

_INDENT, _WIDTH = 18, 110


def describe(mechanism: Mechanism) -> str:
    count, species = mechanism.variable_count, mechanism.species
    pairs = {
        (changed, reactant)
        for reaction in mechanism.reactions
        for changed, _ in reaction.changes
        for reactant in reaction.reactants
        if reactant < count
    } | {(column, column) for column in range(count)}
    filled = sum(1 + len(pivot.below) + len(pivot.beside) for pivot in eliminate(count, pairs))
    inputs = mechanism.inputs
    rows = {
        "mechanism": [mechanism.name],
        "species": [f"{len(species)} ({count} variable, {len(species) - count} fixed)"],
        "reactions": [str(len(mechanism.reactions))],
        "non-zeros": [f"{len(pairs)} in the Jacobian", f"{filled} in its LU factors"],
        "settings": [f"{key}={value:g}" for key, value in {"CFACTOR": mechanism.cfactor, **mechanism.settings}.items()],
        "inputs": inputs,
        "other variables": [key for key in mechanism.variables if key not in inputs],
        "missing laws": mechanism.missing,
        "variable species": species[:count],
        "fixed species": species[count:],
    }
    lines = [*rows.items(), *(("note", [note]) for note in mechanism.notes)]
    return "\n".join(
        textwrap.fill(
            ", ".join(items) or "none",
            _WIDTH,
            initial_indent=title.ljust(_INDENT),
            subsequent_indent=" " * _INDENT,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for title, items in lines
    )
