"""Species by name. Absent ones have the file's values."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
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
        names, given = species_among(mechanism, values), [*values.values()]
        if len(names) < len(values):
            strangers = [name for name in values if name not in names.values()]
            hint = suggestion(str(strangers[0]), map(str.upper, mechanism.species))
            raise InputError(f"{mechanism.name} has no species {listed(strangers)}.{hint}")
        if _NUMBERS.issuperset(map(type, given)):
            conc = mechanism.initial.copy()
            conc.put([*names], given)
        else:
            conc = stack(mechanism, dict(zip(names, map(_on_host, given, values), strict=True)))
        super().__init__(conc)
        if len(names) < len(mechanism.species):
            names |= {c: name for c, name in enumerate(mechanism.species) if c not in names}
        self.names = names

    def restored(self, arrays: list[Any]) -> list[Any]:
        return [self.by_name(arrays[0]), *arrays[1:]]

    def by_name(self, conc: Any) -> dict[Hashable, Any]:
        columns = conc.transpose(-1, *range(conc.ndim - 1))
        return {name: columns[c] for c, name in self.names.items()}


def _on_host(value: Any, name: Any) -> Any:
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return value
    if target_of(value):
        raise InputError("On a device, conc must be one array whose last axis has the species.")
    return numbers(unmasked(value), str(name))


def species_among(mechanism: Mechanism, names: Collection[Any]) -> dict[int, Any]:
    """Those of the names that are species, by column."""
    columns = mechanism.columns(names)
    found: dict[Any, Any] = dict(zip(columns, names, strict=True))
    if len(found) < len(columns):
        for place, (column, name) in enumerate(zip(columns, names, strict=True)):
            if column is not None and column in columns[place + 1 :]:
                raise InputError(f"{name} and {found[column]} are one species. Names ignore case.")
    found.pop(None, None)
    return found


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to follow an error, if one of the names in capitals is close."""
    close = get_close_matches(name.upper(), list(known), 3)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def species_of_table(mechanism: Mechanism, table: list[Any]) -> list[Any]:
    if not (found := species_among(mechanism, table)):
        raise InputError(f"conc has no species of {mechanism.name}, only: {listed(table) or 'nothing'}.")
    return list(found.values())


def stack(mechanism: Mechanism, given: Mapping[int, Any], cells: tuple[int, ...] = ()) -> Any:
    """The file's initial values in every cell, with arrays in place of some columns."""
    try:
        cells = np.broadcast_shapes(cells, *{getattr(array, "shape", ()) for array in given.values()})
    except ValueError:
        shapes = {np.shape(array): mechanism.species[column] for column, array in given.items()}
        told = ", ".join(f"{name} {shape}" for shape, name in shapes.items() if shape)
        raise InputError(f"The species must have the same cells, or be single numbers: {told}.") from None
    conc = np.empty((len(mechanism.species), *cells))  # a species at a time is written fastest
    for column, initial in enumerate(mechanism.initial.tolist()):
        conc[column] = given.get(column, initial)
    return conc.transpose(*range(1, conc.ndim), 0)


def places_of(wanted: Any, index: Any, what: str) -> Any:
    """Where each of the wanted labels is in a pandas index."""
    if not index.is_unique or ((places := index.get_indexer(wanted)) < 0).any():
        raise InputError(f"{what} must have each label that conc has, once.")
    return places
