"""The update of one point, for the peers that build expressions. `u(*offset)` reads the field."""

from benchmarks.stencils.programs import W0, W1, W2, W3, W4, box_terms

STAR = ((0, 0, 0), (-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1))


def two_array_update(kind, u, previous, coefficients, number=float):
    """`previous` is the value about to be overwritten; `number` makes a constant of the field's type."""

    def ring(d):
        return u(-d, 0, 0) + u(d, 0, 0) + u(0, -d, 0) + u(0, d, 0) + u(0, 0, -d) + u(0, 0, d)

    if kind == "jacobi":
        return number(0.2) * (u(0, 0) + u(0, -1) + u(0, 1) + u(1, 0) + u(-1, 0))
    if kind in ("box27", "box125"):
        return sum(number(weight) * u(*offset) for offset, weight in box_terms(1 if kind == "box27" else 2))
    centre = u(0, 0, 0)
    if kind == "heat":
        return number(0.25) * centre + number(0.125) * ring(1)
    if kind == "bioheat":
        *weights, source = coefficients
        return sum((weight * u(*offset) for weight, offset in zip(weights, STAR, strict=True)), source)
    laplacian = sum((number(w) * ring(d) for d, w in enumerate((W1, W2, W3, W4), 1)), number(3 * W0) * centre)
    return number(2) * centre - previous + coefficients[0] * laplacian


def hdiff_update(u, coefficient, zero_if_positive):
    """`zero_if_positive(test, value)` is the peer's way to write the flux limiter."""

    def laplacian(i, j):
        return 4.0 * u(i, j) - (u(i + 1, j) + u(i - 1, j) + u(i, j + 1) + u(i, j - 1))

    def flux(i, j, di, dj):
        difference = laplacian(i + di, j + dj) - laplacian(i, j)
        return zero_if_positive(difference * (u(i + di, j + dj) - u(i, j)), difference)

    return u(0, 0) - coefficient * (flux(0, 0, 1, 0) - flux(-1, 0, 1, 0) + flux(0, 0, 0, 1) - flux(0, -1, 0, 1))


def interior(shape, radius, offset=None):
    """The slices of the updated points, moved by `offset`."""
    return tuple(slice(radius + d, n - radius + d) for n, d in zip(shape, offset or (0,) * len(shape), strict=True))
