"""Cuts KPP files into sections, with comments removed and includes followed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hotloop.chem.reader.text import Files, Place, find, quoted
from hotloop.errors import InputError

_LISTS = "ATOMS CHECK DEFFIX DEFRAD DEFVAR EQUATIONS FAMILIES INITVALUES LOOKAT LUMP MONITOR SETFIX SETRAD SETVAR"
_LISTS += " TRANSPORT USES"
_FLAGS = "CHECKALL LOOKATALL TRANSPORTALL WRFCONFORM WRITE_ATM WRITE_MAT WRITE_OPT WRITE_SPC"
_OPTIONS = "AUTOREDUCE DECLARE DOUBLE DRIVER DUMMYINDEX EQNTAGS FLUX FUNCTION GRAPH HESSIAN INCLUDE INITIALIZE INLINE"
_OPTIONS += " INTEGRATOR INTFILE JACOBIAN LANGUAGE MEX MINVERSION MODEL REORDER RUN SPARSEDATA STOCHASTIC STOICMAT"
_OPTIONS += " UPPERCASEF90 USE XGRID YGRID ZGRID"
_INLINE_KIND = re.compile(r"(F90|F77|F95|C|MATLAB)_(GLOBAL|DATA|INIT|RATES|RCONST|RCONST_USE|UTIL|DECL)")

_MARK = re.compile(r"\{[^}]*\}?|//.*|#[ \t]*(\w*)")
_ARGUMENT = re.compile(r"""(?:\s|\{[^}]*\}|//.*)*+("[^"\n]+"|[^\s{#;]+);?""")
_END_OF_INLINE = re.compile(r"#ENDINLINE(?:[ \t]+\w+_\w+[ \t]*$)?", re.IGNORECASE | re.MULTILINE)


class Section(NamedTuple):
    """A list, an option with its value as the text, or inline code with its kind as the keyword."""

    keyword: str
    text: str
    place: Place

    def entries(self) -> Iterator[tuple[str, Place]]:
        path, line = self.place
        parts = self.text.split(";")
        for number, part in enumerate(parts, 1):
            if entry := part.lstrip(" \t\n,)").strip():  # KPP skips such strays, and GEOS-Chem and WRF-Chem have them
                place = Place(path, line + part.count("\n", 0, part.index(entry[0])))
                if number == len(parts):
                    raise place.error(f"expected `;` after {quoted(entry)}")
                yield entry, place
            line += part.count("\n")


def read_sections(path: Path, files: Files) -> list[Section]:
    scanner = _Scanner(files)
    scanner.scan(files.read(path), (path,))
    return scanner.sections


class _Scanner:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.sections: list[Section] = []
        self.keyword = "EQUATIONS"  # old exports of the MCM have no heading

    def scan(self, text: str, chain: tuple[Path, ...]) -> None:
        position, place = 0, Place(chain[-1], 1)
        pieces: list[str] = []
        while True:
            mark = _MARK.search(text, position)
            pieces.append(text[position : mark.start() if mark else None])
            if mark and mark[0][0] != "#":
                if mark[0][0] == "{" and mark[0][-1] != "}":
                    raise place.below("".join(pieces).count("\n")).error("this `{` comment is never closed")
                pieces.append("\n" * mark[0].count("\n") or " ")
                position = mark.end()
                continue
            body, pieces = "".join(pieces), []
            if body.strip():
                self.sections.append(Section(self.keyword, body, place))
            if not mark:
                return
            place = place.below(body.count("\n"))
            try:
                position = self._command(mark, place, chain)
            except InputError as error:
                raise place.locate(error) from None
            place = place.below(text.count("\n", mark.start(), position))

    def _command(self, mark: re.Match[str], place: Place, chain: tuple[Path, ...]) -> int:
        """Returns where it ends."""
        text, keyword = mark.string, mark[1].upper()
        if keyword in _LISTS.split():
            self.keyword = keyword
            return mark.end()
        if keyword in _FLAGS.split() or not keyword:
            return mark.end()
        if keyword not in _OPTIONS.split():
            raise InputError(f"{mark[0]:.60} is not a KPP command")
        if not (argument := _ARGUMENT.match(text, mark.end())):
            raise InputError(f"{mark[0]} needs an argument")
        value = argument[1].strip('"')
        if keyword == "INLINE":
            if not _INLINE_KIND.fullmatch(value.upper()):
                raise InputError(f"{value} is not a kind of inline code; expected one such as F90_RATES")
            if not (end := _END_OF_INLINE.search(text, argument.end())):
                raise InputError("this #INLINE has no #ENDINLINE")
            code = re.sub(r"\A[ \t]*(\{.*\}|//.*)", "", text[argument.end() : end.start()])
            self.sections.append(Section(value.upper(), code, place.below(argument[0].count("\n"))))
            return end.end()
        if keyword in ("INCLUDE", "MODEL"):
            self._include(f"{value}.def" if keyword == "MODEL" else value, chain)
        else:
            self.sections.append(Section(keyword, value.upper(), place))
        return argument.end()

    def _include(self, name: str, chain: tuple[Path, ...]) -> None:
        folders = [*(file.parent for file in reversed(chain)), Path()]
        if home := os.environ.get("KPP_HOME"):
            folders.append(Path(home, "models"))
        if path := find([name], folders):
            self.scan(self.files.read(path, chain), (*chain, path))
        elif not re.fullmatch(r"atoms(_red)?(\.kpp)?", Path(name).name.lower()):  # only KPP's mass check needs atoms
            raise InputError(f"cannot find {name} beside {chain[-1].name} or in the working directory")
