"""Where GPU tests run: "opencl" (PoCL will do), "emulated" (CUDA on the processor) and "cuda" (a real GPU)."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

import pytest

import hotloop
from hotloop.targets.gpu import devices, nvrtc

from .libraries import LIBRARIES


def _parameters(names):
    return [pytest.param(name, marks=[pytest.mark.gpu] * (name == "cuda")) for name in names]


EVERY_GPU = _parameters(["opencl", "emulated", "cuda"])


def on(*names):
    """Runs a test with only these as its `gpu`."""
    return pytest.mark.parametrize("gpu", _parameters(names), indirect=True)


def require(is_present, tool):
    """For what CI installs, and so must have."""
    if not is_present:
        (pytest.fail if os.environ.get("HOTLOOP_REQUIRE_TOOLS") else pytest.skip)(f"{tool} is not installed")


def has_device(target):
    try:
        return bool(devices(target))
    except hotloop.ToolchainError:
        return False


@dataclass(frozen=True)
class Gpu:
    name: str
    target: str

    def stencil(self, function, **options):
        return hotloop.stencil(function, target=self.target, **options)

    def library(self, name=None):
        """By default, the target's own."""
        name = name or {"opencl": "pyopencl", "cuda": "cupy"}[self.target]
        return LIBRARIES[name](pytest.importorskip(name))


@contextmanager
def set_up(name, folder):
    if name == "emulated":
        require(shutil.which("g++"), "g++")
        require(nvrtc.is_installed(), "NVRTC")
        with import_module(f"{__name__}.emulation").emulated_cuda(folder):
            yield Gpu(name, "cuda")
        return
    if name == "opencl":
        require(has_device(name), "An OpenCL driver, such as PoCL,")
    elif not has_device(name):
        pytest.skip("there is no CUDA device")
    yield Gpu(name, name)
