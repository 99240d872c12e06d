"""What a simulation returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hotloop.bioheat.common import Array, Voxel
from hotloop.bioheat.grid import Grid
from hotloop.bioheat.tissues import Tissue

LETHAL_DOSE = 240.0  # CEM43 minutes: the customary threshold for ablation


@dataclass(frozen=True, eq=False)
class ProbeHistory:
    point: tuple[float, ...]
    """As requested, in mm."""
    voxel: Voxel
    tissue: str
    temperature: Array
    """Celsius, at each of `Result.times`."""


@dataclass(frozen=True, eq=False)
class Result:
    """Volumes have the shape of the labels. Where there is no tissue, temperatures are ambient and the dose is zero."""

    temperature: Array
    """Celsius, at the end."""
    peak: Array
    """The highest temperature that each voxel had, the start included."""
    cem43: Array
    """Thermal dose, in equivalent minutes at 43 C."""
    initial: Array
    """Celsius, at the start."""
    times: Array
    """Seconds: zero, then the end of each step."""
    probes: tuple[ProbeHistory, ...]
    tissues: tuple[Tissue, ...]
    """Those that occur in the volume."""
    tissue_index: Array
    """Each voxel's place in `tissues`, or -1."""
    grid: Grid
    settings: Mapping[str, Any]

    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        # In memory order, which makes the masks several times quicker.
        order: Any = "F" if self.temperature.flags.fnc else "C"
        index, *fields = (a.ravel(order) for a in (self.tissue_index, self.temperature, self.peak, self.cem43))
        hottest = np.unravel_index(np.where(index >= 0, fields[1], -np.inf).argmax(), self.grid.shape, order)
        voxel_ml = float(self.grid.spacing.prod()) / 1000
        tissues = {}
        for n, tissue in enumerate(self.tissues):
            members = index == n
            statistics = _statistics(*(field[members] for field in fields), voxel_ml=voxel_ml)
            tissues[tissue.name] = {"labels": [int(label) for label in tissue.labels], **statistics}
        return {
            **self.settings,
            "voxel_mm": self.grid.spacing.tolist(),
            "steps": len(self.times) - 1,
            "longest_step_s": float(np.diff(self.times).max(initial=0)),
            "peak_c": float(self.peak[hottest]),
            "peak_voxel": [int(i) for i in hottest],
            "peak_position_mm": self.grid.position(hottest).tolist(),
            "peak_tissue": self.tissues[self.tissue_index[hottest]].name,
            "cem43_max_min": float(self.cem43.max()),
            "tissues": tissues,
            "probes": [
                {
                    "position_mm": list(probe.point),
                    "voxel": list(probe.voxel),
                    "tissue": probe.tissue,
                    "peak_c": float(probe.temperature.max()),
                    "final_c": float(probe.temperature[-1]),
                    "cem43_min": float(self.cem43[probe.voxel]),
                }
                for probe in self.probes
            ],
        }


def _statistics(temperature: Array, peak: Array, dose: Array, *, voxel_ml: float) -> dict[str, float]:
    return {
        "volume_ml": temperature.size * voxel_ml,
        "peak_c": float(peak.max()),
        "mean_c": float(temperature.mean()),
        "t90_c": float(np.percentile(temperature, 10)),
        "peak_t90_c": float(np.percentile(peak, 10)),
        "cem43_max_min": float(dose.max()),
        "cem43_mean_min": float(dose.mean()),
        "cem43_t90_min": float(np.percentile(dose, 10)),
        "ablated_ml": int(np.count_nonzero(dose >= LETHAL_DOSE)) * voxel_ml,
    }
