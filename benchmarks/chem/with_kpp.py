"""KPP's generated Fortran, through a driver that was built elsewhere.

`DRIVER CELLS METHOD WARM` prints a line with `us/cell=`, `steps mean=` and `failed=`. It may also write its cells to
the file that KPP_DUMP names: a line of species names, then for each cell, as raw float64, the first step (0 for the
default), the concentrations before and after, and the rate coefficients.
"""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.chem.cells import Cells

RODAS3 = 4


@dataclass(frozen=True)
class DriverRun:
    seconds: float  # A cell.
    steps: float
    cells: Cells | None = None
    final_conc: np.ndarray | None = None


def run_driver(driver: Path, mechanism: Any, count: int, warm: bool) -> DriverRun:
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "cells")
        command = [driver.absolute(), str(count), str(RODAS3), str(int(warm))]
        output = subprocess.check_output(command, env={**os.environ, "KPP_DUMP": str(dump)}, text=True)
        figures = dict(re.findall(r"(\S+)= *([\d.]+)", output))
        if figures.get("failed") != "0":
            raise RuntimeError(f"{driver} printed {output!r}")
        dumped = _read_dump(dump, mechanism, count, warm) if dump.exists() else ()
    return DriverRun(float(figures["us/cell"]) / 1e6, float(figures["mean"]), *dumped)


def _read_dump(dump: Path, mechanism: Any, count: int, warm: bool) -> tuple[Cells, np.ndarray]:
    header, _, body = dump.read_bytes().partition(b"\n")
    columns = [mechanism.column(name) for name in header.decode().split()]
    rows = np.frombuffer(body).reshape(count, 1 + 2 * len(columns) + len(mechanism.reactions))
    first_step, before, after, rates = np.split(rows, np.cumsum([1, len(columns), len(columns)]), axis=1)

    def in_our_order(theirs: np.ndarray) -> np.ndarray:
        conc = np.tile(mechanism.initial, (count, 1))  # KPP drops species that are in no equation.
        conc[:, columns] = theirs
        return conc

    return Cells(in_our_order(before), None, rates.copy(), first_step.flatten() if warm else None), in_our_order(after)
