"""The workloads as ordinary NumPy functions: both the reference and what Hotloop compiles.

Each returns its newest field.
"""

import numpy as np

# Eighth-order central differences of the second derivative.
W0, W1, W2, W3, W4 = -205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560


def jacobi(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a, b = b, a
    return a


def jacobi_in_place(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.2 * (u[1:-1, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[2:, 1:-1] + u[:-2, 1:-1])
    return u


def heat(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1, 1:-1] = 0.25 * a[1:-1, 1:-1, 1:-1] + 0.125 * (
            a[:-2, 1:-1, 1:-1]
            + a[2:, 1:-1, 1:-1]
            + a[1:-1, :-2, 1:-1]
            + a[1:-1, 2:, 1:-1]
            + a[1:-1, 1:-1, :-2]
            + a[1:-1, 1:-1, 2:]
        )
        a, b = b, a
    return a


def heat_in_place(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] += 0.125 * (
            u[:-2, 1:-1, 1:-1]
            + u[2:, 1:-1, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, 1:-1, :-2]
            + u[1:-1, 1:-1, 2:]
            - 6 * u[1:-1, 1:-1, 1:-1]
        )
    return u


def bioheat(a, b, centre, west, east, south, north, below, above, source, steps):
    for _ in range(steps):
        b[1:-1, 1:-1, 1:-1] = (
            source[1:-1, 1:-1, 1:-1]
            + centre[1:-1, 1:-1, 1:-1] * a[1:-1, 1:-1, 1:-1]
            + west[1:-1, 1:-1, 1:-1] * a[:-2, 1:-1, 1:-1]
            + east[1:-1, 1:-1, 1:-1] * a[2:, 1:-1, 1:-1]
            + south[1:-1, 1:-1, 1:-1] * a[1:-1, :-2, 1:-1]
            + north[1:-1, 1:-1, 1:-1] * a[1:-1, 2:, 1:-1]
            + below[1:-1, 1:-1, 1:-1] * a[1:-1, 1:-1, :-2]
            + above[1:-1, 1:-1, 1:-1] * a[1:-1, 1:-1, 2:]
        )
        a, b = b, a
    return a


def bioheat_in_place(u, centre, west, east, south, north, below, above, source, steps):
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] = (
            source[1:-1, 1:-1, 1:-1]
            + centre[1:-1, 1:-1, 1:-1] * u[1:-1, 1:-1, 1:-1]
            + west[1:-1, 1:-1, 1:-1] * u[:-2, 1:-1, 1:-1]
            + east[1:-1, 1:-1, 1:-1] * u[2:, 1:-1, 1:-1]
            + south[1:-1, 1:-1, 1:-1] * u[1:-1, :-2, 1:-1]
            + north[1:-1, 1:-1, 1:-1] * u[1:-1, 2:, 1:-1]
            + below[1:-1, 1:-1, 1:-1] * u[1:-1, 1:-1, :-2]
            + above[1:-1, 1:-1, 1:-1] * u[1:-1, 1:-1, 2:]
        )
    return u


def ring(u, d):
    """The sum of the six points at distance `d` from each interior point."""
    nx, ny, nz = u.shape
    return (
        u[4 - d : nx - 4 - d, 4:-4, 4:-4]
        + u[4 + d : nx - 4 + d, 4:-4, 4:-4]
        + u[4:-4, 4 - d : ny - 4 - d, 4:-4]
        + u[4:-4, 4 + d : ny - 4 + d, 4:-4]
        + u[4:-4, 4:-4, 4 - d : nz - 4 - d]
        + u[4:-4, 4:-4, 4 + d : nz - 4 + d]
    )


def laplacian(u):
    return 3 * W0 * u[4:-4, 4:-4, 4:-4] + W1 * ring(u, 1) + W2 * ring(u, 2) + W3 * ring(u, 3) + W4 * ring(u, 4)


def wave(a, b, courant2, steps):
    for _ in range(steps):
        b[4:-4, 4:-4, 4:-4] = 2 * a[4:-4, 4:-4, 4:-4] - b[4:-4, 4:-4, 4:-4] + courant2[4:-4, 4:-4, 4:-4] * laplacian(a)
        a, b = b, a
    return a


def wave_in_place(u, velocity, courant2, steps):
    for _ in range(steps):
        velocity[4:-4, 4:-4, 4:-4] += courant2[4:-4, 4:-4, 4:-4] * laplacian(u)
        u[4:-4, 4:-4, 4:-4] += velocity[4:-4, 4:-4, 4:-4]
    return u


def box_terms(radius):
    """Each offset in a cube with its weight. The weights add up to 1 and all differ, so no product can be shared."""
    span = range(-radius, radius + 1)
    offsets = [(i, j, k) for i in span for j in span for k in span]
    count = len(offsets)
    return [(offset, (2 * n + 1) / count**2) for n, offset in enumerate(offsets)]


def box_mean(u, r):
    nx, ny, nz = u.shape
    return sum(w * u[r + i : nx - r + i, r + j : ny - r + j, r + k : nz - r + k] for (i, j, k), w in box_terms(r))


def box27(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1, 1:-1] = box_mean(a, 1)
        a, b = b, a
    return a


def box125(a, b, steps):
    for _ in range(steps):
        b[2:-2, 2:-2, 2:-2] = box_mean(a, 2)
        a, b = b, a
    return a


def fdtd(ex, ey, hz, source, steps):
    for t in range(steps):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


def hdiff(u, out, coefficient):
    lap = 4.0 * u[1:-1, 1:-1] - (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    flux = lap[1:, 1:-1] - lap[:-1, 1:-1]
    fx = np.where(flux * (u[2:-1, 2:-2] - u[1:-2, 2:-2]) > 0, 0, flux)
    flux = lap[1:-1, 1:] - lap[1:-1, :-1]
    fy = np.where(flux * (u[2:-2, 2:-1] - u[2:-2, 1:-2]) > 0, 0, flux)
    out[...] = u[2:-2, 2:-2] - coefficient * (fx[1:] - fx[:-1] + fy[:, 1:] - fy[:, :-1])
    return out
