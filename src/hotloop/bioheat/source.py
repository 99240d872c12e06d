"""The applied heat, from a power map, a SAR map or a Gaussian focus."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hotloop.bioheat.anatomy import Anatomy
from hotloop.bioheat.common import GREATEST, Array, check_number, show_point, show_shape
from hotloop.bioheat.grid import Grid
from hotloop.errors import InputError


@dataclass(frozen=True)
class Focus:
    """A Gaussian spot of absorbed power."""

    centre: Sequence[float]
    """mm"""
    width: float
    """Full width at half maximum, mm"""
    peak: float
    """W/kg"""

    def __post_init__(self) -> None:
        check_number("the focus's width", self.width, above=0)
        check_number("the focus's peak", self.peak, least=0)

    def sar(self, grid: Grid) -> Array:
        """The absorption rate at each voxel's centre."""
        centre = grid.locate(self.centre, "the focus")
        if self.width < grid.spacing.max():
            warnings.warn(
                f"the focus is {self.width:g} mm wide, which voxels of {show_point(grid.spacing)} mm cannot resolve",
                stacklevel=2,
            )
        x, y, z = (
            np.exp(-4 * math.log(2) * ((np.arange(size) - index) * spacing / self.width) ** 2)
            for size, index, spacing in zip(grid.shape, centre, grid.spacing, strict=True)
        )
        return np.asarray(self.peak * x[:, None, None] * y[:, None] * z)


def applied_power(
    anatomy: Anatomy, grid: Grid, power: ArrayLike | None, sar: ArrayLike | None, focus: Focus | None
) -> Array:
    """W/m3 in the working layout, at a schedule scale of one."""
    given = [name for name, value in (("power", power), ("sar", sar), ("focus", focus)) if value is not None]
    if len(given) > 1:
        raise InputError(f"give one source, not {' and '.join(given)}")
    if power is not None:
        return _tissue_values(anatomy, power, "the power map")
    if focus is not None:
        sar = focus.sar(grid)
    if sar is None:
        return np.zeros(anatomy.kinds.shape, np.float32)
    density = anatomy.paint([tissue.density for tissue in anatomy.tissues])
    return np.asarray(_tissue_values(anatomy, sar, "the SAR map" if focus is None else "the focus") * density)


def _tissue_values(anatomy: Anatomy, values: ArrayLike, what: str) -> Array:
    volume, window = np.asarray(values), anatomy.window
    if volume.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold real numbers, not {volume.dtype}")
    if volume.ndim == 0:
        volume = np.broadcast_to(volume, window.shape)
    if volume.shape != window.shape:
        raise InputError(
            f"{what} is not on the grid of the labels: "
            f"it has {show_shape(volume.shape)} voxels, not {show_shape(window.shape)}"
        )
    with np.errstate(over="ignore"):
        # Field solvers often leave NaN in air, so only tissue is checked.
        working = np.where(anatomy.is_tissue, window.take(volume, np.float32), np.float32(0))
    valid = (working >= 0) & (working < GREATEST)
    if not valid.all():
        voxel = window.to_volume(tuple(np.argwhere(~valid)[0]))
        raise InputError(f"{what} is {volume[voxel]:g} at voxel {voxel}; in tissue it must be finite and not negative")
    if not working.any():
        warnings.warn(f"{what} puts no power into any tissue", stacklevel=2)
    return working
