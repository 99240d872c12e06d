"""Halide with explicit schedules: vectorised rows in parallel strips.

Variants: `parallel`, `serial`, and `fused` (several time steps a pass, as sliding windows in overlapped strips).
Coordinates are kept in NumPy's order, and reversed where they are handed to Halide.
"""

import functools
import math
import operator

import halide as hl
import numpy as np

from benchmarks.isolation import usable_cores
from benchmarks.stencils.contenders import Prepared
from benchmarks.stencils.contenders.formulas import hdiff_update, interior, two_array_update

FUSED_STEPS = 4
GUARD, SHIFT = hl.TailStrategy.GuardWithIf, hl.TailStrategy.ShiftInwards


def variants(case):
    if case.times_a_call:
        return ["serial", "parallel"]
    return ["fused", "parallel"] if case.workload.kind in ("jacobi", "heat", "bioheat") else ["parallel"]


def prepare(inputs, variant, threads):
    case, arrays = inputs.case, inputs.load()
    if case.workload.kind == "hdiff":
        return Prepared(_hdiff(Space(case), *arrays))
    if case.workload.kind == "fdtd":
        return Prepared(_fdtd(Space(case), *arrays))
    return Prepared(_two_array(case, arrays, variant, threads or usable_cores()))


class Space:
    """The variables and the element type of a case's pipelines."""

    def __init__(self, case):
        self.type, self.number = (hl.Float(32), hl.f32) if case.workload.dtype == "float32" else (hl.Float(64), hl.f64)
        self.target = hl.get_host_target()
        self.lanes = self.target.natural_vector_size(self.type)
        self.axes = [hl.Var(name) for name in "ijk"[: len(case.shape)]]
        self.here = tuple(reversed(self.axes))
        self.strip = hl.Var("strip")

    def parameters(self, count):
        return [hl.ImageParam(self.type, len(self.axes)) for _ in range(count)]

    def reader(self, source, point=None):
        return lambda *offset: source[tuple(x + d for x, d in zip(point or self.axes, offset, strict=True))[::-1]]


def _window(array, slices):
    buffer = hl.Buffer(array[slices])
    buffer.set_min([part.start for part in reversed(slices)])
    return buffer


def _two_array(case, arrays, variant, threads):
    depth = FUSED_STEPS if variant == "fused" else 1
    depths = [depth] * (case.steps // depth) + [1] * (case.steps % depth)
    kernels = {depth: _pass(case, arrays, depth, variant != "serial", threads) for depth in set(depths)}
    constants, updated = [hl.Buffer(array) for array in arrays[2:]], interior(case.shape, case.workload.radius)
    buffers = [[hl.Buffer(a), hl.Buffer(b), *constants, _window(b, updated)] for a, b in (arrays[:2], arrays[1::-1])]
    calls = [(kernels[depth], buffers[index % 2]) for index, depth in enumerate(depths)]

    def run():
        for kernel, arguments in calls:
            kernel(*arguments)
        return arrays[len(calls) % 2]

    return run


def _pass(case, arrays, depth, parallel, threads):
    """Compiles `depth` steps from the first array into the second."""
    space, kind, radius = Space(case), case.workload.kind, case.workload.radius
    parameters = space.parameters(len(arrays))
    for parameter, array in zip(parameters, arrays, strict=True):
        for axis, (extent, stride) in enumerate(zip(array.shape[::-1], array.strides[::-1], strict=True)):
            parameter.dim(axis).set_bounds(0, extent).set_stride(stride // array.itemsize)
    levels = [parameters[0]]
    for _ in range(depth - 1):
        levels.append(_intermediate_level(case, space, levels[-1], parameters))
    previous, *coefficients = (parameter[space.here] for parameter in parameters[1:])
    out = hl.Func()
    out[space.here] = two_array_update(kind, space.reader(levels[-1]), previous, coefficients, space.number)

    for axis, extent in zip(space.axes, case.shape, strict=True):
        out.bound(axis, radius, extent - 2 * radius)
    i, j, innermost, flat = *space.axes[:2], space.axes[-1], len(case.shape) == 2
    out.vectorize(innermost, space.lanes, GUARD if kind == "wave" else SHIFT)  # A wave point must be updated only once.
    if flat:
        out.split(i, space.strip, i, math.ceil((case.shape[0] - 2) / threads))
    else:
        rows = min(32, math.ceil((case.shape[1] - 2 * radius) / threads))
        out.split(j, space.strip, j, rows, GUARD).reorder(innermost, j, i, space.strip)
    if parallel:
        out.parallel(space.strip)
    for level in levels[1:]:
        level.store_at(out, space.strip).compute_at(out, i).fold_storage(i, 2 * depth if flat else 4)
        level.vectorize(innermost, space.lanes, SHIFT)
    return out.compile_to_callable(parameters, space.target)


def _intermediate_level(case, space, source, parameters):
    """One step that also carries the fixed boundary. Loop partitioning takes the clamps out of the steady state."""
    extents = list(zip(space.axes, case.shape, strict=True))
    inside = [hl.clamp(hl.likely(x), 1, n - 2) for x, n in extents]
    coefficients = [parameter[tuple(reversed(inside))] for parameter in parameters[2:]]
    update = two_array_update(case.workload.kind, space.reader(source, inside), None, coefficients, space.number)
    on_boundary = functools.reduce(operator.or_, ((x < 1) | (x > n - 2) for x, n in extents))
    boundary = parameters[0][tuple(hl.clamp(x, 0, n - 1) for x, n in reversed(extents))]
    level = hl.Func()
    level[space.here] = hl.select(on_boundary, boundary, hl.likely(update))
    return level


def _fdtd(space, ex, ey, hz, source):
    def subtract(change, field, slices, *sources):
        """An in-place pass, safe because it reads its own output only at the centre."""
        parameters, (i, j) = space.parameters(len(sources) + 1), space.axes
        out = hl.Func()
        out[space.here] = parameters[0][space.here] - change(*map(space.reader, parameters[1:]))
        out.vectorize(j, space.lanes, GUARD).split(i, space.strip, i, 64, GUARD).parallel(space.strip)
        kernel = out.compile_to_callable(parameters, space.target)
        return functools.partial(kernel, *map(hl.Buffer, (field, *sources)), _window(field, slices))

    number = space.number
    passes = [
        subtract(lambda h: number(0.5) * (h(0, 0) - h(-1, 0)), ey, np.s_[1:, 0:], hz),
        subtract(lambda h: number(0.5) * (h(0, 0) - h(0, -1)), ex, np.s_[0:, 1:], hz),
        subtract(lambda x, y: number(0.7) * (x(0, 1) - x(0, 0) + y(1, 0) - y(0, 0)), hz, np.s_[0:-1, 0:-1], ex, ey),
    ]

    def run():
        for value in source:
            ey[0] = value
            for update in passes:
                update()
        return hz

    return run


def _hdiff(space, u, out, coefficient):
    field, weight = parameters = space.parameters(2)
    read, (i, _, k) = space.reader(field), space.axes
    result = hl.Func()
    result[space.here] = hdiff_update(
        lambda di, dj: read(di + 2, dj + 2, 0),
        weight[space.here],
        lambda test, value: hl.select(test > 0, space.number(0), value),
    )
    result.vectorize(k, space.lanes).split(i, space.strip, i, 16).parallel(space.strip)
    kernel, buffers = result.compile_to_callable(parameters, space.target), [*map(hl.Buffer, (u, coefficient, out))]

    def run():
        kernel(*buffers)
        return out

    return run
