"""What `explain` says of a GPU's schedules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hotloop.kernel import ir
from hotloop.stencils.drawing import Picture
from hotloop.stencils.explanation import Explainer, Explanation, box, counted, in_bytes, place
from hotloop.stencils.gpu.backend import GpuBackend
from hotloop.stencils.gpu.execution import Footprint
from hotloop.stencils.gpu.forms import Span
from hotloop.stencils.gpu.model import Model
from hotloop.stencils.gpu.schedule import Part, Schedule, Tile
from hotloop.stencils.gpu.timing import Estimate
from hotloop.stencils.groups import Group
from hotloop.targets.gpu.dialects import PRINTERS


def explain(backend: GpuBackend, schedules: Sequence[Schedule]) -> Explanation:
    explainer = _GpuExplainer(backend, schedules)
    return explainer.explanation(PRINTERS[backend.options.target]().source(ir.launched(explainer.driver.function.body)))


class _GpuExplainer(Explainer):
    def __init__(self, backend: GpuBackend, schedules: Sequence[Schedule]) -> None:
        super().__init__(backend.plan, backend.call)
        self.backend, self.driver = backend, backend.driver(schedules)
        self.schedules = dict(zip(self.plan.groups, schedules, strict=True))
        self.usage = backend.usage(self.driver)

    def heading(self) -> Iterator[str]:
        options, arch = self.backend.options, self.backend.arch
        yield f"{self.plan.name}: target {options.target}, math {options.math}"
        yield (
            f"device: {arch.name}, {arch.units} units, each with {in_bytes(arch.shared)} of shared memory and "
            f"{arch.registers} registers; times are estimates"
        )
        footprint = Footprint(self.driver, self.call, self.backend.sizes)
        yield f"device memory: {in_bytes(footprint.copied)} for NumPy arrays, and {in_bytes(footprint.own)} more"

    def is_blocked(self, group: Group) -> bool:
        return self.schedules[group].deep is not None

    def schedule(self, group: Group) -> Iterator[str]:
        model, schedule = self.backend.models[group], self.schedules[group]
        first = 0
        if schedule.deep and schedule.deep.tile:
            yield from self._stream(model, schedule.deep, schedule.deep.tile, model.forms.whole)
            yield "steps that are left over:"
        for part in schedule.single:
            span, indent = model.forms.span(first, part.stages), "  " * bool(schedule.deep)
            which = f"stage {first + 1}" if part.stages == 1 else f"stages {first + 1} to {first + part.stages}"
            lines = self._stream(model, part, part.tile, span) if part.tile else _plain(model.plain(first), part)
            yield indent + f"{which}: " * (len(schedule.single) > 1) + next(lines)
            yield from (indent + line for line in lines)
            first += part.stages
        yield from self._rejected(model, schedule)

    def _stream(self, model: Model, part: Part, tile: Tile, span: Span) -> Iterator[str]:
        costs, placement = model.costs(span, tile), model.forms.placement(span, tile)
        depth = f", {counted(tile.depth, 'step')} deep" * (tile.depth > 1)
        yield (
            f"streaming tiles of {box(tile.widths)}{depth}, which keep {box(costs.kept(tile))}; "
            f"{box(tile.threads)} threads of {box(tile.points)} points; {counted(part.chunks, 'chunk')}"
        )
        shared = sum(ring.oldest - ring.youngest + 1 for ring in placement.rings.values())
        facts = [f"{sum(placement.oldest.values())} in registers", f"{shared} in shared memory"]
        facts += [f"and {len(placement.rings)} being written there"] * (tile.barriers == 1 and shared > 0)
        facts += ["with sums taken plane by plane"] * tile.splits_sums + ["inputs from memory"] * (
            tile.inputs == "memory"
        )
        yield f"  planes: {', '.join(facts)}"
        writer = self.driver.groups[self.plan.groups.index(model.group)]
        usage = self.usage.get(writer.streams[span, tile].name)
        report = f" (the assembler uses {usage.registers}, and spills {usage.spills} bytes)" if usage else ""
        yield (
            f"  about {costs.registers} registers{report}; {in_bytes(placement.shared_bytes(tile))} shared; "
            f"{counted(tile.resident, 'block')} a unit"
        )
        if isinstance(estimate := model.estimate(span, part.stages, tile), Estimate):
            yield f"  {estimate.useful:.0%} of the work is kept; {_figures(estimate, tile.depth)}"
        if tile.depth > 1 and model.group.loop:
            halo = max(costs.pipeline.halo[-1]) // tile.depth
            self.pictures.append(Picture(place(model.group.loop.place), costs.kept(tile)[-1], tile.depth, halo, True))

    def _rejected(self, model: Model, schedule: Schedule) -> Iterator[str]:
        """Beside the choice, by the mean time of a step."""
        count, lines = len(model.group.stages), []
        depth = schedule.deep.tile.depth if schedule.deep and schedule.deep.tile else 1
        if any(part.tile for part in schedule.parts):
            lines.append(f"plain sweeps: {_time(sum(model.plain(stage).seconds for stage in range(count)))} a step")
        if len(schedule.single) > 1 or not schedule.single[0].tile:
            fitting, reason = model.ranked(model.forms.span(0, count), count, 1)
            lines.append(f"one streaming kernel a step: {_brief(fitting[0], 1) if fitting else reason}")
        for option in model.options:
            if isinstance(option.found, str):
                lines.append(f"{option.depth} steps deep: {option.found}")
            elif option.depth != depth:
                mean = f"{_time(model.per_pass(option.found))} with the steps left over"
                lines.append(f"{option.depth} steps deep: {_brief(option.found, option.depth)}; {mean}")
        if model.caution > 1:
            lines.append("tiles nearer the limit of registers: the assembler reported spills")
        if lines and (model.group.loop or any(part.tile for part in schedule.parts)):
            yield "rejected:"
            yield from ("  " + line for line in lines)


def _plain(estimate: Estimate, part: Part) -> Iterator[str]:
    yield f"a plain sweep, {counted(part.rows, 'point')} a thread; {_figures(estimate, 1)}"


def _figures(estimate: Estimate, depth: int) -> str:
    traffic = estimate.traffic / max(estimate.points, 1) / depth
    return (
        f"{traffic:.1f} bytes per point and step; {_time(estimate.seconds / depth)} a step, limited by {estimate.limit}"
    )


def _brief(estimate: Estimate, depth: int) -> str:
    tiles = box(estimate.part.tile.widths if estimate.part.tile else ())
    return f"tiles of {tiles}, {_time(estimate.seconds / depth)} a step, limited by {estimate.limit}"


def _time(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} us" if seconds < 1e-3 else f"{seconds * 1e3:.3g} ms"
