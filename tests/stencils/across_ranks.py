"""Lets the tests' oracles, which know only NumPy arrays, call a function across ranks."""

from dataclasses import dataclass
from random import Random
from types import SimpleNamespace

import numpy as np
from random_programs.interpreter import Run
from random_programs.schedules import RandomSchedules

import hotloop
from hotloop.mpi import DistributedArray, scatter
from hotloop.stencils.options import Options
from hotloop.stencils.ranks.backend import RanksBackend
from hotloop.targets.blocks import _factorings


@dataclass(frozen=True)
class Interpreting(Options):
    """Runs each rank's own plan with NumPy."""

    def backend(self, plan, call):
        if isinstance(backend := super().backend(plan, call), RanksBackend):
            return backend
        backend.executable = lambda _: lambda arguments: Run(plan, arguments, Random(0)).result()
        return backend


@dataclass(frozen=True)
class OnRandomTiles(RandomSchedules):
    def backend(self, plan, call):
        backend = Options.backend(self, plan, call)
        return backend if isinstance(backend, RanksBackend) else super().backend(plan, call)


class Across(hotloop.Stencil):
    """Scatters the arrays with the most axes, and gathers all on every rank. `split` may be a `Random`."""

    def __init__(self, function, comm, options=None, split=None, fewest_axes=None):
        super().__init__(function, options or Options())
        self.comm, self.split, self.fewest_axes = comm, split, fewest_axes

    def __call__(self, *arguments):
        rank = max(getattr(argument, "ndim", 0) for argument in arguments)
        split = (
            self.split.choice([*_factorings(self.comm.size, rank)]) if isinstance(self.split, Random) else self.split
        )
        wholes = {}

        def scattered(array):
            if not isinstance(array, np.ndarray) or array.ndim < (self.fewest_axes or rank):
                return array
            for part, whole in wholes.values():
                if whole is array:
                    return part
            part = scatter(array, comm=self.comm, split=split if array.ndim == rank else None)
            wholes[id(part)] = part, array
            return part

        def gathered(value):
            if isinstance(value, tuple | list):
                return type(value)(map(gathered, value))
            if not isinstance(value, DistributedArray):
                return value
            return wholes.setdefault(id(value), (value, self.comm.bcast(value.gather())))[1]

        def change_objects(change):
            for owner in (argument for argument in arguments if isinstance(argument, SimpleNamespace)):
                vars(owner).update({name: change(value) for name, value in vars(owner).items()})

        change_objects(scattered)
        result = super().__call__(*map(scattered, arguments))
        for part, whole in wholes.values():
            whole[...] = self.comm.bcast(part.gather())
        change_objects(gathered)
        return gathered(result)
