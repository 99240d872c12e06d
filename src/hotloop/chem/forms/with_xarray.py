"""xarray's objects, whose inputs align by the names and labels of dimensions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

import xarray

from hotloop.chem.forms.by_name import Named, places_of, species_among, species_of_table
from hotloop.chem.forms.plain import TIME_AXES
from hotloop.chem.mechanism import Mechanism
from hotloop.chem.units import is_mixing_ratio
from hotloop.errors import InputError


class _Labelled(Named, ABC):
    table: Any  # that has the cells' coordinates
    dims: tuple[Hashable, ...]  # of the cells

    def _spread(self, variable: Any) -> Any:
        """Another dimension, as of rates or of an array input, goes last."""
        if variable.dims != self.dims:
            variable = variable.set_dims([*self.dims, *(dim for dim in variable.dims if dim not in self.dims)])
        return variable.values

    def aligned(self, value: Any) -> Any:
        if not isinstance(value, xarray.DataArray):
            return super().aligned(value)
        if any(str(dim).lower() in TIME_AXES for dim in value.dims if dim not in self.dims):
            if value.ndim > 1:
                raise InputError(
                    f"A time series is the same in every cell, but {value.name or 'one'} has {value.dims}."
                )
            return super().aligned(value)
        our_indexes, their_indexes = self.table.indexes, value.indexes
        for dim in set(value.dims) & set(self.dims):
            ours, theirs = our_indexes.get(dim), their_indexes.get(dim)
            if ours is not None and theirs is not None and not ours.equals(theirs):
                value = value.isel({dim: places_of(ours, theirs, f"{value.name or 'An input'} along {dim}")})
        return self._spread(value.variable)

    def restored(self, arrays: list[Any]) -> list[Any]:
        conc, *figures = arrays
        cells, sizes = conc.shape[:-1], self.table.sizes
        if cells != (ours := tuple(sizes[dim] for dim in self.dims)):
            raise InputError(f"The inputs have the cells {cells}, but conc has only {self.dims}, of {ours}.")
        joined, one_species = self._joined(conc)
        one_species.name, one_species.attrs, one_species.encoding = None, {}, {}
        return [joined, *(one_species.copy(False, values) for values in figures)]

    @abstractmethod
    def _joined(self, conc: Any) -> tuple[Any, Any]:
        """In the caller's form. Also gives a DataArray of the cells."""


class Variables(_Labelled):
    """A Dataset, whose other variables pass through, or a mapping of DataArrays."""

    def __init__(self, mechanism: Mechanism, conc: Any) -> None:
        self.is_dataset = isinstance(conc, xarray.Dataset)
        if not self.is_dataset:
            try:
                conc = xarray.merge([{name: v} for name, v in conc.items()], join="exact", compat="equals")
            except (TypeError, ValueError) as error:
                raise InputError(f"The species of conc must be DataArrays on the same cells: {error}") from None
        names = species_of_table(mechanism, [*conc]) if self.is_dataset else [*conc]
        every = conc.variables  # a DataArray for each would take longer than a small call's steps
        variables = {name: every[name] for name in names}
        for name, variable in variables.items():
            _check_unit(name, variable)
        shapes = sorted((variable.dims for variable in variables.values()), key=len, reverse=True)
        self.table, self.dims = conc, tuple(dict.fromkeys(dim for dims in shapes for dim in dims))
        super().__init__(mechanism, {name: self._spread(variable) for name, variable in variables.items()})

    def _joined(self, conc: Any) -> tuple[Any, Any]:
        table, before = self.table, self.table.variables
        variables = {name: before[name] for name in table}
        for name, values in self.by_name(conc).items():
            variables[name] = xarray.Variable(self.dims, values, before[name].attrs if name in before else None)
        dataset = xarray.Dataset(variables, table.coords, table.attrs)
        dataset.encoding = table.encoding
        return dataset if self.is_dataset else dict(dataset), dataset[name].copy(deep=False)


class AlongSpecies(_Labelled):
    """A DataArray with a species coordinate."""

    def __init__(self, mechanism: Mechanism, conc: Any) -> None:
        _check_unit(conc.name or "conc", conc)
        self.table, self.dims = conc, tuple(dim for dim in conc.dims if dim != "species")
        species_among(mechanism, names := conc.indexes["species"].tolist())  # a dict would hide one that comes twice
        super().__init__(mechanism, dict(zip(names, conc.variable.transpose("species", ...).values, strict=True)))

    def _joined(self, conc: Any) -> tuple[Any, Any]:
        table = self.table
        if table.sizes["species"] < len(self.names):
            table = table.reindex(species=[*self.names.values()])
        values = xarray.Variable((*self.dims, "species"), conc[..., [*self.names]]).transpose(*table.dims).values
        return table.copy(False, values), table.isel(species=0, drop=True)


def _check_unit(name: Hashable, array: Any) -> None:
    if (unit := array.attrs.get("units")) and is_mixing_ratio(str(unit)):
        raise InputError(f"{name} is in {unit}. Multiply it by the density of air, and change its units.")
