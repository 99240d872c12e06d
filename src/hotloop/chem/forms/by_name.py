"""Species by name. Absent ones have the file's values."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from hotloop.chem.forms.plain import Form, unmasked
from hotloop.chem.mechanism import Mechanism, listed
from hotloop.chem.values import numbers
from hotloop.errors import InputError
from hotloop.targets.arrays import target_of

_NUMBERS = {float, np.float64}


class Named(Form):
    """A mapping of numbers and plain arrays, and the base of the labelled forms."""

    def __init__(self, mechanism: Mechanism, values: Mapping[Any, Any]) -> None:
        names = species_among(mechanism, values)
        if len(names) < len(values):
            strangers = [name for name in values if mechanism.find(name) is None]
            hint = suggestion(str(strangers[0]), map(str.upper, mechanism.species))
            raise InputError(f"{mechanism.name} has no species {listed(strangers)}.{hint}")
        if _NUMBERS.issuperset(map(type, values.values())):
            conc = mechanism.initial.copy()
            conc[[*names]] = [*values.values()]
        else:
            conc = stack(mechanism, {c: _on_host(values[name], name) for c, name in names.items()})
        super().__init__(conc)
        if len(names) < len(mechanism.species):
            names |= {c: name for c, name in enumerate(mechanism.species) if c not in names}
        self.names = names

    def restored(self, arrays: list[Any]) -> list[Any]:
        return [self.by_name(arrays[0]), *arrays[1:]]

    def by_name(self, conc: Any) -> dict[Hashable, Any]:
        columns = [*conc.transpose(-1, *range(conc.ndim - 1))]
        return {name: columns[c] for c, name in self.names.items()}


def _on_host(value: Any, name: Any) -> Any:
    if type(value) is not np.ndarray:
        if target_of(value):
            raise InputError("On a device, conc must be one array whose last axis has the species.")
        value = unmasked(value)
    return numbers(value, str(name))


def species_among(mechanism: Mechanism, names: Iterable[Any]) -> dict[int, Any]:
    """Those of the names that are species, by column."""
    found: dict[int, Any] = {}
    for name in names:
        if (column := mechanism.find(name)) is not None:
            if column in found:
                raise InputError(f"{found[column]} and {name} are one species. Names ignore case.")
            found[column] = name
    return found


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to follow an error, if one of the names in capitals is close."""
    close = get_close_matches(name.upper(), list(known), 3)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def species_of_table(mechanism: Mechanism, table: Iterable[Any]) -> list[Any]:
    if not (found := species_among(mechanism, table)):
        raise InputError(f"conc has no species of {mechanism.name}, only: {listed(list(table)) or 'nothing'}.")
    return list(found.values())


def stack(mechanism: Mechanism, given: Mapping[int, Any], cells: tuple[int, ...] = ()) -> Any:
    """The file's initial values in every cell, with arrays in place of some columns."""
    try:
        cells = np.broadcast_shapes(cells, *{np.shape(array) for array in given.values()})
    except ValueError:
        shapes = {np.shape(array): mechanism.species[column] for column, array in given.items()}
        told = ", ".join(f"{name} {shape}" for shape, name in shapes.items() if shape)
        raise InputError(f"The species must have the same cells, or be single numbers: {told}.") from None
    conc = np.empty((len(mechanism.species), *cells))  # a species at a time is written fastest
    for column, initial in enumerate(mechanism.initial):
        conc[column] = given.get(column, initial)
    return conc.transpose(*range(1, conc.ndim), 0)


def places_of(wanted: Any, index: Any, what: str) -> Any:
    """Where each of the wanted labels is in a pandas index."""
    if not index.is_unique or ((places := index.get_indexer(wanted)) < 0).any():
        raise InputError(f"{what} must have each label that conc has, once.")
    return places
