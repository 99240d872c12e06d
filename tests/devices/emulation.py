"""Puts stand-ins for CuPy, PyTorch and JAX in their place, so that the cuda target runs on the processor."""

import sys
from contextlib import contextmanager

import pytest

from hotloop.targets.gpu import cuda, nvrtc

from . import stand_in_cupy, stand_in_frameworks
from .emulated_kernels import EmulatedKernels


@contextmanager
def emulated_cuda(folder):
    """NVRTC still compiles every kernel. Its machine code serves only to find the source again."""
    assemble, sources = nvrtc.assemble, {}

    def assemble_and_remember(functions, arch):
        assembly = assemble(functions, arch)
        sources[assembly.code] = functions
        return assembly

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nvrtc, "assemble", assemble_and_remember)
        patch.setattr(stand_in_cupy, "load_kernels", lambda code: EmulatedKernels(sources[code], folder))
        patch.setitem(sys.modules, "cupy", stand_in_cupy)
        patch.setitem(sys.modules, "torch", stand_in_frameworks.torch)
        patch.setitem(sys.modules, "jax", stand_in_frameworks.jax)
        cuda.devices.cache_clear()
        try:
            yield
        finally:
            cuda.devices.cache_clear()
            stand_in_cupy.reset()
