"""Programs that call an export of smog.def as a model would, and the means to build and run them."""

import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from devices import require

HERE = Path(__file__).parent


def run(folder, *command, **environment):
    require(os.sep in str(command[0]) or shutil.which(command[0]), command[0])
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def elements(given, dtype):
    """One of KPP's arrays, from its elements by their numbers."""
    return np.array([(given or {}).get(number, 0) for number in range(1, 21)], dtype)


@dataclass(frozen=True)
class Host:
    program: Path
    mechanism: object
    input_count: int
    environment: dict = field(default_factory=dict)
    block: int = 10**9  # cells in a call

    def integrate(
        self,
        conc,
        tin,
        tout,
        inputs=None,
        *,
        rconst=None,
        hstart=None,
        icntrl=None,
        rcntrl=None,
        atol=1.0,
        rtol=1e-3,
        memory=0,
    ):
        cells, reactions, variables = len(conc), len(self.mechanism.reactions), self.mechanism.variable_count
        optional = (inputs, self.input_count), (rconst, reactions), (hstart, 1)
        parts = [
            np.array([cells, self.block, *(array is not None for array, _ in optional)], np.int32),
            elements(icntrl, np.int32),
            np.array([tin, tout, memory], float),
            elements(rcntrl, float),
            *(np.full(variables, tolerance, float) for tolerance in (atol, rtol)),
            conc,
            *(np.ones((cells, width)) if array is None else array for array, width in optional),
        ]
        folder = self.program.parent
        (folder / "case").write_bytes(b"".join(part.tobytes() for part in parts))
        run(folder, self.program, **self.environment)
        layout = [
            ("conc", float, conc.shape),
            ("rstatus", float, (cells, 20)),
            ("rconst", float, (cells, reactions)),
            ("istatus", np.int32, (cells, 20)),
            ("ierr", np.int32, (cells,)),
            ("rconst_code", np.int32),
        ]
        (found,) = np.fromfile(folder / "results", np.dtype(layout))
        return SimpleNamespace(**{name: found[name] for name, *_ in layout})
