"""Moves arrays between NumPy and the libraries that keep them on a device."""

from contextlib import contextmanager
from functools import cache
from importlib import import_module

import numpy as np

from hotloop.targets.gpu import numbered_device


class PyOpenCl:
    def __init__(self, module):
        self.cl, self.arrays, self.queue = module, import_module("pyopencl.array"), _users_queue(module)
        self.kind = self.arrays.Array

    def put(self, array):
        return self.arrays.to_device(self.queue, np.array(array, order="C"))

    def get(self, array):
        """PyOpenCL's own refuses a view with gaps."""
        if not array.size:
            return np.empty(array.shape, array.dtype)
        memory = np.empty(array.base_data.size, np.uint8)
        self.cl.enqueue_copy(array.queue, memory, array.base_data)
        return np.ndarray(array.shape, array.dtype, memory, array.offset, array.strides)

    def view(self, base, offset, like):
        return self.kind(self.queue, like.shape, like.dtype, data=base.base_data, offset=offset, strides=like.strides)


@cache
def _users_queue(cl):
    return cl.CommandQueue(cl.Context([numbered_device("opencl", None).device]))


class CuPy:
    def __init__(self, module):
        self.cupy, self.kind = module, module.ndarray

    def put(self, array):
        return self.cupy.asarray(np.array(array, order="C"))

    def get(self, array):
        return array.get()

    def view(self, base, offset, like):
        return self.kind(like.shape, like.dtype, base.data + offset, like.strides)

    def side_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)


class Torch:
    def __init__(self, module):
        self.torch, self.kind = module, module.Tensor

    def put(self, array):
        return self.torch.tensor(array, device="cuda")

    def get(self, array):
        return array.numpy(force=True)

    @contextmanager
    def side_stream(self):
        with self.torch.cuda.stream(self.torch.cuda.Stream()):
            yield


class Jax:
    def __init__(self, module):
        self.jax, self.kind = module, module.Array

    def put(self, array):
        return self.jax.device_put(array)

    def get(self, array):
        return np.asarray(array)


LIBRARIES = {"pyopencl": PyOpenCl, "cupy": CuPy, "torch": Torch, "jax": Jax}


def resident(function, library):
    """Takes and gives NumPy arrays, but calls `function` on device arrays that lie in memory in the same way."""

    def call(*arguments):
        arrays = {id(a): a for a in arguments if isinstance(a, np.ndarray)}
        owners = {key: a if a.base is None else a.base for key, a in arrays.items()}
        blocks = {id(owner): (owner, library.put(owner)) for owner in owners.values()}
        moved = {
            key: library.view(blocks[id(owners[key])][1], (a.ctypes.data - owners[key].ctypes.data) * bool(a.size), a)
            for key, a in arrays.items()
        }
        results = function(*(moved.get(id(a), a) for a in arguments))
        for owner, block in blocks.values():
            owner[...] = library.get(block)
        assert not any(isinstance(result, np.ndarray) and result.ndim for result in results)
        return [library.get(result) if isinstance(result, library.kind) else result for result in results]

    return call
