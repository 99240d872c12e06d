"""The benchmarks' programs on small grids, with the schedules that an H100 would get for the large ones."""

import numpy as np
import pytest
from devices import on
from numpy_oracle import assert_same, check, field
from random_programs.gpu_schedules import Prescribed, features, main_group

import hotloop
from benchmarks.gpu.cases import AVERAGED, BOXES, SIZE_SETS
from benchmarks.stencils import programs
from benchmarks.stencils.inputs import generate, program_call
from benchmarks.stencils.workloads import WORKLOADS, Case
from hotloop.stencils.gpu.schedule import Part, Schedule, Tile

STEPS = 27  # more than any depth, and divided by few


def schedule_at_full_size(name, in_place, math):
    """Untouched arrays take no memory."""
    case = next(case for case in SIZE_SETS["standard"] if case.name == name)
    small = generate(Case(name, (1,) * len(case.shape), case.steps))
    shapes = [np.add(case.shape, a.shape) - 1 if a.ndim > 1 else a.shape for a in small]
    function, arguments = program_call(case, small, in_place)
    kept = [np.empty(shape, a.dtype) for a, shape in zip(small, shapes, strict=True) if any(a is b for b in arguments)]
    compiled = hotloop.stencil(function, target="cuda", arch="sm_90", math=math)
    backend, schedules = compiled._schedule([*kept, *arguments[len(kept) :]], [])
    return schedules[backend.plan.groups.index(main_group(backend.plan))]


def small_call(name, in_place):
    shape = (37, 300) if "2d" in name else (13, 41, 70)
    case = Case(name, shape, 1 if name == "hdiff" else STEPS if len(shape) == 2 else 7)
    return program_call(case, generate(case), in_place)


@on("emulated", "cuda")
@pytest.mark.parametrize(
    ("name", "in_place"),
    [
        *((name, False) for name in AVERAGED if name not in (*BOXES, "heat3d_f32")),
        *((name, True) for name in ("jacobi2d_f64", "heat3d_f32", "wave3d")),
    ],
)
def test_workloads(gpu, name, in_place):
    function, arguments = small_call(name, in_place)
    options = Prescribed(gpu.target, schedule=schedule_at_full_size(name, in_place, "exact"))
    check(hotloop.Stencil(function, options), *arguments)


@pytest.mark.parametrize("name", BOXES)
def test_boxes_regrouped_by_plane_are_close_and_the_same_on_any_schedule(gpu, name):
    function, arguments = WORKLOADS[name].program, lambda: (field(9, 14, 21), field(9, 14, 21), 3)
    split = Tile((10, 12), (1, 1), splits_sums=True)
    deep = Part(tile=Tile((10, 12), (1, 1), depth=2, splits_sums=True), chunks=2)
    schedules = [Schedule((Part(),)), Schedule((Part(tile=split),), deep if name == "box27" else None)]
    if gpu.name != "opencl":
        schedules.append(schedule_at_full_size(name, False, "fast"))
    stencils = [hotloop.Stencil(function, Prescribed(gpu.target, "fast", schedule=s)) for s in schedules]
    first, *others = [compiled(*arguments()) for compiled in stencils]
    assert "split sums" in features(stencils[1])
    np.testing.assert_allclose(first, function(*arguments()), rtol=1e-14)
    for other in others:
        assert_same(other, first)


@on("cuda")
@pytest.mark.parametrize(
    ("function", "shape"), [(programs.jacobi_in_place, (2051, 3001)), (programs.heat_in_place, (131, 150, 203))]
)
def test_grids_that_fill_the_device(gpu, function, shape):
    check(gpu.stencil(function), field(*shape), STEPS)
