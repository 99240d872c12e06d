"""Finds the modules, procedures and derived types in Fortran lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from hotloop.chem.reader.fortran.declarations import Declaration, Specification, split_type
from hotloop.chem.reader.fortran.lines import Line, split_commas
from hotloop.chem.reader.fortran.statements import Statement, parse_statements
from hotloop.chem.reader.text import Place
from hotloop.errors import InputError

_PREFIX = re.compile(r"\b(?:PURE|IMPURE|ELEMENTAL|RECURSIVE)\s+")
_PROCEDURE = re.compile(r"(FUNCTION|SUBROUTINE)\s+(\w+)\s*(?:\(([^)]*)\))?\s*(?:RESULT\s*\(\s*(\w+)\s*\))?")
_CONTAINER = re.compile(r"(MODULE|PROGRAM|TYPE)(?:\s+|\s*(?:,[^:]*)?::\s*)(\w+)$")
_END = re.compile(r"(?:\d+\s+)?END\s*(?:(?:FUNCTION|SUBROUTINE|MODULE|PROGRAM|TYPE)\b\s*\w*)?$")
_INTERFACE = re.compile(r"(?:ABSTRACT\s+)?INTERFACE\b\s*(\w*)[^=]*(?:\(.*)?$")


@dataclass(eq=False)
class Unit:
    """A function, a subroutine, a module, a type, or with no category a file or some inline code."""

    category: str
    name: str
    place: Place
    arguments: list[str] = field(default_factory=list)
    result: str = ""
    result_kind: str = ""
    lines: list[Line] = field(default_factory=list)
    inner: dict[str, Unit] = field(default_factory=dict)
    generics: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def specification(self) -> Specification:
        found = Specification(self.lines)
        for name in filter(None, (*self.arguments, self.result)):
            declared = found.declarations.setdefault(name, Declaration(self.place))
            if name == self.result:
                declared.kind = declared.kind or self.result_kind
        return found

    @cached_property
    def body(self) -> list[Statement]:
        return parse_statements(self.specification.executable)


def parse_units(lines: list[Line], place: Place) -> Unit:
    nest, rest = [Unit("", "", place)], iter(lines)
    for line in rest:
        if unit := _opened(line):
            if unit.category != "PROGRAM":
                nest[-1].inner[unit.name] = unit
            nest.append(unit)
        elif _END.match(line.text):
            if len(nest) == 1:
                raise line.place.error("this END closes nothing")
            nest.pop()
        elif interface := _INTERFACE.match(line.text):
            if (specifics := _specifics(line, rest)) and interface[1]:
                nest[-1].generics[interface[1]] = specifics
        elif line.text != "CONTAINS":
            nest[-1].lines.append(line)
    if len(nest) > 1:
        raise nest[-1].place.error(f"{nest[-1].category} {nest[-1].name} has no END")
    return nest[0]


def _opened(line: Line) -> Unit | None:
    if found := _CONTAINER.match(line.text):
        return Unit(found[1], f"TYPE {found[2]}" if found[1] == "TYPE" else found[2], line.place)
    if "FUNCTION" not in line.text and "SUBROUTINE" not in line.text:
        return None
    try:
        kind, rest = split_type(_PREFIX.sub("", line.text))
    except InputError as error:
        raise line.place.locate(error) from None
    if not (found := _PROCEDURE.match(rest)):
        return None
    result = (found[4] or found[2]) if found[1] == "FUNCTION" else ""
    return Unit(found[1], found[2], line.place, split_commas(found[3] or ""), result, kind)


def _specifics(start: Line, rest: Iterator[Line]) -> list[str]:
    names: list[str] = []
    for line in rest:
        if re.match(r"END\s*INTERFACE", line.text):
            return names
        if found := re.match(r"(?:MODULE\s+)?PROCEDURE\b[\s:]*(.*)", line.text):
            names += split_commas(found[1])
    raise start.place.error("this INTERFACE has no END")
