"""Pennes' bioheat equation on a labelled volume, written on the public stencil API."""

from hotloop.bioheat.output import save
from hotloop.bioheat.result import ProbeHistory, Result
from hotloop.bioheat.schedule import Schedule, read_schedule
from hotloop.bioheat.simulation import simulate
from hotloop.bioheat.source import Focus
from hotloop.bioheat.tissues import Tissue, read_tissues
from hotloop.bioheat.volumes import Volume, read_volume

__all__ = [
    "Focus",
    "ProbeHistory",
    "Result",
    "Schedule",
    "Tissue",
    "Volume",
    "read_schedule",
    "read_tissues",
    "read_volume",
    "save",
    "simulate",
]
