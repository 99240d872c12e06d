"""Hotloop: the NumPy functions as they stand, with default settings and no tuning."""

from functools import partial

import hotloop
from benchmarks.stencils.contenders import Prepared


def prepare(inputs, variant, threads):
    program, arguments = inputs.program_call(in_place=variant == "in-place")
    math = "fast" if variant == "fast" else "exact"
    compiled = hotloop.stencil(program, math=math, threads=threads)
    return Prepared(partial(compiled, *arguments), exact_arguments=arguments if math == "exact" else None)
