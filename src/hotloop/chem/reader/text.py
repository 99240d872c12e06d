"""Finds and reads users' files, and says where in them an error lies."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

from hotloop.errors import Error, InputError

_MOST_BYTES = 64 * 2**20
_MOST_READS = 2000
_DEEPEST_INCLUDE = 32

AnyError = TypeVar("AnyError", bound=Error)


class Place(NamedTuple):
    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def below(self, lines: int) -> Place:
        return Place(self.path, self.line + lines)

    def error(self, cause: str) -> InputError:
        return self.locate(InputError(cause))

    def locate(self, error: AnyError) -> AnyError:
        """Only the innermost place is kept."""
        if not getattr(error, "_is_located", False):
            error.args = (f"{self}: {error}",)
            error._is_located = True  # type: ignore[attr-defined]
        return error


def quoted(text: str) -> str:
    words = " ".join(text.split())
    return f"`{words}`" if len(words) <= 60 else f"`{words[:57]}...`"


class Files:
    """The files of one mechanism. The limits are on their total, since a file can be included many times."""

    def __init__(self) -> None:
        self.seen: list[Path] = []
        self._bytes = 0

    def read(self, path: Path, including: tuple[Path, ...] = ()) -> str:
        if any(path.samefile(outer) for outer in including):
            raise InputError(f"the includes form a cycle: {' -> '.join(file.name for file in (*including, path))}")
        if len(including) > _DEEPEST_INCLUDE:
            raise InputError(f"includes nest more than {_DEEPEST_INCLUDE} deep")
        self.seen.append(path)
        try:
            # Only comments may hold other than ASCII, so their encoding does not matter.
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_MOST_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        self._bytes += len(text)
        if self._bytes > _MOST_BYTES or len(self.seen) > _MOST_READS:
            raise InputError(f"with {path}, the mechanism is past {_MOST_BYTES >> 20} MiB or {_MOST_READS} files")
        if "\0" in text:
            raise InputError(f"{path} is not plain text; save it as UTF-8")
        return text


def find(names: list[str], folders: Iterable[Path]) -> Path | None:
    """Letter case counts only where it tells two files apart, because many mechanisms were written on a Mac."""
    for folder in folders:
        for name in names:
            if os.path.isfile(path := folder / name):
                return path
        for name in names:
            path = folder / name
            for other in sorted(os.listdir(path.parent)) if os.access(f"{path.parent}/.", os.R_OK) else ():
                if other.lower() == path.name.lower() and os.path.isfile(path.parent / other):
                    return path.parent / other
    return None
