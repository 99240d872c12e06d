"""A random program, and the parts that it is described by."""

import linecache
import re
import zlib
from dataclasses import dataclass

import numpy as np

LONGEST_LOOP = 12
SCALARS = ("steps", "inner", "k", "flag", "radius")

HELPERS = """
def mean(x, y, weight=0.5):
    return weight * x + (1 - weight) * y

def relax(target, value):
    target *= 0.5
    target += 0.5 * value

def exchanged(x, y):
    return y, x

def solved(x, count):
    y = x.copy()
    for _ in range(count):
        y[1:-1] = np.where(x[1:-1] > x[2:], x[2:], x[:-2])
        x, y = y, x
    return x
"""


@dataclass(frozen=True)
class Array:
    name: str
    kind: str  # f, i or b
    cuts: tuple  # by axis of the grid: how much shorter than the grid it is, or None if it lacks the axis
    is_writable: bool = True


@dataclass(frozen=True)
class Span:
    """Along one axis, all of the grid but `cut` points."""

    cut: int
    step: int = 1


@dataclass(frozen=True)
class Edge:
    """Along one axis, `width` points near an end, or an integer index if `width` is 0."""

    width: int = 0


@dataclass(frozen=True)
class Program:
    """Its function takes the arrays, then `source` and `record` (an element for each pass), then `SCALARS`."""

    source: str
    rank: int
    arrays: tuple  # of (Array, dtype)

    @property
    def casts_floats(self):
        """To integers, which is unspecified for a NaN."""
        return "astype(np.int32)" in self.source or "int(" in self.source

    @property
    def has_stepped_slices(self):
        return re.search(r":[^]:,\n]*:-?[23]", self.source) is not None

    def function(self):
        text = HELPERS + self.source
        name = f"<random program {zlib.crc32(text.encode()):08x}>"
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        namespace = {"np": np, "__name__": "random_program"}
        exec(compile(text, name, "exec"), namespace)
        return namespace["program"]
