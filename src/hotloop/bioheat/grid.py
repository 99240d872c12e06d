"""Where the voxels lie in space."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hotloop.bioheat.common import Array, Voxel, show_point, show_shape
from hotloop.errors import InputError


@dataclass(frozen=True, eq=False)
class Grid:
    """A rectangular grid. `affine` takes a voxel's indices to the position of its centre in millimetres."""

    shape: tuple[int, ...]
    affine: Array

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or 0 in self.shape:
            raise InputError(f"the volume must have three dimensions, but its shape is {self.shape}")
        if self.affine.shape != (4, 4) or not np.isfinite(self.affine).all() or not self.spacing.all():
            raise InputError("the affine must be a finite 4 x 4 matrix with voxel sizes above zero")
        if not np.allclose(self.directions.T @ self.directions, np.eye(3), atol=1e-3):
            raise InputError("the voxel axes are not at right angles; resample the volume to a rectangular grid")

    @classmethod
    def of(cls, shape: tuple[int, ...], spacing: ArrayLike | None, affine: ArrayLike | None) -> "Grid":
        if affine is not None:
            if spacing is not None:
                raise InputError("give either spacing or affine, not both")
            return cls(shape, np.asarray(affine, float))
        sizes = np.asarray(1.0 if spacing is None else spacing, float)
        if sizes.shape not in ((), (3,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
            raise InputError(f"spacing must be one or three sizes in mm, above zero, not {spacing!r}")
        return cls(shape, np.diag([*np.broadcast_to(sizes, 3), 1.0]))

    @property
    def spacing(self) -> Array:
        """The voxel's size along each array axis, in mm."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def directions(self) -> Array:
        """The unit vector of each array axis, as columns."""
        return np.asarray(self.affine[:3, :3] / self.spacing)

    def position(self, voxel: ArrayLike) -> Array:
        return np.asarray(np.asarray(voxel) @ self.affine[:3, :3].T + self.affine[:3, 3])

    def locate(self, point: Sequence[float], what: str) -> Array:
        """The fractional indices of a point that must lie in the volume."""
        position = np.asarray(point, float)
        if position.shape != (3,):
            raise InputError(f"{what} needs three coordinates, not {point!r}")
        index = np.linalg.solve(self.affine[:3, :3], position - self.affine[:3, 3])
        if not ((index >= -0.5) & (index <= np.array(self.shape) - 0.5)).all():
            corners = self._corners()
            raise InputError(
                f"{what} {show_point(position)} is outside the volume, "
                f"which spans {show_point(corners.min(axis=0))} to {show_point(corners.max(axis=0))} mm"
            )
        return index

    def nearest_voxel(self, point: Sequence[float], what: str) -> Voxel:
        index = np.rint(self.locate(point, what))
        return tuple(int(i) for i in np.minimum(index, np.array(self.shape) - 1))

    def difference(self, other: "Grid") -> str | None:
        """How another grid differs from this one, beyond the rounding of a file's header."""
        if other.shape != self.shape:
            return f"it has {show_shape(other.shape)} voxels, not {show_shape(self.shape)}"
        if not np.allclose(other.spacing, self.spacing, rtol=1e-4, atol=0):
            return f"its voxels measure {show_point(other.spacing)} mm, not {show_point(self.spacing)}"
        shift = np.linalg.norm(other._corners() - self._corners(), axis=1).max()
        if shift > 0.01 * self.spacing.min():
            return f"its affine has another origin or orientation, which moves voxels by up to {shift:.3g} mm"
        return None

    def _corners(self) -> Array:
        return self.position(list(itertools.product(*((0, size - 1) for size in self.shape))))
