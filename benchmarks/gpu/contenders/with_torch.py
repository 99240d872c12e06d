"""`torch.compile` of one step, writing in place. A step outlasts the call, so the loop can stay in Python."""

from functools import partial

import torch

from benchmarks.gpu.contenders.stepping import stepper
from benchmarks.stencils.contenders.formulas import hdiff_update, interior, two_array_update

MODES = {"default": "default", "autotuned": "max-autotune-no-cudagraphs"}


def prepare(case, arrays, variant, device):
    torch.compiler.reset()  # It stops compiling a function after a few shapes.
    compiled = partial(torch.compile, mode=MODES[variant], fullgraph=True, dynamic=False)
    if case.workload.kind == "fdtd":
        step = _fdtd(compiled)
    else:
        step = compiled(_hdiff if case.workload.kind == "hdiff" else _two_array(case))
    return stepper(case, [torch.from_dlpack(array) for array in arrays], step)


def _two_array(case):
    kind, shape, radius = case.workload.kind, case.shape, case.workload.radius

    def step(a, b, *constants):
        def read(*offset):
            return a[interior(shape, radius, offset)]

        updated = interior(shape, radius)
        b[updated] = two_array_update(kind, read, b[updated], [constant[updated] for constant in constants])

    return step


def _fdtd(compiled):
    """Compiled as one function, the step goes through two whole temporaries."""

    @compiled
    def electric(ex, ey, hz):
        ey[1:] = ey[1:] - 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] = ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1])

    @compiled
    def magnetic(ex, ey, hz):
        hz[:-1, :-1] = hz[:-1, :-1] - 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])

    def step(ex, ey, hz, source):
        ey[0] = source
        electric(ex, ey, hz)
        magnetic(ex, ey, hz)

    return step


def _hdiff(u, out, coefficient):
    def read(*offset):
        return u[interior(u.shape[:2], 2, offset)]

    out.copy_(hdiff_update(read, coefficient, lambda test, value: torch.where(test > 0, 0.0, value)))
