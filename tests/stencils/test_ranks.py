"""Stencils on distributed arrays. The cases are in `ranks_scripts.py`."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from devices import on
from launching import run_python, run_script
from numpy_oracle import assert_same, field

import hotloop
from benchmarks.stencils import programs
from hotloop.targets.blocks import Blocks, best_split

SCRIPTS = Path(__file__).with_name("ranks_scripts.py")


@pytest.mark.parametrize(
    ("name", "ranks"),
    [("every_count", 6), ("constructs", 4), ("random_programs", 3), ("compiled", 4), ("arrays", 2), ("refusals", 2)],
)
def test_under_mpiexec(name, ranks):
    run_script(SCRIPTS, name, ranks=ranks)


@on("opencl", "cuda")
def test_on_a_gpu(gpu):
    run_script(SCRIPTS, "on_a_gpu", gpu.name, ranks=2)


def test_ctrl_c_on_one_rank_ends_the_job():
    done = run_python(SCRIPTS, "interrupted", ranks=2)
    assert done.returncode
    assert "KeyboardInterrupt" in done.stderr


def test_one_process_needs_no_launcher():
    whole = field(12, 13)
    u = hotloop.mpi.scatter(whole)
    assert hotloop.stencil(programs.jacobi_in_place)(u, 5) is u
    assert_same(u.gather(), programs.jacobi_in_place(whole, 5))


@pytest.mark.parametrize(
    ("shape", "ranks", "split"),
    [((512,) * 3, 2, (2, 1, 1)), ((512,) * 3, 16, (4, 4, 1)), ((9, 400, 400), 4, (1, 4, 1)), ((999, 1000), 16, (8, 2))],
)
def test_the_default_split_keeps_rows_long_and_components_together(shape, ranks, split):
    assert best_split(shape, range(len(shape)), ranks) == split


def test_blocks_cover_the_array_once():
    blocks, owners = Blocks.even((7, 3, 10), (3, 4, 1)), np.zeros((7, 3, 10), int)
    for rank in range(12):
        for index in product(*blocks.box(rank)):
            owners[index] += 1
    assert (owners == 1).all()
