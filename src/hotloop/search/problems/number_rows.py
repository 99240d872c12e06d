"""Text files of whole numbers, as benchmark libraries publish them and editors and spreadsheets save them."""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from hotloop.errors import InputError

MOST_CHARACTERS = 16_000_000  # The largest published instances have half a million.
LARGEST_NUMBER = 10**12  # So that all the numbers of a file add up within 64 bits.

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?")
_MEANT_AS_NUMBER = re.compile(r"[+-]?\.?\d[\d.]*([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*")  # A spreadsheet's #DIV/0! is a bad cell, not a comment.
_BLANKS = str.maketrans(';|"', "   ")


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    numbers: list[int]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}:{self.line}: {cause}")


def read_rows(path: Path) -> list[Row]:
    """The lines that are mostly numbers; there is at least one. Titles, prose and # comments are left out."""
    rows = []
    for line, text in enumerate(_read_text(path).split("\n"), start=1):
        words = _words(text)
        if _mostly_numbers(words):
            try:
                rows.append(Row(path, line, [_whole_number(word) for word in words]))
            except InputError as error:
                raise InputError(f"{path}:{line}: {error}") from None
    if not rows:
        raise InputError(f"{path} has no line of numbers")
    return rows


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{path} is too long for an instance: the limit is {MOST_CHARACTERS:,} characters")
    return text


def _words(text: str) -> list[str]:
    """Where something else parts the numbers, a comma within one is a decimal or grouping mark, and stays."""
    words = [word for piece in _COMMENT.sub("", text).translate(_BLANKS).split() if (word := piece.strip(","))]
    return [word for word in words[0].split(",") if word] if len(words) == 1 else words


def _mostly_numbers(words: list[str]) -> bool:
    cells = [cell for word in words for cell in word.split(",")]
    return 2 * sum(bool(_MEANT_AS_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _whole_number(word: str) -> int:
    if word.isdecimal() and len(word) < 10:
        return int(word)
    shown = repr(word[:30])
    if not _NUMBER.fullmatch(word) or _MAYBE_THOUSANDS.fullmatch(word):
        raise InputError(f"{shown} is not a plain whole number; write one such as 1200, without units or grouping")
    value = Decimal(word)
    if value.copy_abs() > LARGEST_NUMBER:
        raise InputError(f"{shown} is too large: the limit is {LARGEST_NUMBER:,}")
    if value != int(value):
        raise InputError(f"{shown} is not a whole number; scale all the values to a smaller unit")
    return int(value)
