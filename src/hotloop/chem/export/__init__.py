"""`hotloop.chem.export`: a mechanism's solver as source for a model. The rest of this package loads on first use."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from hotloop.chem.mechanism import Mechanism
from hotloop.errors import InputError
from hotloop.targets.choice import check_choice


def export(
    mechanism: Mechanism, to: str | os.PathLike[str], target: str = "cpu", *, inputs: Sequence[str] = ()
) -> list[Path]:
    """Writes standalone C or CUDA, a header and a Fortran module into a folder, and gives their paths in that order.

    Args:
        target: "cpu" or "cuda".
        inputs: Variables of the rates, such as "SUN", that the host will set besides `mechanism.inputs`.
    """
    from hotloop.chem.export.sources import sources
    from hotloop.targets.standalone.folder import write_export

    if not isinstance(mechanism, Mechanism):
        raise InputError(f"export takes what hotloop.chem.load gives, not a {type(mechanism).__name__}.")
    check_choice(target)
    if target == "opencl":
        raise InputError("A mechanism can be exported for cpu or cuda, but not for opencl.")
    return write_export(to, lambda: sources(mechanism, target, [inputs] if isinstance(inputs, str) else inputs))
