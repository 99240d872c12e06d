"""pystencils with OpenMP and explicit vectors.

Variants: `vector`, `streaming` (aligned rows and non-temporal stores), `blocked`, `serial`, and `scalar` (vectors are
left to the C compiler, because pystencils cannot vectorise a Piecewise).
"""

import math

import numpy as np
import pystencils as ps
import sympy

from benchmarks.stencils.contenders import Prepared
from benchmarks.stencils.contenders.formulas import hdiff_update, two_array_update

CACHE_LINE, PAGE = 64, 4096


def variants(case):
    if case.workload.kind == "hdiff":
        return ["scalar"]
    if case.times_a_call:
        return ["serial", "vector"]
    return {"fdtd": ["vector"], "wave": ["blocked", "vector"]}.get(case.workload.kind, ["streaming", "vector"])


def prepare(inputs, variant, threads):
    build = {"hdiff": _hdiff, "fdtd": _fdtd}.get(inputs.case.workload.kind, _two_array)
    return Prepared(build(inputs.case, inputs.load(), variant))


def _compile(field, update, ghost_layers, variant):
    config = ps.CreateKernelConfig(target=ps.Target.CurrentCPU, default_dtype=field.dtype, ghost_layers=ghost_layers)
    config.cpu.openmp.enable = variant != "serial"
    config.cpu.vectorize.enable = variant != "scalar"
    config.cpu.vectorize.assume_inner_stride_one = True
    if variant == "streaming":
        config.cpu.vectorize.assume_aligned = config.cpu.vectorize.use_nontemporal_stores = True
    if variant == "blocked":
        config.cpu.loop_blocking = (64, 16, None)
    return ps.create_kernel([ps.Assignment(field.center, update)], config).compile()


def _fields(**arrays):
    return [ps.Field.create_from_numpy_array(name, array) for name, array in arrays.items()]


def _aligned(array, radius, index):
    """A copy whose rows' first updated element starts a cache line, at a page offset that no other array has."""
    line = CACHE_LINE // array.itemsize
    shape = (*array.shape[:-1], (array.shape[-1] + 2 * line - 1) // line * line)
    memory = np.zeros(math.prod(shape) + PAGE, array.dtype)
    start = -memory.ctypes.data % PAGE // array.itemsize + (5 * index + 1) * line - radius
    copy = memory[start : start + math.prod(shape)].reshape(shape)[..., : array.shape[-1]]
    copy[...] = array
    return copy


def _two_array(case, arrays, variant):
    radius, steps = case.workload.radius, case.steps
    if variant == "streaming":
        arrays = [_aligned(array, radius, index) for index, array in enumerate(arrays)]
    first, second = arrays[:2]
    constants = {f"c{index}": array for index, array in enumerate(arrays[2:])}
    source, target, *coefficients = _fields(a=first, b=second, **constants)
    centres = [coefficient.center for coefficient in coefficients]
    update = two_array_update(case.workload.kind, lambda *offset: source[offset], target.center, centres)
    step = _compile(target, update, radius, variant)

    def run():
        a, b = first, second
        for _ in range(steps):
            step(a=a, b=b, **constants)
            a, b = b, a
        return a

    return run


def _fdtd(case, arrays, variant):
    ex, ey, hz, source = arrays
    x, y, h = _fields(ex=ex, ey=ey, hz=hz)
    update_ey = _compile(y, y.center - 0.5 * (h.center - h[-1, 0]), [(1, 0), (0, 0)], variant)
    update_ex = _compile(x, x.center - 0.5 * (h.center - h[0, -1]), [(0, 0), (1, 0)], variant)
    update_hz = _compile(h, h.center - 0.7 * (x[0, 1] - x.center + y[1, 0] - y.center), [(0, 1), (0, 1)], variant)

    def run():
        for value in source:
            ey[0] = value
            update_ey(ey=ey, hz=hz)
            update_ex(ex=ex, hz=hz)
            update_hz(ex=ex, ey=ey, hz=hz)
        return hz

    return run


def _hdiff(case, arrays, variant):
    # All of a kernel's fields must have one shape.
    out, c = (np.pad(array, ((2, 2), (2, 2), (0, 0))) for array in arrays[1:])
    source, target, coefficient = _fields(u=arrays[0], out=out, c=c)

    def zero_if_positive(test, value):
        return sympy.Piecewise((0.0, test > 0), (value, True))

    update = hdiff_update(lambda i, j: source[i, j, 0], coefficient.center, zero_if_positive)
    sweep = _compile(target, update, [2, 2, 0], variant)

    def run():
        sweep(u=arrays[0], out=out, c=c)
        return out[2:-2, 2:-2]

    return run
