"""JAX: `jit` and `fori_loop`, with donated buffers.

Variants: `set` writes a slice with `.at[].set`; `pad` selects between the padded update and the old array, which XLA
fuses into one pass.
"""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.stencils.contenders import Prepared
from benchmarks.stencils.contenders.formulas import hdiff_update, interior, two_array_update

jax.config.update("jax_enable_x64", True)


def variants(case):
    return ["set"] if case.steps == 1 else ["pad"]


def prepare(inputs, variant, threads):
    jax.config.update("jax_platforms", "cpu")
    start = starter(inputs.case, tuple(map(jnp.array, inputs.load())), variant)
    return Prepared(lambda: start().block_until_ready())


def starter(case, arrays, variant):
    """A function that starts all the steps, on the device that holds `arrays`, and returns the newest field."""
    if case.workload.kind == "hdiff":
        function, state, constants, newest = _hdiff, arrays[1:2], arrays[::2], 0
    elif case.workload.kind == "fdtd":
        function, state, constants, newest = _fdtd, arrays[:3], arrays[3:], 2
    else:
        function, state, constants, newest = _two_array, arrays[:2], arrays[2:], case.steps % 2
    assign = _assign_by_set if variant == "set" else _assign_by_pad
    advance = jax.jit(lambda *arrays: function(case, assign, *arrays), donate_argnums=0, keep_unused=True)

    def start():
        nonlocal state
        state = advance(state, constants)
        return state[newest]

    return start


def _assign_by_set(array, slices, values):
    return array.at[slices].set(values)


def _assign_by_pad(array, slices, values):
    margins = [(part.indices(n)[0], n - part.indices(n)[1]) for part, n in zip(slices, array.shape, strict=True)]
    return jnp.where(jnp.pad(jnp.ones(values.shape, bool), margins), jnp.pad(values, margins), array)


def _two_array(case, assign, state, constants):
    radius = case.workload.radius
    updated = interior(case.shape, radius)

    def step(a, b):
        def read(*offset):
            return a[interior(case.shape, radius, offset)]

        coefficients = [constant[updated] for constant in constants]
        return assign(b, updated, two_array_update(case.workload.kind, read, b[updated], coefficients))

    def two_steps(_, state):  # A swap in the loop's state would make XLA copy.
        b = step(*state)
        return step(b, state[0]), b

    a, b = jax.lax.fori_loop(0, case.steps // 2, two_steps, state) if case.steps > 1 else state
    return a, step(a, b) if case.steps % 2 else b


def _fdtd(case, assign, state, constants):
    def step(t, state):
        ex, ey, hz = state
        ey = assign(ey, np.s_[1:, :], ey[1:] - 0.5 * (hz[1:] - hz[:-1])).at[0].set(constants[0][t])
        ex = assign(ex, np.s_[:, 1:], ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1]))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return ex, ey, assign(hz, np.s_[:-1, :-1], hz[:-1, :-1] - 0.7 * curl)

    return jax.lax.fori_loop(0, case.steps, step, state)


def _hdiff(case, assign, state, constants):
    u, coefficient = constants

    def read(*offset):
        return u[interior(u.shape[:2], 2, offset)]

    return (hdiff_update(read, coefficient, lambda test, value: jnp.where(test > 0, 0.0, value)),)
