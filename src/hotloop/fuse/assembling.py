"""Asks the assembler what the planned kernels take, and plans again round those that spill."""

from __future__ import annotations

import math
from collections.abc import Sequence

from hotloop.fuse.designs import Design
from hotloop.fuse.dialect import FusePrinter
from hotloop.fuse.kernels import fused_kernel
from hotloop.fuse.planner import Group, Option, Planner
from hotloop.fuse.stages import HEAVY
from hotloop.targets.gpu import nvrtc
from hotloop.targets.gpu.device import Usage

_MOST_ROUNDS = 8
_MOST_SEARCHED_AGAIN = 40  # pieces


def _usages(designs: Sequence[Design], arch: str) -> list[Usage]:
    printer = FusePrinter()
    kernels = [fused_kernel(f"kernel_{number}", design, "") for number, design in enumerate(designs)]
    bodies = [printer.function(kernel).replace("static __global__", 'extern "C" __global__', 1) for kernel in kernels]
    readers = [
        f"static __device__ {spelling} {name}(idx at) {{ return *(const {spelling} *)(pool + at); }}"
        for (_, type), name in printer.constants.items()
        for spelling in [printer.type(type)]
    ]
    stand_ins = "#define INFINITY (1.0 / 0.0)\n#define NAN (0.0 / 0.0)\n__constant__ __align__(8) char pool[65536];"
    usage = nvrtc.usage_of("\n".join([stand_ins, printer.definitions, *readers, *bodies]), arch)
    return [usage[kernel.name] for kernel in kernels]


def measure(options: Sequence[Option], arch: str) -> bool:
    """Says whether there was any to measure."""
    due = [(option, option.how) for option in options if isinstance(option.how, Design) and option.usage is None]
    for (option, _), usage in zip(due, _usages([design for _, design in due], arch) if due else (), strict=True):
        option.usage = usage
    return bool(due)


def measure_heavy_originals(planner: Planner) -> None:
    """Each as it would be written again. One that is short of registers may be better split."""
    for whole, stage in zip(planner.wholes, planner.stages, strict=True):
        if len(whole) > 1 and sum(len(store.nodes) for store in stage.stores) > HEAVY:
            again = list(planner.new_options(whole))[:1]
            if measure(again, planner.arch.name):
                next(option for option in planner.options(whole) if option.how is None).usage = again[0].usage


def settled_groups(planner: Planner) -> list[Group]:
    """The best groups, none of which spills."""
    return _settled(planner, tuple(range(len(planner.parts)))) or list(planner.wholes)


def _settled(planner: Planner, items: Group) -> list[Group] | None:
    """A long window is searched only once. Then each group that spills is searched again by itself."""
    for _ in range(_MOST_ROUNDS if len(items) <= _MOST_SEARCHED_AGAIN else 1):
        groups = planner.best_groups(items)
        prices = list(map(planner.least_price, groups))
        if math.inf in prices:
            return None
        while measure([planner.options(group)[0] for group in groups], planner.arch.name):
            pass
        if prices == list(map(planner.least_price, groups)):
            break
    settled: list[Group] = []
    for group in groups:
        parts = [group] if planner.least_price(group) < math.inf else _settled(planner, group)
        if parts is None:
            return None
        settled += parts
    return settled
