"""The solver in a real process: signals, threads and memory."""

import gc
import pickle
import tracemalloc
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from multiprocessing import get_context
from operator import add

import numpy as np
import pytest
from solver_models import DECAY, NOON, SMOG, smog_box, smog_cells, with_arrays
from solver_oracle import assert_same_bits, run_script

from hotloop.chem import Solver, Sun
from hotloop.chem.mechanism import concentration


def test_ctrl_c_stops_many_cells_or_one_on_any_thread_and_leaves_the_solver_usable():
    run_script("interruptions_on_the_processor")


def test_calls_from_several_threads():
    """Their first calls race to compile."""
    whole, solver = smog_box(300), Solver(replace(SMOG.mechanism), threads=2)
    parts = [slice(first, first + 200) for first in range(0, 96, 8)]
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda part: solver.integrate(**with_arrays(lambda a: a[part], whole)), parts)]
    expected = Solver(SMOG.mechanism).integrate(**whole)
    for result, part in zip(results, parts, strict=True):
        assert_same_bits(result, expected, part)


@pytest.mark.parametrize("layout", ["plain", "Fortran order", "float32", "broadcast"])
def test_memory_does_not_grow_with_the_cells(layout):
    solver = Solver(SMOG.mechanism, threads=1)

    def bytes_besides_the_result(rows):
        conc, inputs = smog_cells(rows, 1024)
        if layout == "broadcast":
            conc, inputs["J"] = conc[0], inputs["J"][:, :1]
        change = {"Fortran order": np.asfortranarray, "float32": np.float32}.get(layout, np.asarray)
        arguments = with_arrays(change, {"conc": conc, "inputs": inputs})
        tracemalloc.start()
        try:
            result = solver.integrate(start=NOON, end=NOON, **arguments)
            return tracemalloc.get_traced_memory()[1] - sum(values.nbytes for values in vars(result).values())
        finally:
            tracemalloc.stop()

    solver.integrate(*smog_cells(2)[:1], NOON, NOON, smog_cells(2)[1])
    assert bytes_besides_the_result(128) < bytes_besides_the_result(32) + 100_000  # a byte for each further cell


def test_kernels_do_not_keep_their_mechanism_alive():
    solver = Solver(replace(DECAY.mechanism))
    solver.integrate([1, 0], 0, 1, {"K": 1})
    mechanism = weakref.ref(solver.mechanism)
    del solver
    gc.collect()
    assert mechanism() is None


def test_a_solver_goes_to_another_process():
    solver, arguments = Solver(SMOG.mechanism, "ros3", atol={"OH": 1e-2}), smog_box(5)
    expected = solver.integrate(**arguments)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_same_bits(pool.submit(solver.integrate, **arguments).result(), expected)


def test_a_long_sum_and_a_sun_can_be_pickled():
    total = reduce(add, [concentration(0)] * 5000)
    mechanism = replace(DECAY.mechanism, reactions=(replace(DECAY.mechanism.reactions[0], coefficient=total),))
    copied, sun = pickle.loads(pickle.dumps((mechanism, Sun(45, 0, "2024-06-21"))))
    assert copied.reactions[0].coefficient is total and copied.species == mechanism.species
    assert sun(0) == Sun(45, 0, "2024-06-21")(0) and sun.lat == 45


def test_the_caller_keeps_its_subnormals():
    Solver(DECAY.mechanism).integrate([1, 0], 0, 1, {"K": 1})
    assert np.float64(1e-313) + np.float64(0) > 0
