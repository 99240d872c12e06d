"""Starts Python in processes of its own."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from devices import require


def run_python(*arguments, ranks=None, under=()):
    if ranks:
        mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        require(mpiexec and find_spec("mpi4py"), "MPI")
        under = [mpiexec, "-n", ranks]
    command = list(map(str, [*under, sys.executable, *arguments]))
    with subprocess.Popen(
        command,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            output = process.communicate(timeout=100)
        finally:
            process.terminate()  # which, unlike a kill, lets a launcher end its ranks
    return subprocess.CompletedProcess(command, process.returncode, *output)


def run_script(scripts, name, *arguments, **how):
    """A function of a file of scripts, which must pass."""
    done = run_python(scripts, name, *arguments, **how)
    assert done.returncode == 0, done.stderr
