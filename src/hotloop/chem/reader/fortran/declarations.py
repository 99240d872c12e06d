"""Sorts a unit's lines into declarations, USE lines and what is to be run."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from hotloop.chem.reader.fortran.lines import Line, split_bracket, split_commas
from hotloop.chem.reader.fortran.variables import LARGEST_ARRAY
from hotloop.chem.reader.text import Place, quoted
from hotloop.errors import InputError

_TYPE = re.compile(
    r"(REAL|DOUBLE\s*PRECISION|INTEGER|LOGICAL|CHARACTER|COMPLEX|KPP_REAL|TYPE(?=\s*\()|CLASS(?=\s*\())\b"
    r"\s*(?:\*\s*\d*)?\s*"
)
_ATTRIBUTE = re.compile(r"(PARAMETER|DIMENSION|OPTIONAL|DATA|COMMON)\b")
_PASSED_OVER = re.compile(r"(IMPLICIT|PUBLIC|PRIVATE|PROTECTED|SAVE|INTRINSIC|EXTERNAL|INTENT|TARGET|SEQUENCE)\b")
_USE = re.compile(r"USE\b(?:[^:]*::)?\s*(\w+)\s*(?:,\s*(ONLY\s*:)?(.*))?$")


@dataclass
class Declaration:
    """Its expressions stay text until the variable is used."""

    place: Place
    kind: str = ""  # REAL, INTEGER, LOGICAL, another type's name, or nothing if it is not known
    dimensions: str = ""
    initial: str = ""
    is_constant: bool = False
    is_optional: bool = False


class Use(NamedTuple):
    module: str
    names: dict[str, str]  # the module's name for each local one
    is_only: bool
    place: Place


def split_assignment(text: str) -> tuple[str, str] | None:
    """The two sides, if the statement is an assignment."""
    rest = text
    while name := re.match(r"[A-Z_]\w*\s*", rest):
        rest = rest[name.end() :]
        while rest[:1] == "(":
            rest = split_bracket(rest)[1]
        if rest[:1] == "=":
            return text[: -len(rest)], rest[1:]
        if rest[:1] != "%":
            break
        rest = rest[1:].lstrip()
    return None


def split_type(text: str) -> tuple[str, str]:
    """The kind that the text starts with, if any, and the rest."""
    if not (found := _TYPE.match(text)):
        return "", text
    rest = text[found.end() :]
    inside, rest = split_bracket(rest) if rest[:1] == "(" else ("", rest)
    if found[1] in ("TYPE", "CLASS"):
        return f"TYPE {inside.strip()}", rest
    return "REAL" if found[1].startswith(("DOUBLE", "KPP")) else found[1], rest


class Specification:
    def __init__(self, lines: list[Line]) -> None:
        self.declarations: dict[str, Declaration] = {}
        self.uses: list[Use] = []
        self.executable: list[Line] = []
        self.shared: set[str] = set()  # by COMMON
        for line in lines:
            try:
                if split_assignment(line.text) or not self._specify(*line):
                    self.executable.append(line)
            except InputError as error:
                raise line.place.locate(error) from None

    def _specify(self, text: str, place: Place) -> bool:
        kind, rest = split_type(text)
        if kind:
            attributes, _, entities = rest.partition("::") if "::" in rest else ("", "", rest)
            self._declare(entities, split_commas(attributes), place, kind)
        elif use := _USE.match(text):
            pairs = [item.replace(" ", "").split("=>") for item in split_commas(use[3] or "")]
            self.uses.append(Use(use[1], {pair[0]: pair[-1] for pair in pairs}, bool(use[2]), place))
        elif attribute := _ATTRIBUTE.match(text):
            rest = text[attribute.end() :].lstrip(" :")
            if attribute[1] == "DATA":
                self._data(rest, place)
            elif attribute[1] == "COMMON":
                self.shared.update(self._declare(re.sub(r"/[\w\s]*/", ",", rest), [], place))
            else:
                self._declare(split_bracket(rest)[0] if rest[:1] == "(" else rest, [attribute[1]], place)
        else:
            return bool(_PASSED_OVER.match(text))
        return True

    def _declare(self, entities: str, attributes: list[str], place: Place, kind: str = "") -> list[str]:
        shape = next((split_bracket(item)[0] for item in attributes if re.match(r"DIMENSION\s*\(", item)), "")
        names = []
        for entity in split_commas(entities):
            if not (name := re.match(r"([A-Z_]\w*)\s*", entity)):
                raise InputError(f"expected the name of a variable, not {quoted(entity)}")
            rest = entity[name.end() :]
            dimensions, rest = split_bracket(rest) if rest[:1] == "(" else (shape, rest)
            declared = self.declarations.setdefault(name[1], Declaration(place))
            declared.kind = kind or declared.kind
            declared.dimensions = dimensions or declared.dimensions
            declared.initial = declared.initial if "=>" in rest else rest.partition("=")[2] or declared.initial
            declared.is_constant |= "PARAMETER" in attributes
            declared.is_optional |= "OPTIONAL" in attributes
            names.append(name[1])
        return names

    def _data(self, text: str, place: Place) -> None:
        """Knows a list of scalars, or one whole array. Any other form is left to be refused, if it is run."""
        parts = text.split("/")
        for targets, listed in zip(parts[::2], parts[1::2], strict=False):
            names, values = split_commas(targets), list[str]()
            for value in split_commas(listed):
                repeat = re.fullmatch(r"(\d{1,5})\s*\*(.*)", value)
                values += [repeat[2]] * int(repeat[1]) if repeat else [value]
                if len(values) > LARGEST_ARRAY:
                    raise InputError(f"DATA gives more than {LARGEST_ARRAY:,} values")
            if len(names) == 1 < len(values):
                values = [f"[{','.join(values)}]"]
            if len(names) != len(values) or not all(map(str.isidentifier, names)):
                self.executable.append(Line(f"DATA {text}", place))
                return
            for name, value in zip(names, values, strict=True):
                self.declarations.setdefault(name, Declaration(place)).initial = value
