"""Checkpoints. They hold nodes by the problem's own field names, so any target and any number of ranks can go on.

The file is a NumPy `.npz` archive, whose checksums show damage. `header` is JSON, `open/NAME` has the field NAME of each
open node, and `found/NAME` that of each solution kept.
"""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass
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


@dataclass
class Snapshot:
    """The whole state of a search, or one rank's part of it."""

    open: list[Words]
    harvest: Harvest


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], program: Program) -> None:
        self.path, self._layout, self._fingerprint = Path(path), program.layout, program.fingerprint()
        check_output_folder(self.path.parent)

    def write(self, snapshot: Snapshot, tally: Tally, seconds: float) -> None:
        harvest = snapshot.harvest
        header = {"kind": _KIND, "format": FORMAT, "problem": self._fingerprint, "seconds": seconds, "gap": tally.gap}
        header |= {"nodes": harvest.nodes, "count": harvest.count}
        header |= {
            name: None if value == math.inf else value
            for name, value in (("best", harvest.value), ("ceiling", tally.ceiling))
        }
        arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        for part, nodes in (("open", snapshot.open), ("found", harvest.solutions)):
            fields = self._layout.to_fields(self._layout.joined(nodes))
            arrays |= {f"{part}/{name}": values for name, values in fields.items()}
        with replaced_whole(self.path) as file:
            np.savez(file, **arrays)

    def read(self, tally: Tally) -> tuple[Snapshot, float] | None:
        """With the seconds spent on it. `tally` has the limits that the search is to go on with."""
        if not os.path.lexists(self.path):
            return None
        try:
            with open(self.path, "rb") as file, np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                self._check(header, tally)
                opened, found = (_nodes(self._layout, archive, part) for part in ("open", "found"))
            best = math.inf if header["best"] is None else header["best"]
            return Snapshot([opened], Harvest(header["nodes"], header["count"], [found], best)), header["seconds"]
        except InputError:
            raise
        except Exception as error:  # a damaged archive raises many kinds
            cause = error.strerror if isinstance(error, OSError) and error.strerror else "it is damaged, or is not one"
            raise self._refusal(f"cannot be read as a checkpoint: {cause}") from error

    def _check(self, header: dict[str, Any], tally: Tally) -> None:
        if header["kind"] != _KIND:
            raise KeyError("kind")
        if header["format"] != FORMAT:
            raise self._refusal(f"has format {header['format']}, which needs a newer Hotloop")
        if header["problem"] != self._fingerprint:
            raise self._refusal("is the checkpoint of another problem: the class, its code or its data differ")
        ceiling, best = (math.inf if header[name] is None else header[name] for name in ("ceiling", "best"))
        if ceiling < min(tally.ceiling, best) or (header["gap"] > tally.gap and best < math.inf):
            raise self._refusal(
                "was made with a tighter bound or a wider gap, so it has dropped nodes that are needed now"
            )

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self.path} {cause}. It is left as it is.")


def _nodes(layout: Layout, archive: Any, part: str) -> Words:
    return layout.from_fields({name: archive[f"{part}/{name}"] for name in layout.forms})
