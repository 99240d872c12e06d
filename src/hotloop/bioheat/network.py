"""Pennes' equation as a network of conductances between voxels.

With u the temperature above arterial blood, each voxel of tissue obeys

    capacity * du/dt = heat + applied power - sink * u - sum over its faces of conductance * (u - neighbour's u)

Everything is per cubic metre. Two voxels share one conductance, so however that is rounded, what one loses the
other gains.
"""

from dataclasses import dataclass

import numpy as np

from hotloop.bioheat.anatomy import FIRST_TISSUE, OUTSIDE, Anatomy
from hotloop.bioheat.common import Array, check_number

ABSOLUTE_ZERO = -273.15


@dataclass(frozen=True)
class Surroundings:
    """What the tissue exchanges heat with."""

    arterial: float
    ambient: float
    h: float
    blood_capacity: float

    def __post_init__(self) -> None:
        check_number("the arterial temperature", self.arterial, above=ABSOLUTE_ZERO)
        check_number("the ambient temperature", self.ambient, above=ABSOLUTE_ZERO)
        check_number("the heat transfer coefficient h", self.h, least=0)


@dataclass(frozen=True, eq=False)
class Network:
    """Float32 working arrays, zero wherever there is no tissue."""

    faces: tuple[Array, ...]
    """For each axis, the conductance from a voxel to the next. W/m3/K."""
    sink: Array
    """Conductance to blood and to the outside. W/m3/K."""
    heat: Array
    """Metabolic heat, and what the outside gives to tissue at arterial temperature. W/m3."""
    diagonal: Array
    """The sum of all of a voxel's conductances. W/m3/K."""
    inverse_capacity: Array
    """m3 K/J."""

    def fastest_decay(self) -> float:
        """Gershgorin's bound on the decay rate of any pattern of temperature, in 1/s."""
        return float(((2 * self.diagonal - self.sink) * self.inverse_capacity).max())


def build_network(anatomy: Anatomy, spacing_mm: Array, surroundings: Surroundings) -> Network:
    tissues, kinds = anatomy.tissues, anatomy.kinds
    conductivity = np.array([0.0] * FIRST_TISSUE + [tissue.conductivity for tissue in tissues])
    is_outside = kinds == OUTSIDE
    faces = tuple(np.zeros(kinds.shape, np.float32) for _ in range(3))
    skin = np.zeros(kinds.shape, np.float32)
    diagonal = np.zeros(kinds.shape, np.float32)

    for axis, face in enumerate(faces):
        size = spacing_mm[anatomy.window.axes[axis]] * 1e-3
        lower = (slice(None),) * axis + (slice(None, -1),)
        upper = (slice(None),) * axis + (slice(1, None),)
        # Resistances in series: two half voxels, or a half voxel and the film of air. Air's is infinite.
        with np.errstate(divide="ignore"):
            half_voxel = size / 2 / conductivity
            between = 1 / (half_voxel[:, None] + half_voxel) / size
            to_outside = 1 / (half_voxel + 1 / np.float64(surroundings.h)) / size
        face[lower] = between.astype(np.float32)[kinds[lower], kinds[upper]]
        for near, far in ((lower, upper), (upper, lower)):
            diagonal[near] += face[lower]
            exposed = anatomy.is_tissue[near] & is_outside[far]
            skin[near][exposed] += to_outside[kinds[near][exposed]]

    sink = anatomy.paint([surroundings.blood_capacity * tissue.perfusion for tissue in tissues]) + skin
    heat = anatomy.paint([tissue.metabolic for tissue in tissues])
    heat += skin * (surroundings.ambient - surroundings.arterial)
    inverse_capacity = anatomy.paint([1 / (tissue.density * tissue.heat_capacity) for tissue in tissues])
    return Network(faces, sink, heat, diagonal + sink, inverse_capacity)
