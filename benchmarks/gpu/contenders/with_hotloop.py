"""Hotloop: the NumPy functions as they stand, on the device's arrays."""

from functools import partial

import hotloop
from benchmarks.gpu.cases import BOXES
from benchmarks.stencils.inputs import program_call


def prepare(case, arrays, variant, device):
    program, arguments = program_call(case, arrays, in_place=variant == "in-place")
    compiled = hotloop.stencil(program, target=device.target, math="fast" if case.name in BOXES else "exact")
    if variant == "tuned":
        print(compiled.tune(*arguments), flush=True)
    return partial(compiled, *arguments)
