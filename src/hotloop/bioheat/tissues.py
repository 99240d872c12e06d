"""Tissues, and the CSV table that lists them."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path

from hotloop.bioheat.common import check_number
from hotloop.errors import InputError
from hotloop.tables import Row, read_table

NAME, LABELS = "tissue", "labels"
DENSITY, HEAT_CAPACITY, CONDUCTIVITY = "density_kg_m3", "heat_capacity_J_kg_K", "conductivity_W_m_K"
PERFUSION = ("perfusion_1_s", "perfusion_ml_min_kg")
METABOLISM = ("metabolic_W_m3", "metabolic_W_kg")

DEFAULT_BLOOD_CAPACITY = 1050.0 * 3617.0  # J/m3/K
# No liquid or solid is below these; a table in g/cm3 or kJ/kg/K is.
LEAST_DENSITY, LEAST_HEAT_CAPACITY = 10.0, 50.0
GAS_CONDUCTIVITY = 0.1


@dataclass(frozen=True)
class Tissue:
    """A material and the labels that stand for it."""

    name: str
    labels: Sequence[int]
    density: float
    """kg/m3"""
    heat_capacity: float
    """J/kg/K"""
    conductivity: float
    """W/m/K"""
    perfusion: float = 0.0
    """Volume of blood per volume of tissue per second"""
    metabolic: float = 0.0
    """W/m3"""

    def __post_init__(self) -> None:
        if isinstance(self.labels, Integral) or not all(isinstance(label, Integral) for label in self.labels):
            raise InputError(f"the labels of {self.name!r} must be a list of whole numbers, not {self.labels!r}")
        for quantity in ("density", "heat_capacity", "conductivity", "perfusion", "metabolic"):
            check_number(f"the {quantity} of {self.name!r}", getattr(self, quantity), least=0)
        if not self.is_air:
            check_number(f"the density of {self.name!r}", self.density, above=0)
            check_number(f"the heat_capacity of {self.name!r}", self.heat_capacity, above=0)

    @property
    def is_air(self) -> bool:
        """Air is not simulated: it would set the time step while holding almost no heat."""
        is_gas = 0 < self.density < LEAST_DENSITY and self.conductivity < GAS_CONDUCTIVITY
        return is_gas or self.name.casefold() == "air"


def blood_capacity(tissues: Sequence[Tissue]) -> float:
    """The heat capacity of blood in J/m3/K."""
    for tissue in tissues:
        if tissue.name.casefold() == "blood":
            return tissue.density * tissue.heat_capacity
    return DEFAULT_BLOOD_CAPACITY


def check_distinct(tissue: Tissue, earlier: Sequence[Tissue]) -> None:
    for other in earlier:
        if shared := set(tissue.labels) & set(other.labels):
            raise InputError(f"label {min(shared)} belongs to both {other.name!r} and {tissue.name!r}")
        if tissue.name == other.name and not tissue.is_air:
            raise InputError(f"two tissues are named {tissue.name!r}; list all its labels in one row, or rename one")


def read_tissues(path: str | PathLike[str]) -> list[Tissue]:
    """Read a CSV table with one tissue a row."""
    rows = read_table(
        Path(path),
        text=[NAME, LABELS],
        numbers=[DENSITY, HEAT_CAPACITY, CONDUCTIVITY, *PERFUSION, *METABOLISM],
        required=[[NAME], [LABELS], [DENSITY], [HEAT_CAPACITY], [CONDUCTIVITY], PERFUSION, METABOLISM],
    )
    tissues: list[Tissue] = []
    for row in rows:
        try:
            tissue = _parse_tissue(row, f"{path}:{row.line}")
            check_distinct(tissue, tissues)
        except InputError as error:
            raise InputError(f"{path}:{row.line}: {error}") from None
        tissues.append(tissue)
    return tissues


def _parse_tissue(row: Row, place: str) -> Tissue:
    if not row.cells[NAME]:
        raise InputError("the tissue has no name")
    density = row.number(DENSITY)
    tissue = Tissue(
        name=row.cells[NAME],
        labels=_parse_labels(row.cells[LABELS]),
        density=density,
        heat_capacity=row.number(HEAT_CAPACITY),
        conductivity=row.number(CONDUCTIVITY),
        perfusion=_per_volume(row, PERFUSION, density / 6e7, place),
        metabolic=_per_volume(row, METABOLISM, density, place),
    )
    for column, least in ((DENSITY, LEAST_DENSITY), (HEAT_CAPACITY, LEAST_HEAT_CAPACITY)):
        if row.number(column) < least and not tissue.is_air:
            raise InputError(f"{column} is {row.cells[column]}, which is too small for tissue; check its unit")
    return tissue


def _parse_labels(text: str) -> tuple[int, ...]:
    words = re.findall(r"[^\s,;]+", text)
    if not all(re.fullmatch(r"[+-]?\d{1,19}(\.0*)?", word) for word in words):
        raise InputError(f"labels is {text!r}; write whole numbers separated by spaces")
    return tuple(int(word.partition(".")[0]) for word in words)


def _per_volume(row: Row, columns: tuple[str, str], factor: float, place: str) -> float:
    """A quantity that the table may give per volume, per mass or both ways."""
    by_volume, by_mass = columns
    if not row.cells[by_mass]:
        return row.number(by_volume)
    converted = row.number(by_mass) * factor
    if not row.cells[by_volume]:
        return converted
    value = row.number(by_volume)
    if not math.isclose(value, converted, rel_tol=0.01):
        warnings.warn(
            f"{place}: {by_mass} implies {by_volume} = {converted:g}; using the {value:g} given", stacklevel=2
        )
    return value
