"""Takes concentrations and inputs in the forms that users keep them in, and gives results back in the same.

xarray and pandas are never imported here: whoever passes one of their objects has done that.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

import numpy as np

from hotloop.chem.inputs import Series, numbers
from hotloop.chem.mechanism import Mechanism, listed
from hotloop.chem.results import Result
from hotloop.chem.units import Kind, is_mixing_ratio, unit_of
from hotloop.errors import InputError
from hotloop.targets.arrays import target_of

TIME_AXES = ("time", "time_s")
_PLAIN = (np.ndarray, float, int)


class Form:
    """An array is taken as it is. In any other form species go by name, and absent ones have the file's values."""

    conc: Any
    """An array whose last axis has the mechanism's species."""

    def __init__(self, mechanism: Mechanism, conc: Any) -> None:
        self._named = None if type(conc) is np.ndarray else _named(mechanism, conc)
        self.conc = self._named.stacked() if self._named else _unmasked(conc)

    def aligned(self, value: Any) -> Any:
        """An input, as a time series or as a value that broadcasts against the cells."""
        if type(value) in _PLAIN:
            return value
        if self._named and (own := self._named.aligned(value)) is not None:
            return own
        if _is(value, "xarray", "DataArray") and value.ndim == 1 and str(value.dims[0]).lower() in TIME_AXES:
            return time_series(value)
        if _is(value, "pandas", "Series"):
            return _series_or_cells(value, tuple(numbers(self.conc, "conc").shape[:-1]))
        return _unmasked(value)

    def restored(self, result: Result) -> Result:
        if not (named := self._named):
            return result
        figures = {field.name: getattr(result, field.name) for field in fields(result) if field.name != "conc"}
        figures = {name: named.labelled(values) for name, values in figures.items()}
        return Result(named.joined({name: result.conc[..., c] for c, name in named.names.items()}), **figures)


class _Named:
    """A mapping of plain arrays, and the base of the labelled forms."""

    def __init__(self, mechanism: Mechanism, values: Mapping[Any, Any]) -> None:
        self.mechanism, self.values = mechanism, values
        given = _species_among(mechanism, values)
        if strangers := [name for name in values if name not in given.values()]:
            hint = suggestion(str(strangers[0]), map(str.upper, mechanism.species))
            raise InputError(f"{mechanism.name} has no species {listed(strangers)}.{hint}")
        self.names = given | {c: name for c, name in enumerate(mechanism.species) if c not in given}

    def stacked(self) -> Any:
        given = {c: self.values[name] for c, name in self.names.items() if name in self.values}
        if any(map(target_of, given.values())):
            raise InputError("On a device, conc must be one array whose last axis has the species.")
        return stack(self.mechanism, {c: numbers(_unmasked(value), str(self.names[c])) for c, value in given.items()})

    def aligned(self, value: Any) -> Any:
        """None for a value that is not labelled as the cells are."""
        return None

    def labelled(self, values: Any) -> Any:
        return values

    def joined(self, species: dict[Hashable, Any]) -> Any:
        return {name: values[()] for name, values in species.items()}


class _Labelled(_Named):
    """A Dataset, whose other variables pass through; a mapping of DataArrays; or a DataArray along species."""

    def __init__(self, mechanism: Mechanism, conc: Any) -> None:
        self.xarray, self.original = sys.modules["xarray"], conc
        if isinstance(conc, self.xarray.DataArray):
            self.dataset = conc.to_dataset("species")
        elif isinstance(conc, self.xarray.Dataset):
            self.dataset = conc
        else:
            try:
                self.dataset = self.xarray.merge([{name: v} for name, v in conc.items()], join="exact", compat="equals")
            except (TypeError, ValueError) as error:
                raise InputError(f"The species of conc must be DataArrays on the same cells: {error}") from None
        names = _species_of_table(mechanism, self.dataset) if conc is self.dataset else list(self.dataset)
        for name in names:
            if is_mixing_ratio(unit := str(self.dataset[name].attrs.get("units", ""))):
                raise InputError(f"{name} is in {unit}. Multiply it by the density of air, and change its units.")
        arrays = sorted((self.dataset[name].variable for name in names), key=lambda array: -array.ndim)
        self.dims = tuple(dict.fromkeys(dim for array in arrays for dim in array.dims))
        super().__init__(mechanism, {name: self._spread(self.dataset[name].variable) for name in names})

    def _spread(self, variable: Any) -> Any:
        """Another dimension, as of rates or of an array input, goes last."""
        return variable.set_dims([*self.dims, *(dim for dim in variable.dims if dim not in self.dims)]).values

    def aligned(self, value: Any) -> Any:
        if not isinstance(value, self.xarray.DataArray):
            return None
        others = [dim for dim in value.dims if dim not in self.dims]
        if any(str(dim).lower() in TIME_AXES for dim in others):
            if value.ndim > 1:
                raise InputError(
                    f"A time series is the same in every cell, but {value.name or 'one'} has {value.dims}."
                )
            return None
        for dim in set(value.dims) & set(self.dims):
            ours, theirs = self.dataset.indexes.get(dim), value.indexes.get(dim)
            if ours is not None and theirs is not None and not ours.equals(theirs):
                value = value.isel({dim: _places(ours, theirs, f"{value.name or 'An input'} along {dim}")})
        return self._spread(value.variable)

    def labelled(self, values: Any) -> Any:
        sizes = tuple(self.dataset.sizes[dim] for dim in self.dims)
        if values.shape != sizes:
            raise InputError(f"The inputs have the cells {values.shape}, but conc has only {self.dims}, of {sizes}.")
        coords = {name: coord for name, coord in self.dataset.coords.items() if set(coord.dims) <= set(self.dims)}
        return self.xarray.DataArray(values, coords, self.dims)

    def joined(self, species: dict[Hashable, Any]) -> Any:
        before = self.dataset.variables
        dataset = self.dataset.assign(
            {name: (self.dims, v, before[name].attrs if name in before else {}) for name, v in species.items()}
        )
        if isinstance(self.original, self.xarray.DataArray):
            return dataset.to_dataarray("species", self.original.name).transpose(*self.original.dims)
        return dataset if self.original is self.dataset else dict(dataset)


class _Frame(_Named):
    """A DataFrame with a row for each cell. Its other columns pass through."""

    def __init__(self, mechanism: Mechanism, frame: Any) -> None:
        self.pandas, self.frame = sys.modules["pandas"], frame
        super().__init__(mechanism, {name: frame[name].to_numpy() for name in _species_of_table(mechanism, frame)})

    def aligned(self, value: Any) -> Any:
        if not isinstance(value, self.pandas.Series) or len(value) != len(self.frame):
            return None
        if value.index.equals(self.frame.index):
            return value.to_numpy()
        if value.index.is_unique and value.index.isin(self.frame.index).all():
            return value.to_numpy()[_places(self.frame.index, value.index, value.name or "An input")]
        return None

    def labelled(self, values: Any) -> Any:
        if values.shape != (len(self.frame),):
            raise InputError(f"The inputs have the cells {values.shape}, but conc has {len(self.frame)} rows.")
        return self.pandas.Series(values, self.frame.index)

    def joined(self, species: dict[Hashable, Any]) -> Any:
        return self.pandas.DataFrame(dict(self.frame.items()) | species, self.frame.index)


class _Row(_Named):
    """One cell, as a pandas Series."""

    def joined(self, species: dict[Hashable, Any]) -> Any:
        if any(values.ndim for values in species.values()):
            raise InputError("conc is one cell, but the inputs have several. Give conc as a DataFrame.")
        return sys.modules["pandas"].Series(super().joined(species))


def _named(mechanism: Mechanism, conc: Any) -> _Named | None:
    if _is(conc, "xarray", "Dataset") or (_is(conc, "xarray", "DataArray") and "species" in conc.indexes):
        return _Labelled(mechanism, conc)
    if isinstance(conc, Mapping):
        is_labelled = any(_is(value, "xarray", "DataArray") for value in conc.values())
        return _Labelled(mechanism, conc) if is_labelled else _Named(mechanism, conc)
    if _is(conc, "pandas", "DataFrame"):
        return _Frame(mechanism, conc)
    if _is(conc, "pandas", "Series") and conc.index.dtype.kind == "O":
        _species_among(mechanism, conc.index)
        return _Row(mechanism, dict(conc))
    return None


def _species_among(mechanism: Mechanism, names: Iterable[Any]) -> dict[int, Any]:
    """Those of the names that are species, by column."""
    columns, found = {name.upper(): column for column, name in enumerate(mechanism.species)}, dict[int, Any]()
    for name in names:
        if (column := columns.get(str(name).strip().upper())) is not None:
            if column in found:
                raise InputError(f"{found[column]} and {name} are one species. Names ignore case.")
            found[column] = name
    return found


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to follow an error, if one of the names in capitals is close."""
    close = get_close_matches(name.upper(), list(known), 3)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def _species_of_table(mechanism: Mechanism, table: Iterable[Any]) -> list[Any]:
    if not (found := _species_among(mechanism, table)):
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
    conc = np.empty((*cells, len(mechanism.species)))
    conc[...] = mechanism.initial
    for column, array in given.items():
        conc[..., column] = array
    return conc


def time_series(array: Any) -> Series:
    """From a DataArray with one dimension."""
    if array.dims[0] not in array.coords:
        raise InputError(f"{array.name or 'A time series'} needs a coordinate that gives its times in seconds.")
    times = array[array.dims[0]]
    try:
        unit = unit_of(str(times.attrs.get("units", "")), Kind.TIME)
    except InputError as error:
        raise InputError(f"The times of {array.name or 'a series'}: {error}") from None
    return Series(_seconds(times.values) * unit.factor, array.values)


def _series_or_cells(series: Any, cells: tuple[int, ...]) -> Any:
    index = series.index
    if index.dtype.kind in "iu" and str(index.name).lower() not in TIME_AXES:
        if np.array_equal(index, np.arange(len(index))) and cells == (len(index),):
            return series.to_numpy()
        if cells == (len(index),):
            raise InputError(
                f"{series.name or 'A pandas Series'} could be a time series, or one value for each cell. "
                "Name its index 'time', or give its .to_numpy()."
            )
    return Series(_seconds(index.to_numpy()), series.to_numpy())


def _seconds(times: Any) -> Any:
    if times.dtype.kind in "MO":
        raise InputError(
            "The times of a series must be seconds or timedeltas. From dates, subtract that at which the clock is 0."
        )
    return times / np.timedelta64(1, "s") if times.dtype.kind == "m" else numbers(times, "The times of a series")


def _places(wanted: Any, index: Any, what: str) -> Any:
    """Where each of the wanted labels is in a pandas index."""
    if not index.is_unique or ((places := index.get_indexer(wanted)) < 0).any():
        raise InputError(f"{what} must have each label that conc has, once.")
    return places


def _unmasked(value: Any) -> Any:
    """NumPy would drop a mask, and show the fill value under it."""
    return value.astype(float).filled(np.nan) if _is(value, "numpy.ma", "MaskedArray") else value


def _is(value: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind, ()))
