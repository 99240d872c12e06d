"""xarray's objects, whose inputs align by the names and labels of dimensions."""

from __future__ import annotations

from typing import Any

import xarray

from hotloop.chem.forms.by_name import Named, places_of, species_of_table
from hotloop.chem.forms.plain import TIME_AXES
from hotloop.chem.mechanism import Mechanism
from hotloop.chem.units import is_mixing_ratio
from hotloop.errors import InputError


class Labelled(Named):
    """A Dataset, whose other variables pass through; a mapping of DataArrays; or a DataArray along species."""

    def __init__(self, mechanism: Mechanism, conc: Any) -> None:
        self.original = conc
        if isinstance(conc, xarray.DataArray):
            self.dataset = conc.to_dataset("species")
        elif isinstance(conc, xarray.Dataset):
            self.dataset = conc
        else:
            try:
                self.dataset = xarray.merge([{name: v} for name, v in conc.items()], join="exact", compat="equals")
            except (TypeError, ValueError) as error:
                raise InputError(f"The species of conc must be DataArrays on the same cells: {error}") from None
        names = species_of_table(mechanism, self.dataset) if conc is self.dataset else list(self.dataset)
        every = self.dataset.variables  # a DataArray for each would take longer than a small call's steps
        variables = {name: every[name] for name in names}
        for name, variable in variables.items():
            if (unit := variable.attrs.get("units")) and is_mixing_ratio(str(unit)):
                raise InputError(f"{name} is in {unit}. Multiply it by the density of air, and change its units.")
        shapes = sorted((variable.dims for variable in variables.values()), key=len, reverse=True)
        self.dims = tuple(dict.fromkeys(dim for dims in shapes for dim in dims))
        super().__init__(mechanism, {name: self._spread(variable) for name, variable in variables.items()})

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
        our_indexes, their_indexes = self.dataset.indexes, value.indexes
        for dim in set(value.dims) & set(self.dims):
            ours, theirs = our_indexes.get(dim), their_indexes.get(dim)
            if ours is not None and theirs is not None and not ours.equals(theirs):
                value = value.isel({dim: places_of(ours, theirs, f"{value.name or 'An input'} along {dim}")})
        return self._spread(value.variable)

    def restored(self, arrays: list[Any]) -> list[Any]:
        conc, *figures = arrays
        cells, sizes = conc.shape[:-1], self.dataset.sizes
        if cells != (ours := tuple(sizes[dim] for dim in self.dims)):
            raise InputError(f"The inputs have the cells {cells}, but conc has only {self.dims}, of {ours}.")
        before, species = self.dataset.variables, self.by_name(conc)
        dataset = self.dataset.assign(
            {
                name: xarray.Variable(self.dims, values, before[name].attrs if name in before else None, fastpath=True)
                for name, values in species.items()
            }
        )
        example = dataset[next(iter(species))].copy(deep=False)
        example.name, example.attrs, example.encoding = None, {}, {}
        return [self._as_given(dataset), *(example.copy(False, values) for values in figures)]

    def _as_given(self, dataset: Any) -> Any:
        if isinstance(self.original, xarray.DataArray):
            return dataset.to_dataarray("species", self.original.name).transpose(*self.original.dims)
        return dataset if self.original is self.dataset else dict(dataset)
