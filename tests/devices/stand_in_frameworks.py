"""As much of PyTorch and of JAX as shows how they share arrays and order their streams."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from . import stand_in_cupy as cupy

_torch_streams = [cupy.Stream.null]
_jax_stream = cupy.Stream()


class _Foreign:
    """Its library works on a stream that CuPy knows nothing of."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    @classmethod
    def from_dlpack(cls, array):
        return cls(array.__dlpack__(stream=cls.stream()))

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream):
        with self.stream():
            return self.array.__dlpack__(stream)

    def numpy(self, force=True):
        with self.stream():
            return self.array.get()


class Tensor(_Foreign):
    __module__ = "torch"
    requires_grad = False

    @staticmethod
    def stream():
        return _torch_streams[-1]

    def __getitem__(self, key):
        return Tensor(self.array[key])

    def __iadd__(self, number):
        with self.stream():
            self.array += number
        return self

    def __dlpack__(self, stream):
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
        return super().__dlpack__(stream)


@contextmanager
def _on_torch_stream(stream):
    _torch_streams.append(stream)
    try:
        yield
    finally:
        _torch_streams.pop()


torch = SimpleNamespace(
    Tensor=Tensor,
    tensor=lambda array, device: Tensor(cupy.asarray(array)),
    from_dlpack=Tensor.from_dlpack,
    cuda=SimpleNamespace(
        Stream=cupy.Stream,
        stream=_on_torch_stream,
        current_stream=lambda device: SimpleNamespace(cuda_stream=Tensor.stream().ptr),
    ),
)


class JaxArray(_Foreign):
    __module__ = "jaxlib._jax"

    @staticmethod
    def stream():
        return _jax_stream

    @classmethod
    def from_dlpack(cls, array):
        if not array.flags.forc:
            raise RuntimeError("Only DLPack tensors with trivial (compact) striding are supported")
        return super().from_dlpack(array)

    def __array_namespace__(self):
        return JaxArray

    def __array__(self, dtype=None, copy=None):
        return self.numpy()


jax = SimpleNamespace(Array=JaxArray, device_put=lambda array: JaxArray(cupy.asarray(np.array(array))))
