"""The resting state: conjugate gradients in float64, preconditioned by Chebyshev sweeps in float32.

The sweeps need no sums over the volume, so they are blocked in time and do most of the work. Conjugate gradients
deal with the few slow patterns that unperfused tissue adds, for which no polynomial could be chosen beforehand.
"""

import math
from collections.abc import Callable

import numpy as np

from hotloop.bioheat.anatomy import Anatomy
from hotloop.bioheat.common import Array, Progress
from hotloop.bioheat.kernels import Kernels
from hotloop.bioheat.network import Network
from hotloop.errors import Error, InputError

TOLERANCE = 0.001  # K, in every voxel
SWEEPS = 48
# The sweeps damp eigenvalues of the Jacobi-scaled matrix between these. None exceeds 2, rounding aside.
SLOWEST, FASTEST = 0.003, 2.002
MOST_ITERATIONS = 1000
STAGE = "Resting state"


def resting_state(anatomy: Anatomy, network: Network, kernels: Kernels, progress: Progress) -> Array:
    """The steady temperature above arterial blood, without the source."""
    progress(STAGE, 0.0)
    anchored = _anchored(anatomy, network)
    solver = _Solver(network, kernels, anchored)

    # A small residual alone proves nothing. But the matrix A has a non-negative inverse, so any v with
    # A v >= (1 - slack) diagonal bounds the error by max(v) / (1 - slack) * max(|residual| / diagonal).
    v, slack = solver.solve(network.diagonal * anchored, 0.5, lambda done: progress(STAGE, 0.25 * done))
    amplification = max(float(v.max()) / (1 - slack), 1.0)
    u, _ = solver.solve(network.heat, TOLERANCE / amplification, lambda done: progress(STAGE, 0.25 + 0.75 * done))
    return u


def _anchored(anatomy: Anatomy, network: Network) -> Array:
    """The tissue from which heat can reach blood or the outside. The rest stays at arterial temperature."""
    anchored: Array = network.sink > 0
    if all(tissue.perfusion > 0 for tissue in anatomy.tissues):
        return anchored
    from scipy import ndimage

    pieces, count = ndimage.label(anatomy.paint([tissue.conductivity for tissue in anatomy.tissues]) > 0)
    has_sink = np.zeros(count + 1, bool)
    has_sink[pieces[anchored]] = True
    has_sink[0] = False
    anchored |= has_sink[pieces]
    trapped = ~anchored & (network.heat != 0)
    if trapped.any():
        where = tuple(np.argwhere(trapped)[0])
        raise InputError(
            f"there is no resting state: {anatomy.tissue_at(where).name!r} at voxel {anatomy.window.to_volume(where)} "
            "makes metabolic heat that can reach neither blood nor the outside; give an initial temperature instead"
        )
    return anchored


class _Solver:
    def __init__(self, network: Network, kernels: Kernels, anchored: Array) -> None:
        self.kernels = kernels
        self.conductances = [*map(kernels.resident, (*network.faces, network.sink))]
        self.inverse_diagonal = np.divide(1, network.diagonal, out=np.zeros_like(network.diagonal), where=anchored)
        self.momentum, self.gain = _chebyshev_coefficients()
        no_heat, self.residual32, self.smoothed, self.scratch = np.zeros((4, *anchored.shape), np.float32)
        self.no_heat, self.scaling = kernels.resident(no_heat), kernels.resident(self.inverse_diagonal)

    def solve(self, heat: Array, tolerance: float, report: Callable[[float], None]) -> tuple[Array, float]:
        """Find u with max(|heat - A u| / diagonal) <= tolerance, and return that maximum with it."""
        u, direction, response = (np.zeros(heat.shape) for _ in range(3))
        residual = heat.astype(np.float64)
        curvature, worst = 1.0, tolerance
        for _ in range(MOST_ITERATIONS):
            self.residual32[...] = residual
            np.multiply(self.residual32, self.inverse_diagonal, out=self.scratch)
            size = max(float(self.scratch.max()), -float(self.scratch.min()))
            if size <= tolerance:
                report(1.0)
                return u, size
            if not math.isfinite(size):
                break
            worst = max(worst, size)
            report(math.log(worst / size) / math.log(worst / tolerance))

            self._smooth_residual()
            # Conjugate explicitly ("flexible" CG): rounding makes the preconditioner differ a little each time.
            direction *= -_dot(self.smoothed, response) / curvature
            direction += self.smoothed
            self.kernels.imbalance(response, direction, self.no_heat, *self.conductances)
            curvature = _dot(direction, response)
            u -= _dot(direction, residual) / curvature * direction
            self.kernels.imbalance(residual, u, heat, *self.conductances)
        raise Error(
            f"the resting state did not converge to {TOLERANCE} K: some tissue is almost cut off "
            "from both blood and the outside; give an initial temperature instead"
        )

    def _smooth_residual(self) -> None:
        self.smoothed.fill(0)
        self.scratch.fill(0)
        self.kernels.chebyshev(
            self.smoothed, self.scratch, self.residual32, *self.conductances, self.scaling,
            self.momentum, self.gain, SWEEPS // 2,
        )  # fmt: skip


def _chebyshev_coefficients() -> tuple[Array, Array]:
    """The weights of the last move and of the Jacobi correction in each sweep, two sweeps a row."""
    centre, radius = (FASTEST + SLOWEST) / 2, (FASTEST - SLOWEST) / 2
    momentum, gain, ratio = [0.0], [1 / centre], radius / centre
    for _ in range(SWEEPS - 1):
        previous, ratio = ratio, 1 / (2 * centre / radius - ratio)
        momentum.append(ratio * previous)
        gain.append(2 * ratio / radius)
    return np.array(momentum, np.float32).reshape(-1, 2), np.array(gain, np.float32).reshape(-1, 2)


def _dot(a: Array, b: Array) -> float:
    # Not BLAS, which would start threads of its own.
    return float(np.einsum("ijk,ijk->", a, b))
