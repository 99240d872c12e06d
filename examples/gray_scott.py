"""Gray and Scott's reaction grows a maze on a periodic grid. The picture is gray_scott.png."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import hotloop


def laplacian(c):
    return np.roll(c, 1, 0) + np.roll(c, -1, 0) + np.roll(c, 1, 1) + np.roll(c, -1, 1) - 4 * c


@hotloop.stencil
def react(u, v, steps, feed, kill):
    for _ in range(steps):
        rate = u * v * v
        u += 0.16 * laplacian(u) - rate + feed * (1 - u)
        v += 0.08 * laplacian(v) + rate - (feed + kill) * v


def seeded(size):
    patches = np.random.default_rng(0).random((size // 8, size // 8)) < 0.03
    seeds = np.kron(patches, np.ones((8, 8)))
    return 1 - seeds / 2, seeds / 4


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--output", "-o", type=Path, default=Path("gray_scott.png"))
    options = parser.parse_args()
    u, v = seeded(options.size)
    figure, done = Figure(figsize=(9, 3.2), dpi=100, layout="constrained"), 0
    for axes, steps in zip(figure.subplots(1, 3), (500, 2000, 10000), strict=True):
        react(u, v, steps - done, 0.035, 0.06)
        done = steps
        axes.imshow(v.copy(), cmap="magma")
        axes.set(title=f"Step {steps}", xticks=[], yticks=[])
    figure.savefig(options.output)
    print(f"The picture is {options.output}")
