"""Random schedules for GPUs."""

from dataclasses import dataclass, replace
from random import Random

from hotloop.stencils.function import Stencil
from hotloop.stencils.gpu.schedule import INPUT_PLACES, Part, Schedule, Tile
from hotloop.stencils.gpu.updates import NotStreamableError
from hotloop.stencils.options import Options

from .schedules import Rescheduled


class OnGpu(Rescheduled):
    """Its tiles are barely wider than their halos, so that even a small grid takes many."""

    tilings_per_call = 2

    def __init__(self, function, seed, target="opencl", math="exact"):
        self.stencil = Stencil(function, RandomGpuSchedules(target, math, seed=seed, chunks=Random(seed)))


@dataclass(frozen=True)
class RandomGpuSchedules(Options):
    """`seed` fixes what is compiled in. The chunks, which are data, are new for each executable."""

    seed: int = 0
    chunks: Random = None

    def backend(self, plan, call):
        backend, random = super().backend(plan, call), Random(self.seed)
        backend.choose = lambda: [random_schedule(random, self.chunks, backend, group) for group in plan.groups]
        return backend


def random_schedule(random, chunks, backend, group):
    model, count = backend.models[group], len(group.stages)

    def streaming(span, stages, depth):
        tile = random_tile(random, model, span, depth)
        return tile and Part(stages, tile, chunks.choice([1, 1, 2, 3, 7]))

    single, first = [], 0
    while first < count:
        stages = random.choice([1, count - first, count - first, random.randint(1, count - first)])
        part = random.random() < 0.7 and streaming(model.forms.span(first, stages), stages, 1)
        single.append(part or Part(rows=random.choice([1, 2, 3, 4])))
        first += single[-1].stages
    deep = (
        group.loop and random.random() < 0.9 and streaming(model.forms.whole, count, random.choice([2, 2, 3, 3, 4, 5]))
    )
    schedule = Schedule(tuple(single), deep or None, chunks.choice([1, 1, 2]))
    assert backend.fits(schedule, group)
    return schedule


def random_tile(random, model, span, depth):
    axes = max(model.group.rank - 1, 1)
    points = tuple(random.choice([1, 1, 2, 3][: 4 if axes == 1 else 3]) if axis < 2 else 1 for axis in range(axes))
    tile = Tile((1,) * axes, points, depth, random.choice(INPUT_PLACES), random.random() < 0.5, random.choice([1, 2]))
    try:
        costs = model.costs(span, tile)
    except NotStreamableError:
        return None
    widths = [sum(halo) + random.choice([1, 2, 5, 11]) for halo in costs.pipeline.halo]
    tile = replace(
        tile,
        threads=tuple(-(-width // n) for width, n in zip(widths, points, strict=True)),
        unroll=random.choice([1, 1, 2]),
    )
    fits = model.arch.resident(tile.block, 1, model.forms.placement(span, tile).shared_bytes(tile))
    if fits and costs.instructions() < 1500:
        return tile
    return random_tile(random, model, span, depth - 1) if depth > 2 else None


class AsModelled(Rescheduled):
    """With the schedules that the model chooses for an H100, on whatever device there is."""

    tilings_per_call = 1

    def __init__(self, function, seed, target="opencl"):
        self.stencil = Stencil(function, Options(target, arch="sm_90"))


@dataclass(frozen=True)
class Prescribed(Options):
    """`schedule` is for the `main_group`. The model chooses for any others."""

    schedule: Schedule = None

    def backend(self, plan, call):
        backend, main = super().backend(plan, call), main_group(plan)
        assert backend.fits(self.schedule, main)
        backend.choose = lambda: [self.schedule if g is main else backend.models[g].schedule() for g in plan.groups]
        return backend


def main_group(plan):
    return next((group for group in plan.groups if group.loop), plan.groups[0])


def features(stencil):
    """Which kinds of kernel a function has compiled."""
    plans = [plan for plans in stencil._plans.values() for plan in plans]
    writers = [writer for plan in plans for driver in plan.drivers.values() for writer in driver.groups]
    tiles = [tile for writer in writers for _, tile in writer.streams]
    found = {
        "plain": any(part.tile is None for writer in writers for part in writer.schedule.single),
        "streamed": tiles,
        "deep": any(tile.depth > 1 for tile in tiles),
        "twinned": any(writer.spares for writer in writers),
        "in place": any(writer.streams and not writer.spares for writer in writers),
        "two barriers": any(tile.barriers == 2 for tile in tiles),
        "split sums": any(w.forms.pipeline(span, tile).is_split for w in writers for span, tile in w.streams),
    }
    return {name for name, is_found in found.items() if is_found}
