"""Describes how a call would run."""

from __future__ import annotations

import linecache
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os.path import basename

from hotloop.stencils.costs import operations
from hotloop.stencils.drawing import Picture, draw
from hotloop.stencils.groups import Group, Repeat, Step
from hotloop.stencils.plans import Call, Plan
from hotloop.stencils.program import Handover, Kind, Loop, Program, Rebind, Statement, statements


@dataclass(frozen=True)
class Explanation:
    """`text` is what `explain` prints, and `source` the generated C, CUDA or OpenCL."""

    text: str
    source: str
    pictures: Sequence[Picture]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return "<Explanation with .text and .source>"

    def _repr_svg_(self) -> str | None:
        return draw(self.pictures) if self.pictures else None


class Explainer(ABC):
    """Describes the program. A target adds what it makes of each group."""

    def __init__(self, plan: Plan, call: Call) -> None:
        self.plan, self.call, self.assumptions = plan, call, call.assumptions
        self.pictures: list[Picture] = []

    def explanation(self, source: str) -> Explanation:
        return Explanation("\n".join([*self.heading(), *self.steps(self.plan.steps)]), source, self.pictures)

    @abstractmethod
    def heading(self) -> Iterable[str]: ...

    @abstractmethod
    def schedule(self, group: Group) -> Iterable[str]: ...

    def facts(self, group: Group, stage: Statement) -> Iterable[str]:
        return ()

    def is_blocked(self, group: Group) -> bool:
        return True

    def steps(self, steps: Sequence[Step]) -> Iterator[str]:
        for step in steps:
            if isinstance(step, Statement) and step.halts and step.value.op == "const" and not step.value.attr:
                continue  # it only clears the fault
            if isinstance(step, Repeat) and _only_checks(self.plan.program, step.loop):
                yield f"check the indices at {place(step.loop.place)}"
            elif isinstance(step, Repeat):
                first, last = step.loop.body[:1], step.loop.body[-1:]
                if [*map(type, (*first, *last))] == [Handover, Loop] and len(step.loop.body) == 3:
                    yield f"for each stretch of the loop at {place(step.loop.place)}:"
                else:
                    yield f"{self._loop(step.loop)}, not blocked in time, because {step.reason}:"
                yield from ("  " + line for line in self.steps(step.body))
            elif isinstance(step, Handover):
                yield step.name
            elif isinstance(step, Group) and step.stages[0].settles and step.stages[1:]:
                yield "copy components between their array and one array for each"
            elif isinstance(step, Group) and step.stages[0].settles:
                yield f"copy {step.stages[0].buffer.name} home, if the last step ends in its shadow"
            elif isinstance(step, Group) and step.loop is None and all(map(_is_margin, step.stages)):
                yield f"copy the margins to {step.stages[0].buffer.name}"
            elif isinstance(step, Group):
                yield from self._group(step)
            else:
                yield self._simple(step)

    def _loop(self, loop: Loop) -> str:
        count = self.call.count(loop)
        return f"loop at {place(loop.place)}" + ("" if count is None else f" ({max(count, 0)} steps)")

    def _simple(self, node: Rebind | Statement) -> str:
        if isinstance(node, Statement):
            if node.halts:
                return f"check at {place(node.place)}"
            what = "scalar" if node.buffer.kind is Kind.SCALAR else "point"
            what = "on one thread," if node.extents else what
            return f"{what} {node.buffer.name or 'temporary'} at {place(node.place)}"
        verb = "swap" if set(node.targets) == set(node.sources) else "bind"
        return f"{verb} {', '.join(buffer.name or 'temporary' for buffer in node.targets)}"

    def _group(self, group: Group) -> Iterator[str]:
        title = "one pass"
        if group.loop is not None:
            title = self._loop(group.loop) + ", blocked in time" * self.is_blocked(group)
        extents = [
            max(1, self.assumptions.estimate(stop - first)) for first, stop in map(group.bounds, range(group.rank))
        ]
        if group.head_start:
            yield f"{group.head_start.handover.name}, after starting on the inside of:"
        yield f"{title}, over {box(extents)}:"
        for node in group.body:
            lines = self._stage(group, node) if isinstance(node, Statement) and node in group.positions else None
            yield from ("  " + line for line in lines or [self._simple(node)])
        yield from ("  " + line for line in self.schedule(group))

    def _stage(self, group: Group, stage: Statement) -> list[str]:
        if _is_margin(stage):
            return [f"copy a margin to {stage.buffer.name}"]
        extents = [self.assumptions.sample(extent) for extent in stage.extents]
        facts = [f"{box(extents)} points" if extents else "1 point", counted(len(stage.reads), "read")]
        facts += [counted(operations(*stage.values), "operation"), *self.facts(group, stage)]
        what = linecache.getline(*stage.place).strip()[:72]
        return [f"stage {stage.buffer.name or 'temporary'} at {place(stage.place)}: {what}", "  " + ", ".join(facts)]


def _only_checks(program: Program, loop: Loop) -> bool:
    found = statements(loop.body)
    is_unseen = all(each.may_halt_early or program.is_private(each.buffer) for each in found)
    return is_unseen and loop.count.op in ("const", "select") and found[-1].may_halt_early


def _is_margin(stage: Statement) -> bool:
    """Whether a stage only keeps an array and its shadow alike where the update does not reach."""
    source = stage.value
    is_copy = source.op == "read" and source.args == stage.target.args
    return is_copy and stage.buffer.kind is Kind.SLOT and source.attr.family is stage.buffer.family


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def place(where: tuple[str, int]) -> str:
    return f"{basename(where[0])}:{where[1]}"


def box(extents: Sequence[int]) -> str:
    return " x ".join(map(str, extents))


def in_bytes(count: int) -> str:
    unit = min(max(count.bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**unit:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[unit]}"
