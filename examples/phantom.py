"""Writes head.nii.gz, a head phantom for `hotloop bioheat`. Its tissues are in tissues.csv."""

import nibabel
import numpy as np

TUMOUR = (88, 100, 80)  # mm


def phantom(voxel=1):
    """Nested ellipsoids, with two ventricles and a tumour, in voxels of so many millimetres."""
    x, y, z = np.ogrid[:132:voxel, :156:voxel, :124:voxel]

    def ellipsoid(centre, radii):
        return sum(((axis - c) / r) ** 2 for axis, c, r in zip((x, y, z), centre, radii, strict=True)) <= 1

    labels = np.zeros((x.size, y.size, z.size), np.uint8)
    for label, depth in enumerate([0, 5, 11, 14], start=1):
        labels[ellipsoid((66, 78, 62), (63 - depth, 75 - depth, 59 - depth))] = label
    for side in (57, 75):
        labels[ellipsoid((side, 76, 68), (5, 26, 14))] = 3
    labels[ellipsoid(TUMOUR, (10, 12, 9))] = 5
    return labels


if __name__ == "__main__":
    nibabel.save(nibabel.Nifti1Image(phantom(voxel=2), np.diag([2.0, 2.0, 2.0, 1.0])), "head.nii.gz")
