"""Checks and times one variant of one contender on one case. It runs in the contender's own process."""

import gc
import importlib
from collections.abc import Callable

import numpy as np

from benchmarks.gpu.cases import BOXES, small_case
from benchmarks.gpu.contenders import GpuContender, with_kernel
from benchmarks.gpu.device import Device
from benchmarks.isolation import Failure
from benchmarks.stencils.inputs import generate, program_call
from benchmarks.stencils.reference import WrongResultError, check_close
from benchmarks.stencils.workloads import Case


def measure(contender: GpuContender, variant: str, case: Case, device: Device) -> float | Failure:
    """Seconds a run."""
    # Before CuPy, so that JAX and PyTorch load the CUDA libraries that they were built for.
    prepare = importlib.import_module(contender.module).prepare
    gc.collect()
    device.release_memory()
    try:
        if contender.compiles_quickly:
            _check_against_numpy(prepare, contender, variant, small_case(case), device)
        start = prepare(case, generate(case, device.xp), variant, device)
        _check_at_full_size(start, case, device)
    except WrongResultError as error:
        return Failure("wrong", str(error))
    return device.median_seconds(start)


def _check_against_numpy(prepare: Callable, contender: GpuContender, variant: str, case: Case, device: Device) -> None:
    start = prepare(case, [device.xp.asarray(array) for array in generate(case)], variant, device)
    field = device.to_host(start())
    program, arguments = program_call(case, generate(case), contender.in_place)
    expected = program(*arguments)
    check_close(field, expected, case.steps, f"NumPy at {case.size}")
    if not contender.is_peer and case.name not in BOXES and not np.array_equal(field, expected):
        raise WrongResultError(f"the field differs from NumPy's bits at {case.size}")


def _check_at_full_size(start: Callable, case: Case, device: Device) -> None:
    """Compares every point. On a GPU the hand-written kernel stands in for NumPy, which would take minutes."""
    field = start()
    device.wait_for(field)
    arrays = generate(case, device.xp)
    if device.is_cuda:
        expected, source = with_kernel.prepare(case, arrays, "wide", device)(), "the hand-written kernel"
    else:
        program, arguments = program_call(case, arrays)
        expected, source = program(*arguments), "NumPy"
    check_close(device.xp.from_dlpack(field), expected, case.steps, source)
