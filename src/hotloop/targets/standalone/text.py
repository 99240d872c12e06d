"""Users' names as identifiers and as literals, in C and in Fortran."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count

_LONGEST_NAME = 63  # Fortran's limit
_LONGEST_STEM = 32  # which leaves room for what is added to it
_PIECE = 20  # characters of a Fortran string. Each may take four of a line's 132 bytes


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


def c_string(text: str) -> str:
    """Question marks are escaped too, because two of them start a trigraph."""
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in encoded) + '"'


def fortran_string(text: str) -> str:
    """Fortran has no escapes, so what cannot be printed becomes a blank."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    pieces = [text[start : start + _PIECE].replace("'", "''") for start in range(0, len(text), _PIECE)]
    return "'" + "&\n    &".join(pieces) + "'"
