"""Arrays on a device are used where they lie, and NumPy's are copied once a call."""

import gc
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest
from devices import on
from devices.libraries import resident
from numpy_oracle import assert_same, check, check_views, field

import hotloop


def smooth(a, b, steps):
    for _ in range(steps):
        b[1:-1] = a[2:] + a[:-2]
        a[1:-1] = 0.5 * b[1:-1]
    return ()


def with_results(u):
    u[1:] += u[:-1]
    doubled = 2 * u
    return u, u[1:, ::2].T, doubled, doubled[None, 2], u[3, 4] + 1


def test_views_of_device_arrays(gpu):
    call = resident(gpu.stencil(smooth), gpu.library())
    for views in (
        lambda x: (x[:20], x[20:], 3),
        lambda x: (x[:20], x[1:21], 3),
        lambda x: (x[:20, ::2].T, x[19::-1, 1::2].T, 3),
        lambda x: (x[:0], x[:0], 3),
    ):
        ours, theirs = field(40, 6), field(40, 6)
        call(*views(ours))
        smooth(*views(theirs))
        assert_same(ours, theirs)


def test_numpy_arrays_that_overlap(gpu):
    compiled = gpu.stencil(smooth)
    for views in (lambda x: (x[:50], x[1:51], 3), lambda x: (x[:50], x[49::-1], 3), lambda x: (x[::2], x[1::2], 3)):
        check_views(compiled, field(100), views)


def test_overlapping_numpy_arrays_that_are_misaligned(gpu):
    u = np.zeros(8 * 30 + 1, np.uint8)[1:].view(np.float64)
    u[...] = field(30)
    assert_same(gpu.stencil(lambda a, b: a * b)(u[1:], u[:-1]), u[1:] * u[:-1])


@on("opencl")
def test_pyopencl_arrays_from_a_pool_or_in_sub_buffers(gpu):
    library, expected = gpu.library(), field(256)
    tools = import_module("pyopencl.tools")
    u = library.arrays.to_device(library.queue, expected, tools.MemoryPool(tools.ImmediateAllocator(library.queue)))
    compiled = gpu.stencil(smooth)
    compiled(u[:128], u[128:], 1)
    smooth(expected[:128], expected[128:], 1)
    assert_same(u.get(), expected)

    u, start = library.put(expected := field(2048)), library.queue.device.mem_base_addr_align // 64
    tail = library.kind(library.queue, 1024, u.dtype, data=u.base_data[8 * start :])
    compiled(u[:1024], tail, 2)
    smooth(expected[:1024], expected[start : start + 1024], 2)
    assert_same(u.get(), expected)


def assert_results_come_back(gpu, library):
    u, plain = library.put(field(7, 8)), field(7, 8)
    *arrays, number = gpu.stencil(with_results)(u)
    assert arrays[0] is u
    assert all(isinstance(array, library.kind) for array in arrays)
    expected = with_results(plain)
    assert_same((*map(library.get, arrays), number), expected)

    increment = gpu.stencil(lambda a: np.add(a, 1, out=a))
    for ours, theirs in zip(arrays[::2], expected[::2], strict=False):  # their views must follow
        increment(ours)
        theirs += 1
    assert_same((*map(library.get, arrays), number), expected)


def test_results_come_back_in_the_targets_library(gpu):
    assert_results_come_back(gpu, gpu.library())


@on("emulated", "cuda")
def test_results_come_back_as_tensors(gpu):
    assert_results_come_back(gpu, gpu.library("torch"))


def test_device_arrays_among_numpy_arrays_and_in_closures(gpu):
    def weigh(u, out):
        out[...] = u * weights[0]
        u += 1
        return out[1:]

    library, compiled = gpu.library(), gpu.stencil(weigh)
    for seed in range(2):
        weights, u, out = [library.put(field(9, seed=seed))], library.put(field(9)), np.zeros(9)
        assert compiled(u, out).base is out
        assert_same((out, library.get(u)), (field(9) * field(9, seed=seed), field(9) + 1))


def test_moving_arrays_to_a_device_and_back(gpu):
    for array in (field(5, 6), field(5, 6, dtype=bool).T, field(5, 6, dtype=np.int16)[::-1, ::2], field(0, 3)):
        moved = hotloop.to_device(array, gpu.target)
        assert isinstance(moved, gpu.library().kind)
        assert_same(hotloop.to_numpy(moved), array)
    assert_same(hotloop.to_numpy(hotloop.to_device(field(9), gpu.target)[::-2]), field(9)[::-2])


@on("emulated", "cuda")
def test_each_view_stays_in_its_own_library(gpu):
    torch, cupy = gpu.library("torch"), gpu.library()
    tail, backwards = gpu.stencil(lambda a, b: (a[1:], b[::-1]))(torch.put(field(9)), cupy.put(field(9)))
    assert_same((torch.get(tail), cupy.get(backwards)), (field(9)[1:], field(9)[::-1]))


@on("emulated", "cuda")
def test_what_torch_cannot_share(gpu):
    tensor, compiled = gpu.library("torch").put(field(9)), gpu.stencil(lambda a: a[::-1])
    with pytest.raises(hotloop.UnsupportedError, match="no reversed views"):
        compiled(tensor)
    tensor.requires_grad = True
    with pytest.raises(hotloop.InputError, match="detach"):
        compiled(tensor)


@on("emulated", "cuda")
def test_jax_arrays_are_read_only(gpu):
    jax, plain = gpu.library("jax"), field(7, 8, dtype=np.float32)
    compiled, u = gpu.stencil(lambda a: (a[1:] - a[:-1], a[1:, ::2], a[1:])), jax.put(plain)
    results = compiled(u)
    assert all(isinstance(result, jax.kind) for result in results)
    assert_same(tuple(map(jax.get, results)), compiled.__wrapped__(plain))
    with pytest.raises(hotloop.InputError, match="read-only"):
        gpu.stencil(with_results)(u)


@on("emulated", "cuda")
@pytest.mark.parametrize("names", [("cupy", "cupy"), ("torch", "torch"), ("torch", "cupy")], ids="-".join)
def test_calls_keep_their_place_in_side_streams(gpu, names):
    """The additions are still queued when the call is made, and the call when the last addition is."""
    libraries, compiled = [gpu.library(name) for name in names], gpu.stencil(smooth)
    plain = [field(1 << 22 if gpu.name == "cuda" else 64, seed=seed) for seed in range(2)]
    compiled(*(library.put(array) for library, array in zip(libraries, plain, strict=True)), 3)
    arrays = [library.put(array) for library, array in zip(libraries, plain, strict=True)]
    for library, array in zip(libraries, arrays, strict=True):
        library.get(array)  # which waits for the upload
    with libraries[0].side_stream(), libraries[1].side_stream():
        for function, (a, b) in ((smooth, plain), (compiled, arrays)):
            for _ in range(100):
                a += 1
                b += 2
            function(a, b, 3)
            a += 3
            b += 4
        assert_same([library.get(array) for library, array in zip(libraries, arrays, strict=True)], plain)


@on("opencl")
def test_pyopencl_arrays_on_several_queues(gpu):
    library, plain = gpu.library(), [field(40), field(40, seed=1)]
    a, b = map(library.put, plain)
    b = b.with_queue(library.cl.CommandQueue(b.context))
    gpu.stencil(smooth)(a, b, 3)
    smooth(*plain, 3)
    assert_same([a.get(), b.get()], plain)


def test_numpy_arrays_are_copied_once_and_device_arrays_never(gpu, monkeypatch):
    queue, copies = import_module(f"hotloop.targets.gpu.{gpu.target}")._Queue, Counter()

    def count(name, method):
        monkeypatch.setattr(queue, name, lambda *arguments: copies.update([name]) or method(*arguments))

    for name in ("upload", "download", "copy"):
        count(name, getattr(queue, name))

    @gpu.stencil
    def force(u, source, steps):
        for _ in range(steps):
            u[1:] = u[:-1] + source[1:]

    for steps in (2, 50):
        check(force, field(40), field(40, seed=1), steps)
        assert copies == {"upload": 2, "download": 1}
        copies.clear()
    force(gpu.library().put(field(40)), gpu.library().put(field(40)), 50)
    assert not copies


def test_calls_from_several_threads(gpu):
    compiled = gpu.stencil(smooth)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: check(compiled, field(90, seed=seed), field(90), 5 + seed), range(16)))


def test_the_callers_arrays_are_let_go(gpu):
    compiled, library = gpu.stencil(smooth), gpu.library()
    for _ in range(2):
        a, b = library.put(field(40)), field(40)
        watched = [weakref.ref(a), weakref.ref(b)]
        compiled(a, b, 3)
        del a, b
        gc.collect()
        assert [reference() for reference in watched] == [None, None]
