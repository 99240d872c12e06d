"""JAX: the same programs as on the CPU, on the device."""

import os

import jax
import jax.numpy as jnp

from benchmarks.stencils.contenders.with_jax import starter

# Read when JAX first uses the device. It would take three quarters of the memory, and CuPy makes the inputs.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def prepare(case, arrays, variant, device):
    device.synchronise()
    # JAX can reuse only buffers of its own, so these are copies. They stay on the device of the originals.
    owned = tuple(jnp.copy(jnp.from_dlpack(array)) for array in arrays)
    return starter(case, jax.block_until_ready(owned), variant)
