"""Puts a mechanism together from its files."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.chem.mechanism import Mechanism, Reaction
from hotloop.chem.reader.description import DECLARATIONS, Description
from hotloop.chem.reader.equations import Equation
from hotloop.chem.reader.fortran.variables import LARGEST_ARRAY
from hotloop.chem.reader.library import Library
from hotloop.chem.reader.rates import Rates
from hotloop.chem.reader.sections import Section, read_sections
from hotloop.chem.reader.text import Files, find
from hotloop.errors import InputError
from hotloop.kernel.expr import Expr

_HIGHEST_ORDER = 32

File = str | os.PathLike[str]


def load(
    path: File,
    laws: Mapping[str, Callable[..., Any]] | None = None,
    sources: File | Iterable[File] | None = None,
    ro2: Iterable[str] | None = None,
) -> Mechanism:
    """Reads a KPP mechanism from its .kpp, .def or .eqn file.

    `laws` gives rate laws as Python functions, by name, and `sources` files of Fortran that the rates use.
    `ro2` names the species whose sum is RO2.
    """
    entry, files, notes = _path(path), Files(), list[str]()
    description = Description(_sections(entry, files, notes))
    if not description.equations:
        raise InputError(f"{entry} has no equations; load the .kpp, .def or .eqn file that has or includes them")
    sources = [sources] if isinstance(sources, str | os.PathLike) else sources or ()
    library = Library(description, [_path(source) for source in sources], files)
    if laws is not None and not isinstance(laws, Mapping):
        raise InputError('laws= takes functions by name, as in laws={"TROE": troe}')
    if ro2 is not None:
        ro2 = ro2.replace(",", " ").split() if isinstance(ro2, str) else list(ro2)

    # Only the rates can tell which species outside the equations they need, and those shift the columns.
    rates = Rates(description, _columns(description, ()), library, laws or {}, ro2)
    if needed := rates.species_without_column():
        rates = Rates(description, _columns(description, needed), library, laws or {}, ro2)
    species = [description.species[key] for key in rates.columns]
    for one, value in zip(species, rates.initial, strict=True):
        if not math.isfinite(value):
            raise InputError(f"{entry}: the initial value of {one.name} comes to {value}; check it and CFACTOR")
    variable_count = sum(not one.is_fixed for one in species)
    pairs = zip(description.equations, rates.coefficients, strict=True)
    return Mechanism(
        name=entry.stem,
        species=tuple(one.name for one in species),
        variable_count=variable_count,
        initial=np.array(rates.initial, np.float64),
        reactions=tuple(_reaction(*pair, rates.columns, variable_count) for pair in pairs),
        cfactor=description.cfactor,
        settings=rates.settings,
        constants=rates.constants,
        notes=(*notes, *rates.notes),
    )


def _path(file: File) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"expected the path of a file, not a {type(file).__name__}")
    return Path(os.path.expanduser(file))


def _sections(entry: Path, files: Files, notes: list[str]) -> list[Section]:
    """Equations without declarations take them from the files beside them, which tell what is fixed."""
    sections = read_sections(entry, files)
    if any(section.keyword in DECLARATIONS for section in sections):
        return sections
    if (model := find([f"{entry.stem}.def"], [entry.parent])) and not model.samefile(entry):
        start = len(files.seen)
        whole = read_sections(model, files)
        if any(entry.samefile(file) for file in files.seen[start:]):
            notes.append(f"{entry} declares no species, so it was read as part of {model.name}")
            return whole
    if (species := find([f"{entry.stem}.spc"], [entry.parent])) and not species.samefile(entry):
        notes.append(f"{entry} declares no species, so they were taken from {species.name}")
        return read_sections(species, files) + sections
    return sections


def _columns(description: Description, others: Collection[str]) -> dict[str, int]:
    kept = [key for key, species in description.species.items() if species.is_in_equation or key in others]
    kept.sort(key=lambda key: description.species[key].is_fixed)
    if len(kept) > LARGEST_ARRAY:
        raise description.species[kept[LARGEST_ARRAY]].place.error(f"there are more than {LARGEST_ARRAY:,} species")
    return {key: column for column, key in enumerate(kept)}


def _reaction(equation: Equation, coefficient: Expr, columns: dict[str, int], variable_count: int) -> Reaction:
    net: dict[int, float] = {}
    for key, count in equation.reactants:
        net[columns[key]] = net.get(columns[key], 0.0) - count
    if sum(map(abs, net.values())) > _HIGHEST_ORDER:
        raise equation.place.error(f"a reaction can have at most {_HIGHEST_ORDER} reactants")
    # As in KPP, 1.5 A is of first order.
    reactants = tuple(column for column, change in net.items() for _ in range(int(-change)))
    for key, count in equation.products:
        net[columns[key]] = net.get(columns[key], 0.0) + count
    changes = tuple((column, change) for column, change in net.items() if change and column < variable_count)
    return Reaction(reactants, changes, coefficient, equation.text)
