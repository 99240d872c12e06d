"""The cuda and opencl targets. Their libraries are imported only when a device or a compiler is needed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hotloop import extras
from hotloop.errors import InputError, ToolchainError

if TYPE_CHECKING:
    from hotloop.targets.gpu.device import Device

TARGETS = ("cuda", "opencl")
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID")


def library(name: str, target: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        reason = "is not installed" if isinstance(error, ModuleNotFoundError) else "cannot be loaded"
        raise ToolchainError(f"The {target} target needs {name}, which {reason}. {extras.advice(target)}") from error


def devices(target: str) -> Sequence[Device]:
    """At least one, or an error that says what is missing."""
    found: Sequence[Device] = import_module(f"{__name__}.{target}").devices()
    return found


def numbered_device(target: str, number: int | None) -> Device:
    """By default, the ranks on a node take its devices in turn."""
    found = devices(target)
    if number is None:
        ranks = [os.environ.get(name, "") for name in (*_LOCAL_RANKS, "SLURM_LOCALID")]
        return found[next((int(rank) for rank in ranks if rank.isdecimal()), 0) % len(found)]
    if number >= len(found):
        names = ", ".join(f"{place} ({device.name})" for place, device in enumerate(found))
        raise InputError(f"There is no {target} device {number}. The choices are {names}.")
    return found[number]
