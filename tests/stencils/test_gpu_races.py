"""Oclgrind checks each access of each thread. It exits 0 whatever it finds, so its log is the result."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from devices import require

HERE = Path(__file__).parent


@pytest.fixture
def oclgrind(tmp_path):
    require(shutil.which("oclgrind") and find_spec("pyopencl"), "Oclgrind")

    def run(*arguments):
        log = tmp_path / "log"
        command = ["oclgrind", "--data-races", "--uniform-writes", "--max-errors", "5", "--log", log]
        command += [sys.executable, HERE / "race_cases.py", *arguments]
        path = os.pathsep.join(filter(None, [str(HERE.parents[1]), os.environ.get("PYTHONPATH")]))
        result = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
        return result, log.read_text()

    return run


def test_no_kind_of_kernel_has_a_race_or_a_bad_access(oclgrind):
    result, log = oclgrind()
    assert (result.returncode, log) == (0, ""), result.stderr
    assert {"plain", "deep", "twinned", "in place", "two barriers"} <= {*result.stdout.splitlines()}


@pytest.mark.parametrize(("fault", "finding"), [("race", "data race at local memory"), ("overrun", "Invalid read")])
def test_a_planted_fault_is_found(oclgrind, fault, finding):
    assert finding in oclgrind(fault)[1]
