"""Describes how a call would run."""

from __future__ import annotations

import linecache
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import basename

from hotloop.kernel.expr import Expr, walk
from hotloop.stencils.costs import operations
from hotloop.stencils.cpu import model
from hotloop.stencils.cpu.schedule import Schedule, Tiling
from hotloop.stencils.cpu.streams import values_of
from hotloop.stencils.drawing import Picture, draw
from hotloop.stencils.groups import Group, Repeat, Step
from hotloop.stencils.options import Options
from hotloop.stencils.plans import Call, Plan
from hotloop.stencils.program import Kind, Loop, Rebind, Statement


@dataclass(frozen=True)
class Explanation:
    """`text` is what `explain` prints, and `source` the generated C."""

    text: str
    source: str
    pictures: Sequence[Picture]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return "<Explanation with .text and .source>"

    def _repr_svg_(self) -> str | None:
        return draw(self.pictures) if self.pictures else None


def explain(plan: Plan, call: Call, schedules: Sequence[Schedule], options: Options) -> Explanation:
    writer = _Writer(plan, call, schedules, options)
    lines = [*writer.heading(), *writer.steps(plan.steps)]
    return Explanation("\n".join(lines), plan.source(call, schedules, options.arithmetic()), writer.pictures)


class _Writer:
    def __init__(self, plan: Plan, call: Call, schedules: Sequence[Schedule], options: Options) -> None:
        self.plan, self.options, self.assumptions = plan, options, call.assumptions
        self.schedules = dict(zip(plan.groups, schedules, strict=True))
        self.driver, _ = plan.driver(call, schedules, options.arithmetic())
        self.pictures: list[Picture] = []

    def heading(self) -> Iterator[str]:
        options, machine = self.options, self.driver.arithmetic.machine
        yield f"{self.plan.name}: target {options.target}, math {options.math}, up to {options.thread_count()} threads"
        caches = ", ".join(map(_bytes, (machine.l1, machine.l2, machine.l3)))
        yield f"machine: {machine.vector_bytes}-byte vectors, caches of {caches}"
        _, workspace = self.driver.settings(list(self.schedules.values()), self.assumptions)
        arrays = [array.name or "a temporary" for array in self.driver.hidden]
        yield f"extra memory: {_bytes(workspace)}" + (f" ({', '.join(arrays)})" if arrays else "")

    def steps(self, steps: Sequence[Step]) -> Iterator[str]:
        for step in steps:
            if isinstance(step, Repeat):
                yield f"{self._loop(step.loop)}, not blocked in time, because {step.reason}:"
                yield from ("  " + line for line in self.steps(step.body))
            elif isinstance(step, Group) and step.stages[0].settles:
                yield f"copy {step.stages[0].buffer.name} home, if the last step ends in its shadow"
            elif isinstance(step, Group) and step.loop is None and all(map(_is_margin, step.stages)):
                yield f"copy the margins to {step.stages[0].buffer.name}"
            elif isinstance(step, Group):
                yield from self._group(step)
            else:
                yield self._simple(step)

    def _count(self, loop: Loop) -> int | None:
        return self.assumptions.sample(loop.count) if self.assumptions.is_known(loop.count) else None

    def _loop(self, loop: Loop) -> str:
        count = self._count(loop)
        return f"loop at {_place(loop.place)}" + ("" if count is None else f" ({max(count, 0)} steps)")

    def _simple(self, node: Rebind | Statement) -> str:
        if isinstance(node, Statement):
            what = "scalar" if node.buffer.kind is Kind.SCALAR else "point"
            return f"{what} {node.buffer.name or 'temporary'} at {_place(node.place)}"
        verb = "swap" if set(node.targets) == set(node.sources) else "bind"
        return f"{verb} {', '.join(buffer.name or 'temporary' for buffer in node.targets)}"

    def _group(self, group: Group) -> Iterator[str]:
        schedule, demand = self.schedules[group], model.Demand.of(group, self.assumptions)
        count = 1 if group.loop is None else self._count(group.loop)
        tiling, axes = schedule.single if count == 1 else schedule.deep, schedule.shape.axes
        depth = max(1, min(tiling.depth, count or tiling.depth))
        sizes = list(demand.extents)
        for axis, size in zip(axes, tiling.sizes, strict=True):
            sizes[axis] = min(size, -(-sizes[axis] // (tiling.columns if axis in axes[1:2] else 1)))
        workers = 1 if count is not None and count <= schedule.solo_passes else tiling.workers

        title = "one pass" if group.loop is None else f"{self._loop(group.loop)}, blocked in time"
        yield f"{title}, over {_box(demand.extents)}:"
        for node in group.body:
            lines = self._stage(group, node) if isinstance(node, Statement) and node in group.positions else None
            yield from ("  " + line for line in lines or [self._simple(node)])
        depths = (
            ""
            if group.loop is None
            else f", {_counted(depth, 'step')} deep, moving back {_box([group.slants[a].skew for a in axes])} a step"
        )
        yield f"  tiles of {_box(sizes)}{depths}; {_counted(tiling.columns, 'column')} on {_counted(workers, 'thread')}"
        yield f"  bytes per point and step: {self._traffic(group, demand, axes, tiling, depth)}"
        if group.loop is not None:
            skew = group.slants[axes[0]].skew
            self.pictures.append(Picture(_place(group.loop.place), sizes[axes[0]], depth, skew))

    def _traffic(self, group: Group, demand: model.Demand, axes: Sequence[int], tiling: Tiling, depth: int) -> str:
        if demand.bytes <= self.driver.arithmetic.machine.l3 // 2:
            return f"{demand.traffic}, all from cache"
        share = model.traffic_share(group, demand, axes, tiling.columns, depth)
        return f"{demand.traffic * share:.1f} to and from memory ({demand.traffic} for one sweep a step)"

    def _stage(self, group: Group, stage: Statement) -> list[str]:
        if _is_margin(stage):
            return [f"copy a margin to {stage.buffer.name}"]
        sweep = self.driver.writers[group].sweeps[stage]
        values = values_of(sweep.statement)
        extents = [self.assumptions.sample(extent) for extent in stage.extents]
        facts = [f"{_box(extents)} points" if extents else "1 point", _counted(len(stage.reads), "read")]
        facts.append(_counted(operations(*values_of(stage)), "operation"))
        if stage.extents:
            facts.append(f"about {_counted(max(map(_registers, values)) * sweep.rows, 'register')}")
        if sweep.rows > 1:
            facts.append(f"{sweep.rows} rows at once")
        if stage.locals:
            facts.append(f"in tile scratch: {', '.join(local.buffer.name or 'a temporary' for local in stage.locals)}")
        if (parts := len(values) - len(stage.locals)) > 1:
            facts.append(f"in {parts} sweeps")
        what = linecache.getline(*stage.place).strip()[:72]
        return [f"stage {stage.buffer.name or 'temporary'} at {_place(stage.place)}: {what}", "  " + ", ".join(facts)]


def _is_margin(stage: Statement) -> bool:
    """Whether a stage only keeps an array and its shadow alike where the update does not reach."""
    source = stage.value
    is_copy = source.op == "read" and source.args == stage.target.args
    return is_copy and stage.buffer.kind is Kind.SLOT and source.attr.family is stage.buffer.family


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _registers(value: Expr) -> int:
    """The most values alive at once, if they are computed in the order written."""
    nodes = walk(value, into=lambda node: node.op != "read")
    uses = Counter(arg for node in nodes if node.op != "read" for arg in node.args)
    alive = most = 0
    for node in nodes:
        alive += 1
        most = max(most, alive)
        for arg in () if node.op == "read" else node.args:
            uses[arg] -= 1
            alive -= uses[arg] == 0 and bool(arg.args)  # constants stay in their registers
    return most


def _place(place: tuple[str, int]) -> str:
    return f"{basename(place[0])}:{place[1]}"


def _box(extents: Sequence[int]) -> str:
    return " x ".join(map(str, extents))


def _bytes(count: int) -> str:
    unit = min(max(count.bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**unit:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[unit]}"
