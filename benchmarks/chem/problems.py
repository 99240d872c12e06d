"""The mechanisms, where their files are, and the conditions that they run under."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

DEFAULT_DATA = Path(__file__).parents[3] / "shared" / "data"
DAY_SECONDS = 86400
AIR = 2.5e19  # molecules/cm3
MCM_AMOUNTS = {"O3": 3e-8 * AIR, "NO2": 1e-10 * AIR, "CH4": 1.8e-6 * AIR, "C5H8": 1e-9 * AIR}


@dataclass(frozen=True)
class Problem:
    title: str
    files: tuple[Path, ...]  # The mechanism, then the Fortran of its rates.
    inputs_at: Callable[[np.ndarray], dict[str, Any]] | None  # From local times. None if the rate laws are not at hand.
    amounts: Mapping[str, float] = field(default_factory=dict)  # For a file without initial values.
    option_needed: str = ""

    @property
    def why_absent(self) -> str:
        if self.option_needed:
            return f"it needs {self.option_needed}"
        return next((f"there is no {file} (see HOTLOOP_DATA)" for file in self.files if not file.is_file()), "")

    def load(self) -> Any:
        from hotloop import chem

        return chem.load(self.files[0], sources=list(self.files[1:]))


def saprc99() -> Problem:
    return Problem("saprc99", (data_file("saprc99/saprc99.def"),), _sun)


def fullchem() -> Problem:
    return Problem("fullchem", (data_file("geoschem_fullchem/fullchem.kpp"),), None)


def mcm_isoprene(constants: Path | None) -> Problem:
    files = (data_file("mcm_isoprene/mcm.kpp"), constants) if constants else ()
    return Problem("MCM isoprene", files, _mcm_air, MCM_AMOUNTS, "" if constants else "--mcm-constants")


def full_mcm(files: Sequence[Path]) -> Problem:
    inputs_at = _mcm_air if len(files) > 1 else None
    return Problem("full MCM", tuple(files), inputs_at, MCM_AMOUNTS, "" if files else "--full-mcm")


def data_file(name: str) -> Path:
    return Path(os.environ.get("HOTLOOP_DATA") or DEFAULT_DATA, "kpp", name)


def _sun(local_time: np.ndarray) -> dict[str, Any]:
    from_noon = (local_time / 3600 - 12) / 7.5  # KPP's day runs from 4:30 to 19:30.
    return {"SUN": np.where(abs(from_noon) <= 1, (1 + np.cos(np.pi * from_noon**2)) / 2, 0.0)}


def _mcm_air(local_time: np.ndarray) -> dict[str, Any]:
    zenith = np.minimum(np.radians(89.5), abs(2 * np.pi * local_time / DAY_SECONDS - np.pi))
    return {"M": AIR, "O2": 0.21 * AIR, "N2": 0.78 * AIR, "H2O": 0.01 * AIR, "zenith": zenith}
