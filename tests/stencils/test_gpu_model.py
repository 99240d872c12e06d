"""The resource model, against the assembler's report. None of it needs a GPU."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from devices import require

import hotloop
from benchmarks.stencils import programs
from hotloop.stencils.gpu import resources
from hotloop.stencils.options import Options
from hotloop.stencils.plans import plan_for
from hotloop.targets.gpu import architecture, nvrtc
from hotloop.targets.gpu.dialects import shared_offsets

PLANE, CUBE = (8192, 8192), (512, 512, 512)


@pytest.fixture(autouse=True)
def assembler():
    require(nvrtc.is_installed(), "NVRTC")


def fields(count, shape, dtype="f8"):
    """Their pages are never touched, so they take no memory."""
    return [np.empty(shape, dtype) for _ in range(count)]


def offsets(rank, radius, is_box):
    span = range(-radius, radius + 1)
    if not is_box:
        return [tuple(d * (a == axis) for a in range(rank)) for axis in range(rank) for d in span if d or not axis]
    return [()] if rank == 0 else [(d, *rest) for d in span for rest in offsets(rank - 1, radius, True)]


def shifted(u, radius, offset):
    return u[tuple(slice(radius + d, n - radius + d) for d, n in zip(offset, u.shape, strict=True))]


def relax(a, b, radius, is_box, steps):
    radius = len(range(radius))  # a constant
    for _ in range(steps):
        terms = [(k + 1) / 1000 * shifted(a, radius, at) for k, at in enumerate(offsets(a.ndim, radius, is_box))]
        shifted(b, radius, (0,) * a.ndim)[...] = sum(terms)
        a, b = b, a


def planned(function, arguments, archs=("sm_90",), math="exact"):
    """For each architecture: the backend, its schedules, and the assembler's report."""
    plan = plan_for(function, arguments, [])
    for arch in archs:
        backend = Options("cuda", math, arch=arch).backend(plan, plan.match(arguments))
        schedules = backend.choose()
        yield backend, schedules, backend.usage(backend.driver(schedules))


def assert_fits(function, arguments, math="exact"):
    for backend, schedules, usage in planned(function, arguments, ("sm_80", "sm_90"), math):
        assert usage
        assert {(kernel.spills, kernel.stack) for kernel in usage.values()} == {(0, 0)}
        for writer in backend.driver(schedules).groups:
            for (span, tile), kernel in writer.streams.items():
                turn, registers = backend.models[writer.group].costs(span, tile), usage[kernel.name].registers
                _, shared = shared_offsets(kernel)
                assert shared == turn.placement.shared_bytes(tile)
                assert backend.arch.resident(tile.block, registers, shared) >= tile.resident
                # The assembler takes more than it needs where it may, to have more loads under way.
                assert 0.6 * turn.registers <= registers <= 2 * turn.registers


@pytest.mark.parametrize("radius", [1, 2, 3, 4])
@pytest.mark.parametrize("is_box", [False, True], ids=["star", "box"])
@pytest.mark.parametrize("shape", [PLANE, CUBE], ids=["2d", "3d"])
def test_stars_and_boxes_neither_spill_nor_have_a_stack(shape, is_box, radius):
    assert_fits(relax, (*fields(2, shape), radius, is_box, 24))


WORKLOADS = {
    "jacobi": lambda: (*fields(2, PLANE, "f4"), 24),
    "jacobi_in_place": lambda: (*fields(1, PLANE), 24),
    "heat": lambda: (*fields(2, CUBE), 24),
    "heat_in_place": lambda: (*fields(1, CUBE, "f4"), 24),
    "bioheat": lambda: (*fields(10, CUBE, "f4"), 24),
    "wave": lambda: (*fields(3, CUBE, "f4"), 24),
    "wave_in_place": lambda: (*fields(3, CUBE), 24),
    "fdtd": lambda: (*fields(3, PLANE), np.empty(24), 24),
    "hdiff": lambda: (np.empty((516, 516, 512)), *fields(2, CUBE)),
    "box27": lambda: (*fields(2, CUBE), 24),
    "box125": lambda: (*fields(2, CUBE), 24),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_nor_do_the_benchmark_workloads(name):
    assert_fits(getattr(programs, name), WORKLOADS[name](), "fast" if name.startswith("box") else "exact")


def test_a_kernel_that_the_model_misjudges_is_chosen_again(monkeypatch):
    honest = resources.Turn._registers
    monkeypatch.setattr(resources.Turn, "_registers", lambda turn: honest(turn) * 3 // 4)
    ((backend, _, usage),) = planned(programs.heat, WORKLOADS["heat"]())
    assert any(model.caution > 1 for model in backend.models.values())
    assert not any(kernel.spills for kernel in usage.values())


def in_any_order(a, b, steps):
    for _ in range(steps):
        faces, rest = (
            sum(shifted(a, 1, at[::-1]) for at in offsets(3, 1, True) if (sum(d != 0 for d in at) == 1) == is_face)
            for is_face in (True, False)
        )
        b[1:-1, 1:-1, 1:-1] = a[1:-1, 1:-1, 1:-1] + 0.01 * (2 * faces + rest - 33 * a[1:-1, 1:-1, 1:-1])
        a, b = b, a


def test_under_fast_math_a_box_needs_one_shared_plane_a_stage():
    ((backend, schedules, _),) = planned(in_any_order, (*fields(2, CUBE), 24), math="fast")
    forms = backend.models[backend.plan.groups[0]].forms
    for part, span in forms.spans(schedules[0]):
        rings = forms.placement(span, part.tile).rings.values()
        assert [ring.oldest - ring.youngest for ring in rings] == [0] * part.tile.depth


def chain(stages, steps):
    for _ in range(steps):
        for before, after in zip(stages, [*stages[1:], stages[0]], strict=True):
            after[2:-2, 2:-2, 2:-2] = 0.05 * sum(shifted(before, 2, at) for at in offsets(3, 2, False))


def test_a_group_that_would_spill_is_split(capsys):
    arguments = fields(8, (256, 256, 256)), 24
    ((_, (schedule,), usage),) = planned(chain, arguments)
    assert 1 < len(schedule.single) < 8
    assert not any(kernel.spills for kernel in usage.values())
    text = hotloop.stencil(chain, target="cuda", arch="sm_90").explain(*arguments).text
    assert re.search(r"one streaming kernel a step: it would need (about \d+ registers|\d+ KiB of shared)", text)


def test_the_streamed_axis_is_split_only_to_fill_the_device():
    chunks = {}
    for shape in [(4000, 40, 40), (40, 4000, 4000)]:
        ((_, (schedule,), _),) = planned(programs.heat, (*fields(2, shape), 24))
        chunks[shape] = schedule.deep.chunks
    assert chunks[4000, 40, 40] > 20
    assert chunks[40, 4000, 4000] == 1


def test_explain_shows_the_choice_and_its_rivals_for_a_named_architecture(capsys):
    explanation = hotloop.stencil(programs.heat, target="cuda", arch="sm_90").explain(*WORKLOADS["heat"]())
    chosen, rejected = explanation.text.split("rejected:")
    for fact in ("sm_90", "blocked in time", "steps deep", "the assembler uses", "KiB shared", "bytes per point"):
        assert fact in chosen
    assert "plain sweeps: " in rejected
    assert "steps deep: " in rejected
    assert "__global__" in explanation.source
    assert ElementTree.fromstring(explanation._repr_svg_()).findall(".//{*}polygon")
    assert (
        "__kernel" in hotloop.stencil(programs.heat, target="opencl", arch="sm_80").explain(*fields(2, CUBE), 1).source
    )


def test_an_unknown_architecture_is_refused():
    with pytest.raises(hotloop.InputError, match=r"sm_80.*sm_90.*not 'h100'"):
        hotloop.stencil(programs.heat, target="cuda", arch="h100")


@pytest.mark.parametrize(
    ("threads", "registers", "shared", "blocks"),
    [(256, 32, 0, 8), (256, 33, 0, 6), (1024, 65, 0, 0), (128, 255, 0, 2), (128, 32, 76 << 10, 2), (96, 128, 0, 5)],
)
def test_occupancy_follows_the_hardwares_rules(threads, registers, shared, blocks):
    arch = replace(architecture.named("sm_90"), blocks=32)
    assert arch.resident(threads, registers, shared) == blocks
    assert not blocks or arch.most_registers(threads, blocks) >= registers
