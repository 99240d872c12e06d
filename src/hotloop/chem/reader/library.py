"""Gathers a mechanism's Fortran: inline code, the user's sources, the modules beside them, and the built-in laws."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from hotloop.chem.reader.description import Description
from hotloop.chem.reader.fortran.declarations import Specification, Use
from hotloop.chem.reader.fortran.lines import Line, LineReader, is_generated
from hotloop.chem.reader.fortran.statements import Statement, parse_statements
from hotloop.chem.reader.fortran.units import Unit, parse_units
from hotloop.chem.reader.text import Files, Place, find
from hotloop.errors import InputError

_SUFFIXES = (".f90", ".f95", ".f03", ".f")
_STANDARD_MODULES = ("ISO_", "IEEE_", "OMP_LIB")


@cache
def built_in_laws() -> Unit:
    path = Path(__file__).with_name("laws.f90")
    return parse_units(LineReader(Files(), [], print).read(path), Place(path, 1)).inner["HOTLOOP_LAWS"]


class Library:
    """`outermost` is the scope of the rates. `initialisation` runs once, and `update` before the rates."""

    def __init__(self, description: Description, sources: list[Path], files: Files) -> None:
        self.notes: dict[str, None] = {}
        self._description = description
        self._folders = list(dict.fromkeys(path.parent for path in (*files.seen, *sources)))
        self._reader = LineReader(files, self._folders, self.note)
        self._modules: dict[str, Unit | None] = {}

        place = Place(files.seen[0], 1)
        outermost = self.outermost = Unit("", "", place)
        shared = [self._inline(kind) for kind in ("GLOBAL", "DECL", "RATES", "RCONST_USE")]
        given = [parse_units(self._reader.read(source), Place(source, 1)) for source in sources]
        initialisation, update = self._inline("INIT"), self._inline("RCONST")
        for unit in (self._utilities(), *shared, initialisation, update, *given):
            outermost.inner |= unit.inner
            outermost.generics |= unit.generics
            outermost.lines += unit.lines
        self._register(outermost)
        outermost.specification.uses += [Use(name, {}, False, place) for name in self._modules]
        self.initialisation = _statements([initialisation])
        self.update = _statements([*shared, update, *given])

    def note(self, text: str) -> None:
        self.notes[text] = None

    def module(self, use: Use) -> Unit | None:
        name = use.module
        if name not in self._modules:
            self._modules[name] = None
            if is_generated(name) or name.startswith(_STANDARD_MODULES):
                return None
            if path := find([name.lower() + suffix for suffix in _SUFFIXES], [use.place.path.parent, *self._folders]):
                self._register(parse_units(self._reader.read(path), Place(path, 1)))
            if self._modules[name] is None:
                self.note(f"{use.place}: the module {name.lower()} was not found")
        return self._modules[name]

    def _register(self, file: Unit) -> None:
        for name, unit in file.inner.items():
            if unit.category == "MODULE" and self._modules.get(name) is None:
                self._modules[name] = unit

    def _inline(self, kind: str) -> Unit:
        """In the first language that has it. Plain assignments in C are Fortran too, which is enough for INIT."""
        lines: list[Line] = []
        for language in ("F90", "F95", "F77", "C"):
            sections = self._description.sections(f"{language}_{kind}")
            if language == "C" and kind != "INIT":
                if sections:
                    self.note(f"{sections[0].place}: inline C is not read; give it in Fortran or Python")
                break
            for section in sections:
                lines += self._reader.split(section.text, section.place, is_fixed_form=language == "F77")
            if lines:
                break
        return parse_units(lines, self.outermost.place)

    def _utilities(self) -> Unit:
        """Their procedures only. They are mostly for output, so a fault in them need not stop the loading."""
        try:
            utilities = self._inline("UTIL")
        except InputError as error:
            self.note(str(error))
            return Unit("", "", self.outermost.place)
        utilities.lines = []
        return utilities


def _statements(units: list[Unit]) -> list[Statement]:
    return parse_statements(Specification([line for unit in units for line in unit.lines]).executable)
