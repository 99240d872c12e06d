"""Small bodies, and Pennes' equation assembled voxel by voxel with SciPy as an independent oracle.

Each array shape costs a compilation, so the bounding box of every body's tissue is a ROD or a BLOCK.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import expm_multiply, spsolve

from hotloop.bioheat import Tissue

BLOOD = 1050.0 * 3617.0
ROD = (60, 1, 1)
BLOCK = (13, 11, 9)
SPACING = (1.0, 1.5, 2.5)

SKIN = Tissue("skin", [1], 1100, 3400, 0.37, 0.002, 1800)
BONE = Tissue("bone", [2], 1900, 1300, 0.32, 0.0003, 300)
FLUID = Tissue("fluid", [3], 1000, 4100, 0.57)
BRAIN = Tissue("brain", [4], 1040, 3700, 0.55, 0.013, 16000)
SINUS = Tissue("sinus", [6], 1.2, 1000, 0.027)
TISSUES = [SKIN, BONE, FLUID, BRAIN, SINUS]

TABLE = """\
tissue,labels,density_kg_m3,heat_capacity_J_kg_K,conductivity_W_m_K,perfusion_1_s,metabolic_W_m3
skin,1,1100,3400,0.37,0.002,1800
bone,2,1900,1300,0.32,0.0003,300
fluid,3,1000,4100,0.57,0,0
brain,4,1040,3700,0.55,0.013,16000
sinus,6,1.2,1000,0.027,0,0
"""


def rod():
    return np.ones(ROD, np.uint8)


def rod_in_air():
    """The rod with its far end in the outside."""
    return np.pad(rod(), [(0, 1), (0, 0), (0, 0)])


def mixed_block():
    """Random tissues and air, outside beyond three faces and cut off at the other three."""
    labels = np.random.default_rng(1).choice([0, 1, 2, 3, 4, 6], BLOCK, p=[0.03, 0.25, 0.2, 0.25, 0.22, 0.05])
    labels[5:8, 4:7, 3:6] = 4
    return np.pad(labels.astype(np.uint8), [(2, 0), (0, 1), (3, 0)])


CENTRE_VOXEL = (8, 5, 7)
CENTRE = tuple(np.multiply(CENTRE_VOXEL, SPACING))


class Oracle:
    """capacity dT/dt = heat + power - matrix T, in watts and Celsius, over the voxels of `mask`."""

    def __init__(self, labels, tissues, spacing, h=10.0, ambient=22.0, arterial=37.0):
        tissue_of = {label: t for t in tissues if t is not SINUS for label in t.labels}
        self.mask = np.isin(labels, list(tissue_of))
        number = {tuple(voxel): n for n, voxel in enumerate(np.argwhere(self.mask))}
        size = np.multiply(spacing, 1e-3)
        self.volume = size.prod()
        matrix = sparse.dok_array((len(number), len(number)))
        self.capacity, self.heat = np.zeros((2, len(number)))
        for voxel, n in number.items():
            tissue = tissue_of[labels[voxel]]
            self.capacity[n] = tissue.density * tissue.heat_capacity * self.volume
            matrix[n, n] = BLOOD * tissue.perfusion * self.volume
            self.heat[n] = (tissue.metabolic + BLOOD * tissue.perfusion * arterial) * self.volume
            for axis, sign in np.ndindex(3, 2):
                other = tuple(i + (2 * sign - 1) * (a == axis) for a, i in enumerate(voxel))
                area, k = self.volume / size[axis], tissue.conductivity
                if other in number:
                    k_other = tissue_of[labels[other]].conductivity
                    conductance = 2 * k * k_other / (k + k_other) * area / size[axis]
                    matrix[n, n] += conductance
                    matrix[n, number[other]] = -conductance
                elif 0 <= other[axis] < labels.shape[axis] and labels[other] == 0:
                    conductance = area * h / (1 + h * size[axis] / (2 * k))
                    matrix[n, n] += conductance
                    self.heat[n] += conductance * ambient
        self.matrix = matrix.tocsc()

    def steady(self, power=0.0):
        return spsolve(self.matrix, self.heat + power * self.volume)

    def history(self, start, power, duration, samples):
        """Exact temperatures at evenly spaced times, both ends included."""
        final = self.steady(power)
        rate = -sparse.diags_array(1 / self.capacity) @ self.matrix
        return final + expm_multiply(rate, start - final, start=0, stop=duration, num=samples)


def dose_of(temperatures, times):
    rate = np.where(temperatures >= 43, 0.5, 0.25) ** (43 - temperatures)
    return np.trapezoid(rate, times, axis=0) / 60
