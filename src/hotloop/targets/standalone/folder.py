"""Puts an export's files in place."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from hotloop.errors import InputError
from hotloop.files import check_output_folder, staged_folder
from hotloop.kernel.expr import INTERNING


def write_export(to: str | os.PathLike[str], sources: Callable[[], Mapping[str, str]]) -> list[Path]:
    """`sources` gives the texts by the names of their files. If it fails, nothing is made."""
    if not isinstance(to, str | os.PathLike):
        raise InputError(f"to must be the path of a folder, not {to!r:.40}.")
    check_output_folder(folder := Path(to))
    with INTERNING:
        texts = sources()
    with staged_folder(folder) as scratch:
        for name, text in texts.items():
            (scratch / name).write_text(text, "utf-8")
    return [folder / name for name in texts]
