"""Choosing a device, and what happens when it is missing, full or interrupted."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from devices import on
from numpy_oracle import assert_same, field

import hotloop
from hotloop.targets.gpu import devices, numbered_device


def increment(a, b):
    a += b


def python(script):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_importing_loads_nothing_for_a_gpu():
    loaded = python("import sys, hotloop; print(*sys.modules)").split()
    assert not [name for name in loaded if {"gpu", "cupy", "cuda", "pyopencl"}.intersection(name.split("."))]


def refusal(target, prelude=""):
    script = f"""{prelude}
import hotloop
from hotloop.targets.gpu import devices
try:
    devices({target!r})
except hotloop.ToolchainError as error:
    print(error)
"""
    (line,) = python(script).splitlines()
    return line


@pytest.mark.parametrize(("target", "module"), [("cuda", "cupy"), ("opencl", "pyopencl")])
def test_a_missing_extra(target, module):
    line = refusal(target, f"import sys; sys.modules[{module!r}] = None")
    assert module in line.partition(f"hotloop[{target}] holds: pip install ")[2]


def test_a_missing_opencl_driver():
    pytest.importorskip("pyopencl")
    assert "pocl-opencl-icd" in refusal("opencl", "import pyopencl; pyopencl.get_platforms = list")


@on("emulated")
def test_a_missing_cuda_driver(gpu, monkeypatch):
    runtime = sys.modules["cupy"].cuda.runtime

    def fail():
        raise runtime.CUDARuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(runtime, "getDeviceCount", fail)
    with pytest.raises(hotloop.ToolchainError, match=r"^No CUDA device was found. Install NVIDIA's driver.*$"):
        gpu.stencil(increment)(field(3), field(3))


def test_arrays_of_another_target(gpu):
    u = gpu.library().put(field(3))
    for target in {"cpu", "cuda", "opencl"} - {gpu.target}:
        with pytest.raises(hotloop.InputError, match=f"a lies on a {gpu.target} device.*target='{gpu.target}'"):
            hotloop.stencil(increment, target=target)(u, u)


def test_a_device_that_is_not_there(gpu):
    with pytest.raises(hotloop.InputError, match=f"There is no {gpu.target} device 99. The choices are 0"):
        gpu.stencil(increment, device=99)(field(3), field(3))


@on("emulated")
def test_a_call_runs_where_its_arrays_lie(gpu):
    library = gpu.library()
    first = library.put(field(3))
    with library.cupy.cuda.Device(1):
        second = library.put(field(3))
    compiled = gpu.stencil(increment)
    for u, function in ((first, compiled), (second, compiled), (second, gpu.stencil(increment, device=1))):
        before = library.get(u)
        function(u, field(3))
        assert_same(library.get(u), before + field(3))
    with pytest.raises(hotloop.InputError, match=r"\(a, b\) must lie on one device"):
        compiled(first, second)
    with pytest.raises(hotloop.InputError, match="must be device 0"):
        gpu.stencil(increment, device=0)(second, second)


@on("opencl")
def test_arrays_in_two_contexts(gpu):
    library = gpu.library()
    other = library.arrays.to_device(library.cl.CommandQueue(library.cl.Context([library.queue.device])), field(3))
    with pytest.raises(hotloop.InputError, match="in one context"):
        gpu.stencil(increment)(library.put(field(3)), other)


@on("emulated")
@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"])
def test_ranks_take_the_devices_in_turn(gpu, monkeypatch, variable):
    for rank in range(4):
        monkeypatch.setenv(variable, str(rank))
        assert numbered_device("cuda", None) is devices("cuda")[rank % 2]
        assert numbered_device("cuda", 0) is devices("cuda")[0]


def with_workspace(u, rows):
    u += 1
    work = np.zeros((rows, len(u)))
    work[0] = u
    return work


def test_a_grid_too_large_changes_nothing(gpu):
    u, compiled = field(1024), gpu.stencil(with_workspace)
    # The second would fit the device if it were empty and had no limit on one allocation.
    for size in (1 << 50, numbered_device(gpu.target, None).memory - (1 << 20)):
        with pytest.raises(hotloop.DeviceMemoryError, match=r"too large for .* The call needs"):
            compiled(u, size // u.nbytes)
        assert_same(u, field(1024))


class StopError(Exception):
    pass


def stop(*_):
    raise StopError


def test_an_interruption_leaves_a_whole_step(gpu):
    @gpu.stencil
    def count(u, v, steps):
        for _ in range(steps):
            u[1:-1] = np.maximum(u[2:], u[:-2]) + 1
            v[1:] = u[1:]
            u[0] += 1
            u[-1] += 1

    u, v = np.zeros((2, 20, 30))
    count(u, v, 4)
    timer, handler = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]), signal.signal(signal.SIGINT, stop)
    try:
        with pytest.raises(StopError):
            timer.start()
            count(u, v, 10**15)
        assert signal.getsignal(signal.SIGINT) is stop
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    steps = u[0, 0]
    assert steps >= 4 and (u == steps).all() and (v[1:-1] == steps).all()
    count(u, v, 3)
    assert (u == steps + 3).all()
