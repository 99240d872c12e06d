"""Which tissue each voxel holds, laid out as the kernels want it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from hotloop.bioheat.common import Array, Voxel
from hotloop.bioheat.tissues import Tissue
from hotloop.errors import InputError

# The kinds of voxel. Tissue n is kind FIRST_TISSUE + n.
INSULATOR, OUTSIDE, FIRST_TISSUE = 0, 1, 2
INTERIOR = (slice(1, -1),) * 3


@dataclass(frozen=True)
class Window:
    """The working layout: the tissue's bounding box plus one voxel, in C order, of the user's volume."""

    shape: tuple[int, ...]
    box: tuple[slice, ...]
    axes: tuple[int, ...]
    """The user's axis for each working axis. Reversed for Fortran-ordered volumes, which spares a transposing copy."""

    @classmethod
    def around(cls, tissue: Array) -> "Window":
        box = []
        for others in ((1, 2), (0, 2), (0, 1)):
            occupied = np.flatnonzero(tissue.any(axis=others))
            box.append(slice(int(occupied[0]), int(occupied[-1]) + 1))
        return cls(tissue.shape, tuple(box), (2, 1, 0) if tissue.flags.fnc else (0, 1, 2))

    def take(self, volume: Array, dtype: DTypeLike) -> Array:
        """A volume in the working layout, with a border of zeros."""
        inside = volume[self.box].transpose(self.axes)
        working = np.zeros([size + 2 for size in inside.shape], dtype)
        working[INTERIOR] = inside
        return working

    def take_with_surroundings(self, volume: Array) -> Array:
        """As `take`, but the border is zero only beyond the volume's own faces."""
        wider = tuple(slice(side.start, side.stop + 2) for side in self.box)
        return np.ascontiguousarray(np.pad(volume, 1)[wider].transpose(self.axes))

    def restore(self, working: Array, where: Array, fill: float) -> Array:
        """A working array on the user's grid, with `fill` wherever the working mask `where` is false."""
        volume = np.full([self.shape[axis] for axis in self.axes], fill, float).transpose(self.axes)
        np.copyto(volume[self.box].transpose(self.axes), working[INTERIOR], where=where[INTERIOR])
        return volume

    def to_working(self, voxel: Voxel) -> Voxel:
        return tuple(voxel[axis] - self.box[axis].start + 1 for axis in self.axes)

    def to_volume(self, working: Voxel) -> Voxel:
        return tuple(int(working[axis]) + side.start - 1 for axis, side in zip(self.axes, self.box, strict=True))


@dataclass(frozen=True, eq=False)
class Anatomy:
    tissues: tuple[Tissue, ...]
    """Those that occur in the volume."""
    volume_kinds: Array
    """Each voxel's kind, on the user's grid."""
    window: Window
    kinds: Array
    """Each voxel's kind, in the working layout."""
    is_tissue: Array

    def tissue_at(self, working: Voxel) -> Tissue:
        return self.tissues[int(self.kinds[working]) - FIRST_TISSUE]

    def paint(self, values: Sequence[float]) -> Array:
        """A float32 working array with one value for each tissue, and zero elsewhere."""
        return np.array([0.0] * FIRST_TISSUE + list(values), np.float32)[self.kinds]


def classify(labels: Array, tissues: Sequence[Tissue], outside: Sequence[int]) -> Anatomy:
    found = _distinct_labels(labels)
    tissue_of = {label: tissue for tissue in tissues for label in tissue.labels}
    inside = [label for label in found if label not in outside]
    if unknown := [label for label in inside if label not in tissue_of]:
        listed = ", ".join(map(str, unknown[:10])) + (f" and {len(unknown) - 10} more" if len(unknown) > 10 else "")
        raise InputError(
            f"the tissue table has no tissue for label{'s' * (len(unknown) > 1)} {listed} of the volume; "
            "list each label in the 'labels' column of some row"
        )
    present = tuple(tissue for tissue in tissues if not tissue.is_air and set(tissue.labels) & set(inside))
    if not present:
        raise InputError("the volume holds no tissue: every voxel is labelled as the outside or as air")

    kind_of = {label: FIRST_TISSUE + n for n, tissue in enumerate(present) for label in tissue.labels}
    kind_of |= dict.fromkeys(outside, OUTSIDE)
    table = np.array(
        [kind_of.get(label, INSULATOR) for label in found], np.min_scalar_type(FIRST_TISSUE + len(present))
    )
    order = (2, 1, 0) if labels.flags.fnc else (0, 1, 2)
    volume_kinds = table[np.searchsorted(found, labels.transpose(order))].transpose(order)
    window = Window.around(volume_kinds >= FIRST_TISSUE)
    kinds = window.take_with_surroundings(volume_kinds)
    return Anatomy(present, volume_kinds, window, kinds, kinds >= FIRST_TISSUE)


def _distinct_labels(labels: Array) -> list[int]:
    if labels.dtype.kind not in "biuf":
        raise InputError(f"labels must be whole numbers, not {labels.dtype}")
    found = np.unique(labels.ravel(order="K")).astype(float)
    broken = found[~np.isfinite(found) | (found != np.rint(found))]
    if broken.size:
        raise InputError(
            f"labels must be whole numbers, but the volume holds {broken[0]:.9g}; "
            "resample label volumes with nearest-neighbour interpolation"
        )
    return [int(label) for label in found]
