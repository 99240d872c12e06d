"""NIfTI files."""

import math
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.bioheat.common import Array, show_point
from hotloop.bioheat.grid import Grid
from hotloop.errors import InputError

# By NIfTI's spatial unit code. A file that names no unit is in millimetres, as other tools assume.
MILLIMETRES_PER_UNIT = {0: 1.0, 1: 1000.0, 2: 1.0, 3: 0.001}
SPATIAL_UNIT_BITS = 0b111
PLACEMENT_FIELDS = (
    "xyzt_units", "qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z",
    "sform_code", "srow_x", "srow_y", "srow_z",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Volume:
    """The contents of a NIfTI file."""

    path: Path
    data: Array
    grid: Grid
    header: Any

    @property
    def affine(self) -> Array:
        """From voxel indices to millimetres, whatever the file's own unit."""
        return self.grid.affine


def read_volume(path: str | PathLike[str], *, like: Volume | None = None) -> Volume:
    """Read a 3-D NIfTI file, which must lie on the grid of `like` if that is given."""
    with np.errstate(all="ignore"):  # a header's wild numbers are refused below
        data, header = _load(Path(path))
        try:
            grid = _grid(data.shape, header)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    if like is not None and (difference := like.grid.difference(grid)):
        raise InputError(f"{path} is not on the grid of {like.path}: {difference}. Resample it onto that grid")
    return Volume(Path(path), data, grid, header)


def write_volume(path: Path, data: Array, description: str, grid: Grid, like: Volume | None) -> None:
    """Write float32 values. With `like`, keep that file's units and coordinate systems."""
    import nibabel

    affine = grid.affine if like is None else None
    image: Any = nibabel.Nifti1Image(data.astype(np.float32), affine)  # type: ignore[no-untyped-call]
    image.header.set_xyzt_units("mm")
    if like is not None:
        # Copied, not interpreted: the transform that a file does not use may hold anything.
        for field in PLACEMENT_FIELDS:
            image.header[field] = like.header[field]
        image.header["pixdim"][:4] = like.header["pixdim"][:4]
    image.header["descrip"] = description
    image.to_filename(path)


def _load(path: Path) -> tuple[Array, Any]:
    import nibabel
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

    if not path.is_file():
        raise InputError(f"cannot read {path}: there is no such file")
    try:
        image = nibabel.load(path, mmap=False)
        if not isinstance(image, nibabel.Nifti1Pair):
            raise InputError("it is in another image format")
        _check_whole(image.dataobj)
        data = np.asarray(image.dataobj)
    except (OSError, EOFError, ValueError, OverflowError, zlib.error, ImageFileError, HeaderDataError) as error:
        raise InputError(f"cannot read {path} as NIfTI: {' '.join(str(error).split())}") from error
    while data.ndim > 3 and data.shape[-1] == 1:
        data = data[..., 0]
    return data, image.header


def _check_whole(voxels: Any) -> None:
    """NiBabel stops at the last voxel, short of gzip's checksum, and allocates whatever size the header claims."""
    from nibabel.openers import ImageOpener

    with ImageOpener(voxels.file_like) as file:
        size = sum(map(len, iter(lambda: file.read(1 << 20), b"")))
    if size < (needed := voxels.offset + math.prod(voxels.shape) * voxels.dtype.itemsize):
        raise InputError(f"it is cut off or damaged: it holds {size:,} bytes, and its header calls for {needed:,}")


def _grid(shape: tuple[int, ...], header: Any) -> Grid:
    unit = int(header["xyzt_units"]) & SPATIAL_UNIT_BITS
    if unit not in MILLIMETRES_PER_UNIT:
        raise InputError(f"the header's spatial unit code, {unit}, is none of metre, millimetre and micron")
    scale = MILLIMETRES_PER_UNIT[unit]
    grid = Grid(shape, np.diag([scale, scale, scale, 1.0]) @ header.get_best_affine())
    pixdim = scale * np.abs(header.get_zooms()[:3])
    if not np.allclose(pixdim, grid.spacing, rtol=0.01, atol=0):
        raise InputError(
            f"the header gives two voxel sizes, {show_point(pixdim)} mm in pixdim "
            f"and {show_point(grid.spacing)} mm in the affine; correct the wrong one"
        )
    return grid
