"""Users' names as identifiers and as literals, in C and in Fortran."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path
from string import Template

_LONGEST_NAME = 63  # Fortran's limit
_LONGEST_STEM = 32  # which leaves room for what is added to it
_PIECE = 20  # characters of a Fortran string. Each may take four of a line's 132 bytes
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
    concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype default delete
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires restrict return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile
    wchar_t while xor xor_eq
"""
_MACROS = "complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix"
_RESERVED = {*_KEYWORDS.split(), *_MACROS.split()}


def _plain(name: str) -> str:
    return name if re.fullmatch(r"\w+", name, re.ASCII) else "_".join(re.findall(r"[A-Za-z0-9]+", name))


def stem(name: str) -> str:
    """What the names of an export's files and symbols start with."""
    plain = _plain(name)
    return (plain if plain[:1].isalpha() else f"x{plain}")[:_LONGEST_STEM]


def identifiers(prefix: str, names: Sequence[str]) -> list[str]:
    """Distinct even without case. A name that is fit as it stands has the first claim to its spelling."""
    wanted = [(prefix + _plain(name))[:_LONGEST_NAME] for name in names]
    owners: dict[str, int] = {}
    for place in sorted(range(len(names)), key=lambda place: wanted[place] != prefix + names[place]):
        owners.setdefault(wanted[place].lower(), place)
    for place, name in enumerate(wanted):
        if owners[name.lower()] != place:
            numbered = (f"{name[: _LONGEST_NAME - 1 - len(str(number))]}_{number}" for number in count(2))
            wanted[place] = next(other for other in numbered if other.lower() not in owners)
            owners[wanted[place].lower()] = place
    return wanted


def argument_names(names: Sequence[str], taken: Collection[str]) -> list[str]:
    """Distinct names for a header that C and C++ read, and for Fortran, where those `taken` are in use."""
    others = {name.lower() for name in taken}

    def is_fit(name: str) -> bool:
        is_macro = name.isupper() and (len(name) > 2 or name == "I")  # or may be
        return not (name in _RESERVED or is_macro or name.lower() in others)

    return identifiers("", [name if is_fit(name) else f"{name}_" for name in map(stem, names)])


def filled(template: Path, **parts: object) -> str:
    return Template(template.read_text("utf-8")).substitute(parts)


def c_string(text: str) -> str:
    """Question marks are escaped too, because two of them start a trigraph."""
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in encoded) + '"'


def fortran_string(text: str) -> str:
    """Fortran has no escapes, so what cannot be printed becomes a blank."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    pieces = [text[start : start + _PIECE].replace("'", "''") for start in range(0, len(text), _PIECE)]
    return "'" + "&\n    &".join(pieces) + "'"
