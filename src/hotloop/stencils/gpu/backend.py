"""Runs a plan on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hotloop.errors import ToolchainError
from hotloop.kernel import ir
from hotloop.kernel.expr import Expr, const
from hotloop.stencils.backend import Backend
from hotloop.stencils.gpu.driver import GpuDriver, settings
from hotloop.stencils.gpu.execution import Executable, Footprint
from hotloop.stencils.gpu.forms import Forms
from hotloop.stencils.gpu.model import Model
from hotloop.stencils.gpu.schedule import Part, Schedule, Tile
from hotloop.stencils.gpu.transfers import sizes_on_device
from hotloop.stencils.gpu.updates import NotStreamableError
from hotloop.stencils.groups import Group
from hotloop.targets.choice import gpu_for
from hotloop.targets.gpu import architecture, nvrtc
from hotloop.targets.gpu.device import Device, Usage

if TYPE_CHECKING:
    from hotloop.stencils.explanation import Explanation

_LIST_SHARE = 16  # of the memory, for each `append` to a list whose length is not known
_RIVALS = 8  # tiles of one depth that tuning tries


class GpuBackend(Backend[Schedule]):
    @cached_property
    def device(self) -> Device:
        return gpu_for(self.options.target, self.options.device, self.plan.device_arrays(self.call))

    @cached_property
    def arch(self) -> architecture.Architecture:
        return architecture.named(self.options.arch) if self.options.arch else self.device.architecture

    @cached_property
    def models(self) -> dict[Group, Model]:
        plan, is_fast = self.plan, self.options.is_fast
        return {g: Model(Forms(plan.program, g, is_fast), self.arch, self.call.assumptions) for g in plan.groups}

    @cached_property
    def sizes(self) -> dict[Expr, Expr]:
        return sizes_on_device(self.plan, self.call)

    def choose(self) -> list[Schedule]:
        """Where the assembler finds that a kernel spills, the model chooses again, now counting on more registers."""
        while True:
            schedules = [model.schedule() for model in self.models.values()]
            driver = self.driver(schedules)
            usage, is_settled = self.usage(driver), True
            for writer in driver.groups:
                model, caution = self.models[writer.group], 0.0
                for (span, tile), function in writer.streams.items():
                    if function.name in usage and usage[function.name].spills:
                        most = self.arch.most_registers(tile.block, tile.resident)
                        caution = max(caution, (most + 1) / model.costs(span, tile).registers, 1.05 * model.caution)
                if caution:
                    self.models[writer.group], is_settled = (
                        Model(model.forms, self.arch, model.assumptions, caution),
                        False,
                    )
            if is_settled:
                return schedules
            del self.plan.drivers[driver.identity]

    def usage(self, driver: GpuDriver) -> Mapping[str, Usage]:
        """The assembler's report, if there is one to be had."""
        if not (kernels := ir.launched(driver.function.body)):
            return {}
        if self.options.arch is None:
            return self.device.usage(kernels)
        if self.options.target != "cuda" or not nvrtc.is_installed():
            return {}
        return nvrtc.assemble(kernels, self.options.arch).usage

    def driver(self, schedules: Sequence[Schedule]) -> GpuDriver:
        plan, forms, is_fast = self.plan, [model.forms for model in self.models.values()], self.options.is_fast
        return plan.driver(self.call, self.sizes, lambda memory: GpuDriver(plan, memory, forms, schedules, is_fast))

    def executable(self, schedules: Sequence[Schedule]) -> Executable:
        driver, device = self.driver(schedules), self.device
        limits = device.limits
        if not all(self._fits_device(s, group, limits) for s, group in zip(schedules, self.plan.groups, strict=True)):
            raise ToolchainError(f"{device.name} cannot hold the blocks planned for {self.arch.name}. Leave out arch=.")
        call, sizes = self.call, self.sizes
        if (room := self.plan.recorder.room) is not None:  # unlike the host's memory, all of it is taken at once
            share = {room: const(min(device.memory // _LIST_SHARE, call.assumptions.sample(room)))}
            call = replace(call, assumptions=replace(call.assumptions, samples=call.assumptions.samples | share))
            sizes = sizes | share
        footprint = Footprint(driver, call, sizes)
        if footprint.own + footprint.copied > device.memory:
            raise footprint.refusal(device)
        return Executable(driver, call, sizes | settings(schedules), footprint, device)

    def explain(self, schedules: Sequence[Schedule]) -> Explanation:
        from hotloop.stencils.gpu.explanation import explain

        return explain(self, schedules)

    def stopwatch(self, schedules: Sequence[Schedule]) -> Callable[[], float]:
        execute, arguments = self.executable(schedules), [self.call.values[s] for s in self.plan.host.arguments]
        return lambda: execute.time(arguments)

    def neighbours(self, schedule: Schedule, group: Group) -> Iterator[Schedule]:
        """Other chunks, which need no compile; then the model's runners-up."""
        model = self.models[group]
        if group.loop is not None and self.call.count(group.loop) != 1:
            yield from (replace(schedule, deep=part) for part in _other_chunks(schedule.deep))
            yield Schedule(schedule.single)
            depths = sorted(model.options, key=lambda o: 1e9 if isinstance(o.found, str) else model.per_pass(o.found))
            if schedule.deep and schedule.deep.tile:
                depths += [option for option in depths if option.depth == schedule.deep.tile.depth]
            for place, option in enumerate(depths):
                fitting, _ = model.ranked(model.forms.whole, len(group.stages), option.depth)
                rivals = fitting[: 1 if place < len(model.options) else _RIVALS]
                yield from (model.with_deep(schedule, estimate) for estimate in rivals)
        for place, (part, span) in enumerate(model.forms.spans(Schedule(schedule.single))):
            others: list[tuple[Part, ...]] = [(other,) for other in _other_chunks(part)]
            others += [tuple(Part(rows=rows) for _ in range(part.stages)) for rows in (4, 2, 1)]
            others += [(estimate.part,) for estimate in model.ranked(span, part.stages, 1)[0][:_RIVALS]]
            yield from (
                replace(schedule, single=(*schedule.single[:place], *o, *schedule.single[place + 1 :])) for o in others
            )

    def fits(self, schedule: Schedule, group: Group) -> bool:
        is_possible = schedule.is_well_formed(len(group.stages), group.rank) and (group.loop or not schedule.deep)
        return bool(is_possible) and self._fits_device(schedule, group, self.arch)

    def _fits_device(self, schedule: Schedule, group: Group, limits: architecture.Architecture) -> bool:
        model = self.models[group]
        try:
            return all(
                min(model.costs(span, tile).kept(tile)) > 0
                and limits.resident(tile.block, 1, model.forms.placement(span, tile).shared_bytes(tile))
                for part, span in model.forms.spans(schedule)
                if (tile := part.tile)
            )
        except NotStreamableError:
            return False

    def revive(self, **fields: Any) -> Schedule:
        def part(tile: dict[str, Any] | None, **rest: int) -> Part:
            return Part(tile=Tile(**tile) if tile else None, **rest)

        single, deep = fields.pop("single"), fields.pop("deep")
        return Schedule(tuple(part(**each) for each in single), deep and part(**deep), **fields)

    def hardware(self) -> list[Any]:
        return [self.options.arch or self.device.name]


def _other_chunks(part: Part | None) -> list[Part]:
    counts = (part.chunks * 2, part.chunks // 2) if part and part.tile else ()
    return [replace(part, chunks=count) for count in counts if part and count]
