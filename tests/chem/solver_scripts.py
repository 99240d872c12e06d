"""What needs a process of its own. The arguments name a function here, and then give its own."""

import os
import signal
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from solver_models import DECAY, NOON, SMOG, smog_box, with_arrays
from solver_oracle import assert_close_results, assert_same_bits, through_tables

import hotloop
from hotloop.chem import Solver
from hotloop.chem.on_gpu import functions
from hotloop.targets.gpu import numbered_device

ENDLESS = {"max_step": 1e-4, "max_steps": 10**15}


def interrupt(solver, **arguments):
    """The call must be one that would never end, and its kernels must have been compiled."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        solver.integrate(**arguments)


def interruption(target):
    solver, brief = Solver(SMOG.mechanism, target=target, **ENDLESS), smog_box(20) | {"end": NOON + 1e-3}
    before = solver.integrate(**brief)
    interrupt(solver, **brief | {"end": 2 * NOON})
    assert_same_bits(solver.integrate(**brief), before)


def lone_cell():
    solver, conc = Solver(DECAY.mechanism, **ENDLESS), np.array([1.0, 0])
    before = solver.integrate(conc, 0, 1, {"K": 1})
    interrupt(solver, conc=conc, start=0, end=1e9, inputs={"K": 0})
    assert_same_bits(solver.integrate(conc, 0, 1, {"K": 1}), before)


def straggler():
    """One endless cell, whichever thread takes it. The others fail at once."""
    solver = Solver(DECAY.mechanism, threads=4, **ENDLESS)
    solver.integrate([[1, 0]] * 2, 0, 0, {"K": 0})
    for endless in range(3000, 8000, 1000):
        conc = np.where(np.arange(8000)[:, None] == endless, [1.0, 0], np.nan)
        interrupt(solver, conc=conc, start=0, end=1e9, inputs={"K": 0})


def interruptions_on_the_processor():
    interruption("cpu")
    lone_cell()
    straggler()


def every_kind_of_launch():
    """For Oclgrind to watch: two blocks that pause, several chunks, conversions on the device, and tables."""
    assert "Oclgrind" in numbered_device("opencl", None).name
    functions._OPERATIONS_A_LAUNCH //= 200
    loose = {"method": "ros2", "rtol": 0.5, "atol": 1e12}
    brief = {"start": NOON + 20 - 1e-3, "end": NOON + 20 + 1e-3}

    def check(mechanism, arguments, change, **options):
        expected = Solver(SMOG.mechanism, **loose).integrate(**arguments)
        found = Solver(mechanism, target="opencl", **loose, **options).integrate(**with_arrays(change, arguments))
        assert_close_results(found, expected)

    check(SMOG.mechanism, smog_box(70) | brief, np.asarray)
    with through_tables():
        in_fortran_order = lambda array: hotloop.to_device(np.asfortranarray(array), "opencl")  # noqa: E731
        check(replace(SMOG.mechanism), smog_box(2, 3) | brief, in_fortran_order)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
