"""Numba: explicit loops with fast math, the time loop compiled too.

Variants: `parallel`, `serial`, and `strips` (parallel, in strips of rows whose planes stay in cache).
Inner loops count from 0 with non-negative offsets, and `prange` indices are made signed, so that the checks for
negative indices fold away and the loops vectorise.
"""

import numba
import numpy as np
from numba import njit, prange

from benchmarks.stencils.contenders import Prepared
from benchmarks.stencils.programs import W0, W1, W2, W3, W4

STRIP_ROWS = 32

serial = njit(fastmath=True, error_model="numpy")
parallel = njit(fastmath=True, error_model="numpy", parallel=True)
inlined = njit(inline="always")  # A call for each row would cost more than a short row does.


def variants(case):
    if case.fits_in_cache:
        return ["serial", "parallel"]
    return ["strips", "parallel"] if case.workload.kind in ("heat", "bioheat", "wave") else ["parallel"]


def prepare(inputs, variant, threads):
    workload, steps, arrays = inputs.case.workload, inputs.case.steps, inputs.load()
    jit = serial if variant == "serial" else parallel
    newest = arrays[steps % 2]
    if workload.kind == "hdiff":
        kernel, arguments, newest = jit(_hdiff), arrays, arrays[1]
    elif workload.kind == "fdtd":
        kernel, arguments, newest = jit(_fdtd), arrays, arrays[2]
    elif workload.kind == "jacobi":
        kernel, arguments = _jacobi(jit, np.dtype(workload.dtype).type), (*arrays, steps)
    else:
        kernel = _three_dimensional(jit, workload, in_strips=variant == "strips")
        arguments = (*arrays[:2], tuple(arrays[2:]) or 0, steps)

    def run():
        kernel(*arguments)
        return newest

    return Prepared(run)


def _jacobi(jit, number):
    fifth = number(0.2)

    @jit
    def step(a, b):
        for row in prange(a.shape[0] - 2):
            i = np.int64(row) + 1
            for j in range(a.shape[1] - 2):
                b[i, j + 1] = fifth * (a[i, j + 1] + a[i, j] + a[i, j + 2] + a[i + 1, j + 1] + a[i - 1, j + 1])

    @serial
    def march(a, b, steps):
        for _ in range(steps):
            step(a, b)
            a, b = b, a

    return march


def _three_dimensional(jit, workload, in_strips):
    update_row, r = _row_update(workload.kind, np.dtype(workload.dtype).type), workload.radius
    slabs = numba.get_num_threads()

    def step_by_planes(a, b, c):
        for plane in prange(a.shape[0] - 2 * r):
            for j in range(a.shape[1] - 2 * r):
                update_row(a, b, c, np.int64(plane) + r, j + r)

    def step_by_strips(a, b, c):
        planes, rows = a.shape[0] - 2 * r, a.shape[1] - 2 * r
        for index in prange(slabs):
            slab = np.int64(index)
            for strip in range(0, rows, STRIP_ROWS):
                for i in range(planes * slab // slabs, planes * (slab + 1) // slabs):
                    for j in range(strip, min(strip + STRIP_ROWS, rows)):
                        # Neither index can be negative, but the compiler must be told.
                        update_row(a, b, c, max(i, 0) + r, max(j, 0) + r)

    step = jit(step_by_strips if in_strips else step_by_planes)

    @serial
    def march(a, b, c, steps):
        for _ in range(steps):
            step(a, b, c)
            a, b = b, a

    return march


@inlined
def _ring(a, i, j, k, r, d):
    z = k + r
    return (
        a[i - d, j, z] + a[i + d, j, z] + a[i, j - d, z] + a[i, j + d, z] + a[i, j, k + (r - d)] + a[i, j, k + (r + d)]
    )


def _row_update(kind, number):
    quarter, eighth, two = number(0.25), number(0.125), number(2)
    w0, w1, w2, w3, w4 = map(number, (3 * W0, W1, W2, W3, W4))

    def heat(a, b, c, i, j):
        for k in range(a.shape[2] - 2):
            b[i, j, k + 1] = quarter * a[i, j, k + 1] + eighth * _ring(a, i, j, k, 1, 1)

    def bioheat(a, b, c, i, j):
        centre, west, east, south, north, below, above, source = c
        for k in range(a.shape[2] - 2):
            z = k + 1
            b[i, j, z] = (
                source[i, j, z]
                + centre[i, j, z] * a[i, j, z]
                + west[i, j, z] * a[i - 1, j, z]
                + east[i, j, z] * a[i + 1, j, z]
                + south[i, j, z] * a[i, j - 1, z]
                + north[i, j, z] * a[i, j + 1, z]
                + below[i, j, z] * a[i, j, k]
                + above[i, j, z] * a[i, j, k + 2]
            )

    def wave(a, b, c, i, j):
        courant2 = c[0]
        for k in range(a.shape[2] - 8):
            z = k + 4
            laplacian = (
                w0 * a[i, j, z]
                + w1 * _ring(a, i, j, k, 4, 1)
                + w2 * _ring(a, i, j, k, 4, 2)
                + w3 * _ring(a, i, j, k, 4, 3)
                + w4 * _ring(a, i, j, k, 4, 4)
            )
            b[i, j, z] = two * a[i, j, z] - b[i, j, z] + courant2[i, j, z] * laplacian

    return inlined({"heat": heat, "bioheat": bioheat, "wave": wave}[kind])


def _fdtd(ex, ey, hz, source):
    n, m = ex.shape
    for t in range(source.size):
        for j in range(m):
            ey[0, j] = source[t]
        for row in prange(n):  # Both electric fields in one pass over hz.
            i = np.int64(row)
            if i > 0:
                for j in range(m):
                    ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
            for j in range(m - 1):
                ex[i, j + 1] -= 0.5 * (hz[i, j + 1] - hz[i, j])
        for row in prange(n - 1):
            i = np.int64(row)
            for j in range(m - 1):
                hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])


@serial
def _limited(flux, slope):
    return 0.0 if flux * slope > 0 else flux


def _hdiff(u, out, coefficient):
    for row in prange(out.shape[0]):
        i = np.int64(row) + 2
        for j in range(2, out.shape[1] + 2):
            for k in range(out.shape[2]):
                mid, n, s, w, e = u[i, j, k], u[i - 1, j, k], u[i + 1, j, k], u[i, j - 1, k], u[i, j + 1, k]
                nw, ne, sw, se = u[i - 1, j - 1, k], u[i - 1, j + 1, k], u[i + 1, j - 1, k], u[i + 1, j + 1, k]
                lap = 4 * mid - (n + s + w + e)
                out[i - 2, j - 2, k] = mid - coefficient[i - 2, j - 2, k] * (
                    _limited(4 * s - (mid + u[i + 2, j, k] + sw + se) - lap, s - mid)
                    - _limited(lap - (4 * n - (mid + u[i - 2, j, k] + nw + ne)), mid - n)
                    + _limited(4 * e - (mid + u[i, j + 2, k] + ne + se) - lap, e - mid)
                    - _limited(lap - (4 * w - (mid + u[i, j - 2, k] + nw + sw)), mid - w)
                )
