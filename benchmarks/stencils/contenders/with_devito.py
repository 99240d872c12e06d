"""Devito with OpenMP. Boundary values live in its halo, and block shapes are tuned on the timed grid."""

import itertools
import timeit

import numpy as np
import sympy
from devito import Buffer, Eq, Function, Grid, Max, Operator, SubDimension, TimeFunction, configuration

from benchmarks.stencils.contenders import Prepared
from benchmarks.stencils.contenders.formulas import hdiff_update, interior, two_array_update

configuration["language"] = "openmp"
configuration["log-level"] = "ERROR"

BLOCK_SIZES = {"x0_blk0_size": (8, 24, 64), "y0_blk0_size": (8, 16, 32, 64, 256)}
TUNING_STEPS = 2


def variants(case):
    return ["tuned"]


def prepare(inputs, variant, threads):
    case, arrays = inputs.case, inputs.load()
    grid = Grid(tuple(n - 2 * case.workload.radius for n in case.shape), dtype=arrays[0].dtype.type)
    build = {"hdiff": _hdiff, "fdtd": _fdtd}.get(case.workload.kind, _two_array)
    equations, reset, newest = build(case, grid, arrays)
    operator, newest = Operator(equations), np.asarray(newest)

    def apply(steps, blocks):
        operator.apply(**blocks, **({} if case.workload.kind == "hdiff" else {"time_m": 0, "time_M": steps - 1}))
        return newest

    reset()
    blocks = _best_blocks(operator, grid, lambda blocks: apply(min(TUNING_STEPS, case.steps), blocks))
    reset()
    return Prepared(lambda: apply(case.steps, blocks))


def _best_blocks(operator, grid, trial):
    """A bounded search over the default and BLOCK_SIZES: Devito's aggressive tuner takes many times the timed runs."""
    if not BLOCK_SIZES.keys() <= {parameter.name for parameter in operator.parameters}:
        return {}
    sizes = [sorted({min(size, n) for size in axis}) for axis, n in zip(BLOCK_SIZES.values(), grid.shape, strict=False)]
    candidates = [{}, *(dict(zip(BLOCK_SIZES, shape, strict=True)) for shape in itertools.product(*sizes))]

    def seconds(blocks):
        return timeit.timeit(lambda: trial(blocks), number=1)

    trial({})  # Compiles.
    finalists = sorted(candidates, key=seconds)[:3]  # Timed again, since one short trial can be lucky.
    return min(finalists, key=seconds)


def _constant(name, grid, values):
    function = Function(name=name, grid=grid, space_order=0)
    function.data[:] = values
    return function


def _two_array(case, grid, arrays):
    radius, t = case.workload.radius, grid.stepping_dim
    u = TimeFunction(name="u", grid=grid, space_order=radius, time_order=1)
    coefficients = [_constant(f"c{i}", grid, c[interior(c.shape, radius)]) for i, c in enumerate(arrays[2:])]

    def read(*offset):
        return u[(t, *(x + d for x, d in zip(grid.dimensions, offset, strict=True)))]

    def reset():
        u.data_with_halo[0], u.data_with_halo[1] = arrays[:2]

    update = two_array_update(case.workload.kind, read, u.forward, coefficients)
    return [Eq(u.forward, update)], reset, u.data_with_halo[case.steps % 2]


def _fdtd(case, grid, arrays):
    (x, y), t, time = grid.dimensions, grid.stepping_dim, grid.time_dim
    fields = [TimeFunction(name=name, grid=grid, space_order=1, save=Buffer(1)) for name in ("ex", "ey", "hz")]
    ex, ey, hz = fields
    source = Function(name="source", dimensions=(time,), shape=(case.steps,), dtype=grid.dtype)
    source.data[:] = arrays[3]
    xl, yl = SubDimension.middle("xl", x, 1, 0), SubDimension.middle("yl", y, 1, 0)
    xr, yr = SubDimension.middle("xr", x, 0, 1), SubDimension.middle("yr", y, 0, 1)
    curl = ex[t + 1, xr, yr + 1] - ex[t + 1, xr, yr] + ey[t + 1, xr + 1, yr] - ey[t + 1, xr, yr]
    equations = [
        Eq(ey[t + 1, 0, y], source[time]),
        Eq(ey[t + 1, xl, y], ey[t, xl, y] - 0.5 * (hz[t, xl, y] - hz[t, xl - 1, y])),
        Eq(ex[t + 1, x, yl], ex[t, x, yl] - 0.5 * (hz[t, x, yl] - hz[t, x, yl - 1])),
        Eq(hz[t + 1, xr, yr], hz[t, xr, yr] - 0.7 * curl),
    ]

    def reset():
        for field, values in zip(fields, arrays[:3], strict=True):
            field.data[0] = values

    return equations, reset, hz.data[0]


def _hdiff(case, grid, arrays):
    x, y, z = grid.dimensions
    u = Function(name="u", grid=grid, space_order=2)
    out, coefficient = _constant("out", grid, arrays[1]), _constant("c", grid, arrays[2])

    def zero_if_positive(test, value):
        return value * (1 - Max(sympy.sign(test), 0))  # Piecewise raises TypeError in Devito 4.8.

    def reset():
        u.data_with_halo[:, :, 2:-2] = arrays[0]

    return [Eq(out, hdiff_update(lambda i, j: u[x + i, y + j, z], coefficient, zero_if_positive))], reset, out.data
