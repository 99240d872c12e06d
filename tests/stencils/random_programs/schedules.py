"""Random schedules for the CPU."""

from dataclasses import dataclass
from random import Random

from hotloop.stencils.cpu.schedule import WHOLE, Schedule, Shape, Tiling
from hotloop.stencils.function import Stencil
from hotloop.stencils.options import Options


class Rescheduled:
    """A compiled function that is scheduled anew at each call."""

    def __call__(self, *arguments):
        self.stencil._executables.clear()
        return self.stencil(*arguments)

    @property
    def plans(self):
        return [plan for plans in self.stencil._plans.values() for plan in plans]


class OnCpu(Rescheduled):
    tilings_per_call = 5

    def __init__(self, function, seed):
        self.stencil = Stencil(function, RandomSchedules(seed=seed, tilings=Random(seed)))


@dataclass(frozen=True)
class RandomSchedules(Options):
    """`seed` fixes what is compiled in. The tilings, which are data, are new for each executable."""

    seed: int = 0
    tilings: Random = None

    def backend(self, plan, call):
        backend, shapes = super().backend(plan, call), Random(self.seed)
        backend.choose = lambda: [random_schedule(self.tilings, random_shape(shapes, group)) for group in plan.groups]
        return backend


def random_shape(random, group):
    axes = [axis for axis in sorted(group.slants) if random.random() < 0.75] or [random.choice(sorted(group.slants))]
    return Shape(
        tuple(axes),
        rows=random.randint(1, 3),
        streams=random.choice([0, 0, 3, 4, 8]),
        joins_rows=random.random() < 0.5,
        bypasses_cache=random.random() < 0.2,
    )


def random_schedule(random, shape):
    def tiling(depth):
        sizes = tuple(random.choice([1, 2, 3, 5, 8, 19, 40, WHOLE]) for _ in shape.axes)
        columns = random.choice([1, 2, 3, 7]) if len(sizes) > 1 else 1
        return Tiling(sizes, columns, depth, random.choice([1, 1, 2, 2, 3, 4]))

    return Schedule(shape, tiling(1), tiling(random.choice([1, 2, 3, 5, 16])), 0, random.choice([1, 2, 5, 100, 100]))
