"""Checkpoints. They hold nodes by the problem's own field names, so any target and any number of ranks can go on.

The file is a NumPy `.npz` archive, followed by its SHA-256 digest. `header` is JSON, `open/NAME` has the field NAME of
each open node, and `found/NAME` that of each solution kept.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.errors import InputError
from hotloop.files import check_output_folder, replaced_whole
from hotloop.search.layout import Layout, Words
from hotloop.search.program import Program
from hotloop.search.tally import Tally
from hotloop.search.worker import Harvest

FORMAT = 1
_KIND = "hotloop search checkpoint"
_ARCHIVE_START, _DIGEST_BYTES = b"PK", 32


@dataclass
class Snapshot:
    """The whole state of a search, or one rank's part of it."""

    open: list[Words]
    harvest: Harvest


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], program: Program) -> None:
        self.path, self._layout, self._fingerprint = Path(path), program.layout, program.fingerprint()

    def write(self, snapshot: Snapshot, cutoff: float, seconds: float) -> None:
        harvest = snapshot.harvest
        header = {"kind": _KIND, "format": FORMAT, "problem": self._fingerprint, "seconds": seconds}
        header |= {"nodes": harvest.nodes, "count": harvest.count}
        for name, value in (("best", harvest.value), ("cutoff", cutoff)):
            header[name] = None if value == math.inf else value
        arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        for part, nodes in (("open", snapshot.open), ("found", harvest.solutions)):
            fields = self._layout.to_fields(self._layout.joined(nodes))
            arrays |= {f"{part}/{name}": _narrowed(values) for name, values in fields.items()}
        np.savez(archive := io.BytesIO(), **arrays)
        with replaced_whole(self.path) as file:
            file.write(archive.getbuffer())
            file.write(hashlib.sha256(archive.getbuffer()).digest())

    def read(self, tally: Tally) -> tuple[Snapshot, float] | None:
        """With the seconds spent on it. `tally` has the limits that the search is to go on with."""
        check_output_folder(self.path.parent)
        if not os.path.lexists(self.path):
            return None
        try:
            with np.load(self._intact(), allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                self._check(header)
                opened, found = (_nodes(self._layout, archive, part) for part in ("open", "found"))
            best, cutoff = (math.inf if header[name] is None else header[name] for name in ("best", "cutoff"))
        except InputError:
            raise
        except (OSError, KeyError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "it is damaged, or is not one"
            raise self._refusal(f"cannot be read as a checkpoint: {cause}") from error
        if cutoff < replace(tally, best=min(tally.best, best)).cutoff:
            raise self._refusal(
                "was made with a tighter bound or a wider gap, so it has dropped nodes that are needed now"
            )
        return Snapshot([opened], Harvest(header["nodes"], header["count"], [found], best)), header["seconds"]

    def _intact(self) -> io.BytesIO:
        """An archive's own checksums cover only parts of it, and NumPy may stop reading before they are checked."""
        with open(self.path, "rb") as file:
            if file.read(len(_ARCHIVE_START)) != _ARCHIVE_START:
                raise ValueError("not an archive")
            content = memoryview(_ARCHIVE_START + file.read())
        if hashlib.sha256(content[:-_DIGEST_BYTES]).digest() != content[-_DIGEST_BYTES:]:
            raise ValueError("the digest differs")
        return io.BytesIO(content[:-_DIGEST_BYTES])

    def _check(self, header: dict[str, Any]) -> None:
        if header["kind"] != _KIND:
            raise KeyError("kind")
        if header["format"] != FORMAT:
            raise self._refusal(f"has format {header['format']}, which needs a newer Hotloop")
        if header["problem"] != self._fingerprint:
            raise self._refusal("is the checkpoint of another problem: the class, its code or its data differ")

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self.path} {cause}. It is left as it is.")


def _narrowed(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Most integers are small, and a save on a signal must be quick."""
    if values.dtype != np.int64:
        return values
    return values.astype(np.min_scalar_type(min(int(values.min(initial=0)), ~int(values.max(initial=0)))))


def _nodes(layout: Layout, archive: Any, part: str) -> Words:
    return layout.from_fields({name: archive[f"{part}/{name}"] for name in layout.forms})
