"""`make gpu-check` and the GPU benchmarks' harness, as far as they run without a GPU."""

import importlib
import operator
import os
import pkgutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))  # The benchmarks are not installed with the package.

from benchmarks.deadlines import Deadline
from benchmarks.gpu import cases, targets
from benchmarks.gpu.contenders import CONTENDERS, DEFAULT_FORM, PEERS
from benchmarks.gpu.device import Device
from benchmarks.gpu.measure import measure
from benchmarks.gpu_check.marked_tests import CHECKOUT, run_marked_tests
from benchmarks.gpu_check.sections import SECTIONS
from benchmarks.isolation import Failure, Worker
from benchmarks.stencils.throughput import Result
from benchmarks.verdicts import exit_status

MARKED_TESTS = """
import pytest

pytestmark = pytest.mark.gpu

def test_right(): pass
def test_wrong(): assert False
def test_absent(): pytest.skip("needs two devices")
"""


def invented_results(speedup, peers=PEERS):
    """Hotloop takes a second for every workload."""
    seconds = {DEFAULT_FORM: 1.0, **dict.fromkeys(peers, speedup)}
    return [Result(case, c, {"only": seconds[c]}) for case in cases.SIZE_SETS["standard"] for c in seconds]


def outcomes(verdicts):
    return [verdict.outcome for verdict in verdicts]


def test_without_a_gpu_everything_is_skipped():
    command = ["make", "--silent", "gpu-check", f"PYTHON={sys.executable}", "ARGS="]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output(command, cwd=CHECKOUT, env=environment, text=True)
    rows = [line.replace("|", " ").split() for line in output.splitlines() if line.startswith("|")]
    assert rows[2:] == [[section.name, "skipped"] for section in SECTIONS if section.by_default]
    assert "no GPU (" in output


def test_every_section_names_a_function():
    assert all(callable(pkgutil.resolve_name(section.function)) for section in SECTIONS)


def test_a_worker_outlives_errors_crashes_and_hangs():
    with Worker(whole_group=True) as worker:
        assert worker.call(60, importlib.import_module, "no_such_peer").status == "missing"
        assert worker.call(60, os._exit, 3) == Failure("failed", "the process ended with code 3")
        assert worker.call(0.1, time.sleep, 600).status == "late"
        assert worker.call(0, operator.add, 1, 2).status == "late"
        assert worker.call(60, operator.add, 1, 2) == 3


def test_failed_and_skipped_tests_are_named(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = gpu")
    (tmp_path / "test_marked.py").write_text(MARKED_TESTS)
    (tmp_path / "test_unmarked.py").write_text("def test_other(): assert False")
    (tmp_path / "test_import.py").write_text("import no_such_package")
    ran, skipped = run_marked_tests(Deadline(120), tmp_path)
    assert (ran.outcome, ran.figure, ran.reason) == ("failed", "1 passed, 1 failed", "test_wrong")
    assert "needs two devices (test_absent)" in skipped.reason
    assert "no_such_package is not installed (test_import)" in skipped.reason


@pytest.mark.parametrize(
    ("speedup", "peers", "expected"),
    [
        (2.1, PEERS, ["met", "met"]),
        (1.9, PEERS, ["missed", "met"]),
        (2.1, PEERS[:1], ["unproven", "unproven"]),
        (0.9, PEERS[:1], ["missed", "missed"]),
        (2.1, (), ["skipped", "skipped"]),
    ],
)
def test_targets_against_peers(speedup, peers, expected):
    verdicts = targets.judge_speed(invented_results(speedup, peers), bandwidth=1.0)
    assert outcomes(verdicts[2:]) == expected
    assert exit_status(verdicts) == 0


def test_targets_against_the_bound():
    bandwidth = 16 * 24 * 8190**2 / 2.9  # The 3-D grid has twice the points.
    assert outcomes(targets.judge_speed(invented_results(1.0), bandwidth)[:2]) == ["missed", "met"]


@pytest.mark.parametrize(
    ("name", "status", "expected"),
    [("torch", "late", 0), ("jax", "failed", 0), ("jax", "wrong", 1), ("default", "failed", 1), ("default", "late", 1)],
)
def test_only_a_peer_may_fail(name, status, expected):
    result = Result(cases.SIZE_SETS["smoke"][0], CONTENDERS[name], {"only": Failure(status, "the cause")})
    verdicts = targets.judge_failures([result])
    assert exit_status(verdicts) == expected
    assert "the cause" in verdicts[0].reason


def test_a_measurement_is_timed_only_if_it_is_right(monkeypatch):
    arguments = DEFAULT_FORM, "default", cases.SIZE_SETS["smoke"][0], Device("cpu")
    assert isinstance(measure(*arguments), float)
    monkeypatch.setattr(f"{DEFAULT_FORM.module}.prepare", lambda case, arrays, *_: lambda: arrays[0])
    assert measure(*arguments).status == "wrong"
