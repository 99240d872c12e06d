"""pandas' objects, whose inputs align by index."""

from __future__ import annotations

from typing import Any

import pandas

from hotloop.chem.forms.by_name import Named, places_of, species_among, species_of_table
from hotloop.chem.mechanism import Mechanism
from hotloop.errors import InputError


class Frame(Named):
    """A DataFrame with a row for each cell. Its other columns pass through."""

    def __init__(self, mechanism: Mechanism, frame: Any) -> None:
        labels = frame.columns.tolist()
        self.frame, names = frame, species_of_table(mechanism, labels)
        self.others = [*set(labels).difference(names)]
        block = (frame[names] if self.others else frame).to_numpy()  # far faster than a column at a time
        columns = block.T if block.dtype.kind == "f" else [frame[name].to_numpy() for name in names]
        super().__init__(mechanism, dict(zip(names, columns, strict=True)))

    def aligned(self, value: Any) -> Any:
        if isinstance(value, pandas.Series) and len(value) == len(self.frame):
            if value.index.equals(self.frame.index):
                return value.to_numpy()
            if value.index.is_unique and value.index.isin(self.frame.index).all():
                return value.to_numpy()[places_of(self.frame.index, value.index, str(value.name or "An input"))]
        return super().aligned(value)

    def restored(self, arrays: list[Any]) -> list[Any]:
        (conc, *figures), index = arrays, self.frame.index
        if conc.shape[:-1] != (len(index),):
            raise InputError(f"The inputs have the cells {conc.shape[:-1]}, but conc has {len(index)} rows.")
        frame = pandas.DataFrame(conc[:, [*self.names]], index, [*self.names.values()], copy=False)
        if self.others:
            frame = pandas.concat([self.frame[self.others], frame], axis=1)[[*dict.fromkeys([*self.frame, *frame])]]
        return [frame, *(pandas.Series(values, index) for values in figures)]


class Row(Named):
    """One cell, as a Series."""

    def __init__(self, mechanism: Mechanism, row: Any) -> None:
        species_among(mechanism, row.index.tolist())  # a dict would hide a name that comes twice
        super().__init__(mechanism, dict(row.items()))

    def restored(self, arrays: list[Any]) -> list[Any]:
        if arrays[0].ndim > 1:
            raise InputError("conc is one cell, but the inputs have several. Give conc as a DataFrame.")
        return [pandas.Series(self.by_name(arrays[0])), *arrays[1:]]
