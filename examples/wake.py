"""Vortices behind a cylinder, by the lattice Boltzmann method on nine velocities. The picture is wake.png."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import hotloop

VELOCITIES = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]  # so the opposite of k is 8 - k
SPEED, REYNOLDS = 0.08, 150


def moments(f):
    density = f.sum(axis=0)
    up = (f[6] + f[7] + f[8] - f[0] - f[1] - f[2]) / density
    along = (f[2] + f[5] + f[8] - f[0] - f[3] - f[6]) / density
    return density, up, along


def equilibrium(k, density, up, along):
    y, x = VELOCITIES[k]
    projected = 3 * (y * up + x * along)
    weight = 4 / 9 / 4 ** (y * y + x * x)
    return weight * density * (1 + projected + 0.5 * projected**2 - 1.5 * (up**2 + along**2))


@hotloop.stencil
def flow(f, solid, inflow, relaxation, steps):
    for _ in range(steps):
        state = moments(f)
        collided = [np.where(solid, f[8 - k], f[k] + relaxation * (equilibrium(k, *state) - f[k])) for k in range(9)]
        for k, velocity in enumerate(VELOCITIES):
            f[k] = np.roll(collided[k], velocity, axis=(0, 1))
        f[:, :, 0] = inflow
        f[:, :, -1] = f[:, :, -2]


def channel(rows):
    """The arguments of `flow`, but for the steps."""
    y, x = np.indices((rows, 4 * rows))
    radius = rows / 12
    f = np.array([equilibrium(k, 1.0, 0.02 * np.sin(np.pi * x / rows), SPEED) for k in range(9)])
    solid = np.hypot(y - rows / 2, x - 0.7 * rows) < radius
    return f, solid, f[:, :, 0].copy(), 1 / (0.5 + 6 * SPEED * radius / REYNOLDS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=144)
    parser.add_argument("--output", "-o", type=Path, default=Path("wake.png"))
    options = parser.parse_args()
    f, solid, inflow, relaxation = channel(options.rows)
    flow(f, solid, inflow, relaxation, 120 * options.rows)
    _, up, along = moments(f)
    vorticity = np.ma.masked_array(np.gradient(up, axis=1) - np.gradient(along, axis=0), solid) * options.rows
    figure = Figure(figsize=(9, 2.6), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.imshow(vorticity, cmap="RdBu", vmin=-2, vmax=2)
    axes.set(title=f"Vorticity at a Reynolds number of {REYNOLDS}", facecolor="black", xticks=[], yticks=[])
    figure.savefig(options.output)
    print(f"The picture is {options.output}")
