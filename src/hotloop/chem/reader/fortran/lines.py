"""Turns Fortran text into whole statements in capitals, without comments, continuations or directives."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hotloop.chem.reader.text import Files, Place, find
from hotloop.errors import InputError

_QUOTED = r"""'[^']*'|"[^"]*\""""
_CODE = re.compile(rf"""(?:[^!'"]+|{_QUOTED}|['"])*+""")
_STATEMENT = re.compile(rf"""(?:[^;'"]+|{_QUOTED}|['"])++""")
_PUNCTUATION = re.compile(rf"{_QUOTED}|[()\[\],]")
_INCLUDE = re.compile(r"""#?\s*include\s*["'<]([^"'>]+)["'>]""", re.IGNORECASE)
_DIRECTIVE = re.compile(r"#\s*(\w*)\s*(.*)")
_OF_KPP = re.compile(r"_(global|parameters|precision|sparse|jacobiansp|monitor|model)(\.h)?$", re.IGNORECASE)


class Line(NamedTuple):
    text: str
    place: Place


def is_generated(name: str) -> bool:
    """Whether it is a module or header that KPP writes. The reader stands in for these."""
    return bool(_OF_KPP.search(name))


def split_commas(text: str) -> list[str]:
    """At those outside brackets."""
    cuts = [-1, *(mark.start() for mark, depth in _punctuation(text) if mark[0] == "," and not depth), len(text)]
    return [part for start, end in pairwise(cuts) if (part := text[start + 1 : end].strip())]


def split_bracket(text: str) -> tuple[str, str]:
    """What lies inside the first pair of brackets, and what follows it."""
    for mark, depth in _punctuation(text):
        if mark[0] == ")" and not depth:
            return text[text.index("(") + 1 : mark.start()], text[mark.end() :].strip()
    raise InputError("a `(` is never closed")


def _punctuation(text: str) -> Iterator[tuple[re.Match[str], int]]:
    depth = 0
    for mark in _PUNCTUATION.finditer(text):
        depth += (mark[0] in ("(", "[")) - (mark[0] in (")", "]"))
        yield mark, depth


class LineReader:
    def __init__(self, files: Files, folders: list[Path], note: Callable[[str], None]) -> None:
        self._files, self._folders, self._note = files, folders, note
        self._macros: dict[str, str] = {}

    def read(self, path: Path, including: tuple[Path, ...] = ()) -> list[Line]:
        text = self._files.read(path, including)
        return self.split(text, Place(path, 1), path.suffix.lower() in (".f", ".for", ".f77"), including)

    def split(self, text: str, start: Place, is_fixed_form: bool, including: tuple[Path, ...] = ()) -> list[Line]:
        joined: list[tuple[list[str], Place]] = []
        is_continued = False
        for row, place in self._active_rows(text, start):
            if is_fixed_form:
                if re.match(r"[cC*]", row) and not re.match(r"(?i)call\s+\w+\s*(\(.*)?$|\w+(\(\w+\))?\s*=", row):
                    continue
                if joined and re.match(r" {5}[^\s0!a-zA-Z]", row):
                    row, is_continued = f"&{row[6:]}", True
            code = (_CODE.findall(row)[0] if "!" in row else row).strip()
            if "{" in code:  # MECCA notes uncertainties in braces, which its scripts remove
                code = re.sub(r"\{[^{}]*\}", "", code).strip()
            if not code:
                continue
            if found := _INCLUDE.match(code):
                joined += [([line.text], line.place) for line in self._include(found[1], place, including)]
                continue
            if not is_continued:
                joined.append(([], place))
            joined[-1][0].append((code[1:] if code[0] == "&" else f" {code}").removesuffix("&"))
            is_continued = code[-1] == "&"
        return [
            Line(statement, place)
            for parts, place in joined
            for part in _STATEMENT.findall("".join(parts).upper())
            if (statement := part.strip())
        ]

    def _include(self, name: str, place: Place, including: tuple[Path, ...]) -> list[Line]:
        if is_generated(name):
            return []
        if not (path := find([name], [place.path.parent, *self._folders])):
            self._note(f"{place}: {name} was not found")
            return []
        try:
            return self.read(path, (*including, place.path))
        except InputError as error:
            raise place.locate(error) from None

    def _active_rows(self, text: str, start: Place) -> Iterator[tuple[str, Place]]:
        """Follows the C preprocessor's conditions and plain macros. Only the code itself defines any."""
        open_conditions: list[list[bool]] = []  # for each, whether each of its arms so far was taken
        for number, row in enumerate(text.split("\n"), start.line):
            place = Place(start.path, number)
            is_active = all(arms[-1] for arms in open_conditions)
            directive = _DIRECTIVE.match(row.lstrip()) if "#" in row and not row.startswith("     #") else None
            word, rest = (directive[1].lower(), directive[2]) if directive else ("", "")
            if not directive or word == "include":
                if is_active:
                    yield re.sub(r"\w+", lambda m: self._macros.get(m[0], m[0]), row) if self._macros else row, place
            elif word in ("if", "ifdef", "ifndef"):
                open_conditions.append([self._holds(rest if word == "if" else f"defined {rest}") != (word == "ifndef")])
            elif word in ("elif", "else", "endif"):
                if not open_conditions:
                    raise place.error(f"#{word} has no #if")
                arms = open_conditions.pop()
                if word != "endif":
                    open_conditions.append([*arms, not any(arms) and (word == "else" or self._holds(rest))])
            elif is_active and word == "define" and (macro := re.fullmatch(r"(\w+)(\s.{0,200})?", rest)):
                self._macros[macro[1]] = (macro[2] or "").strip()
            elif is_active and word == "undef":
                self._macros.pop(rest.strip(), None)
        if open_conditions:
            raise start.error("an #if in this code has no #endif")

    def _holds(self, condition: str) -> bool:
        """Knows sums of products of `defined` and of plain names."""

        def holds(term: str) -> bool:
            words = re.findall(r"\w+", term.partition("/*")[0]) or ["0"]
            if words[0] == "defined":
                return (words[-1] in self._macros) != ("!" in term)
            first, *others = (value if (value := self._macros.get(word, word)).isdigit() else "0" for word in words)
            return (first == others[0] if others else first != "0") != ("!" in term)

        return any(all(map(holds, product.split("&&"))) for product in condition.split("||"))
