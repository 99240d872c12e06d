"""Fuses and splits the kernels of a CUDA program, from source to source."""

from hotloop.fuse.fusing import fuse
from hotloop.fuse.outcome import Outcome
from hotloop.fuse.plan_file import read_plan, write_plan

__all__ = ["Outcome", "fuse", "read_plan", "write_plan"]
