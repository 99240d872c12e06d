"""The chemistry benchmarks' harness, on a toy mechanism and a stand-in for KPP's driver."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.chem import calls, gpu, problems, speed, timing
from benchmarks.chem.cells import driver_random_numbers
from benchmarks.chem.memory import run_memory
from benchmarks.chem.startup import run_startup
from benchmarks.chem.throughput import ALONE, KPP, ONE_CORE, TWO_CORES, Case, measure_case
from benchmarks.chem.timing import Timing
from benchmarks.deadlines import Deadline
from benchmarks.gpu_check.marked_tests import CHECKOUT
from benchmarks.isolation import Failure
from benchmarks.verdicts import exit_status

DECAY = """
#DEFVAR
A = IGNORE; B = IGNORE;
#EQUATIONS
A = B : 1e-3 * (1 + SUN) * TEMP / 300;
#INITVALUES
A = 1e10;
"""

# It has the exact solution, and its own order of species.
DRIVER = """#!{python}
import math, os, struct, sys
print("cells=3 method=4 warm=0 us/cell=    350.0 us/step=    9.21 steps mean=   38.0 rates_us/cell=   4.00 failed=0")
if {dumps}:
    left = 1e10 * math.exp(-2e-3 * 1200)
    cell = struct.pack("6d", 1.0, 0, 1e10, 1e10 - left, left, 2e-3)
    open(os.environ["KPP_DUMP"], "wb").write(b"B A \\n" + cell * int(sys.argv[1]))
"""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """It lies where saprc99 would."""
    monkeypatch.setenv("HOTLOOP_DATA", str(tmp_path))
    monkeypatch.setattr(timing, "LEAST_SECONDS", 0)
    problem = problems.saprc99()
    problem.files[0].parent.mkdir(parents=True)
    problem.files[0].write_text(DECAY)
    return problem


def driver_in(folder, dumps):
    driver = folder / "driver"
    driver.write_text(DRIVER.format(python=sys.executable, dumps=dumps))
    driver.chmod(0o755)
    return driver


def outcomes(verdicts):
    return [verdict.outcome for verdict in verdicts]


def test_random_numbers_are_those_of_the_minimal_standard():
    assert driver_random_numbers(10_000, seed=1)[-1] == 399268537 / (2**31 - 1)  # C++'s check of minstd_rand


@pytest.mark.parametrize(("dumps", "warm"), [(True, False), (True, True), (False, True)])
def test_a_case_is_timed_and_checked(toy, tmp_path, dumps, warm):
    timings = measure_case(Case(toy, 3, driver_in(tmp_path, dumps), warm))
    assert (timings[KPP].seconds, timings[KPP].steps) == (350e-6, 38)
    assert timings[KPP].error < 0.01 if dumps else timings[KPP].error is None
    assert outcomes(speed.judge("toy", timings))[-1] == ("missed" if dumps else "unproven")
    assert ALONE in speed.timings_table(timings)


def test_calls_of_each_form_are_timed(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "SECONDS", 0)
    rows = [*calls.rows(driver_in(tmp_path, dumps=True), toy.load(), [1, 3], ["array", "dict", "DataFrame", "Dataset"])]
    assert [row[1] for row in rows] == ["350.0"] * 5 and {len(row) for row in rows} == {4}


@pytest.mark.parametrize(
    ("kpp", "expected"),
    [
        (Timing(4.1, 30, 0.1), ["met", "met", "met", "met"]),
        (Timing(3.9, 30, 0.09), ["missed", "met", "missed", "missed"]),
        (Failure("missing", "no driver"), ["skipped", "met", "skipped", "skipped"]),
        (Timing(4.1, 30, np.nan), ["wrong"]),
    ],
)
def test_targets(kpp, expected):
    ours = Timing(1, 30, 0.1)
    timings = {ONE_CORE: ours, TWO_CORES: replace(ours, seconds=0.55), ALONE: replace(ours, seconds=4), KPP: kpp}
    verdicts = speed.judge("toy", timings)
    assert outcomes(verdicts) == expected
    assert exit_status(verdicts) == ("wrong" in expected)


def test_the_other_sections_give_figures(toy, monkeypatch):
    monkeypatch.setenv("HOTLOOP_CACHE", os.environ["HOTLOOP_CACHE"])  # to be restored: `run_startup` moves it
    deadline = Deadline(300)
    verdicts = [*run_memory(toy, 2500, deadline), *gpu.run_on_gpu(deadline, "cpu", 50)]
    verdicts += run_startup([(replace(toy, inputs_at=None), 4)], deadline)
    assert [bool(verdict.figure) for verdict in verdicts] == [True] * 4, verdicts


def test_without_data_everything_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTLOOP_DATA", str(tmp_path))
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.chem"], cwd=CHECKOUT, text=True)
    assert {line.split("|")[3].strip() for line in output.splitlines() if line.startswith("| ")} == {
        "Outcome",
        "-------",
        "skipped",
    }
    assert "HOTLOOP_DATA" in output
    assert outcomes(gpu.run_on_gpu(Deadline(60))) == ["skipped", "skipped"]
