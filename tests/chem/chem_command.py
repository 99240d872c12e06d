"""Runs `hotloop chem` in this process, on a mechanism whose answers are known."""

import csv
from pathlib import Path

import numpy as np
import pytest

from hotloop.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
AIR = 2.5e19

# A decays to B at TEMP * 1e-6 per second, and makes C in light. H2O is both a species and a variable.
DECAY = """
#DEFVAR A; B; C; X;
#DEFFIX H2O;
#EQUATIONS
A = B : 1e-6 * TEMP;
H2O = H2O + X : 1e-10 * H2O;
hv = C : 1e3 * SUN;
#INITVALUES CFACTOR = 2.5e13; A = 1e-3;
#INLINE F90_INIT
  TSTART = 0
  TEND = 3600
  DT = 1000
  TEMP = 300
  H2O = 0
#ENDINLINE
"""
A0 = 2.5e10
TIGHT = ["--rtol", "1e-9", "--atol", "1e-3"]


def chem(*arguments):
    """The exit code."""
    with pytest.raises(SystemExit) as stop:
        main(["chem", *map(str, arguments)])
    return stop.value.code


def columns_of(path):
    with open(path, newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, np.array(rows, float).T, strict=True))


def enter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("decay.def").write_text(DECAY)


def written():
    return sorted({path.name for path in Path().iterdir()} - {"decay.def", "in.nc", "in.csv"})
