"""`simulate`: check the input, build the network, find the resting state, march."""

import warnings
from collections.abc import Iterable, Sequence
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from hotloop.bioheat.anatomy import FIRST_TISSUE, Anatomy, classify
from hotloop.bioheat.common import Array, Progress, Voxel, check_number, show_point
from hotloop.bioheat.grid import Grid
from hotloop.bioheat.kernels import compile_kernels
from hotloop.bioheat.network import ABSOLUTE_ZERO, Surroundings, build_network
from hotloop.bioheat.resting import resting_state
from hotloop.bioheat.result import ProbeHistory, Result
from hotloop.bioheat.schedule import Schedule, read_schedule
from hotloop.bioheat.source import Focus, applied_power
from hotloop.bioheat.stepping import check_feasible
from hotloop.bioheat.tissues import Tissue, blood_capacity, check_distinct, read_tissues
from hotloop.bioheat.transient import run_transient
from hotloop.errors import InputError

BOILING = 100.0


def simulate(
    labels: ArrayLike,
    tissues: Iterable[Tissue] | str | PathLike[str],
    *,
    duration: float,
    spacing: ArrayLike | None = None,
    affine: ArrayLike | None = None,
    power: ArrayLike | None = None,
    sar: ArrayLike | None = None,
    focus: Focus | None = None,
    schedule: Schedule | str | PathLike[str] | None = None,
    probes: Iterable[Sequence[float]] = (),
    initial: str | float | ArrayLike = "steady",
    arterial: float = 37.0,
    ambient: float = 22.0,
    h: float = 10.0,
    outside: int | Sequence[int] = 0,
    target: str = "cpu",
    threads: int | None = None,
    device: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Solve Pennes' bioheat equation on a labelled volume. The arguments are left unchanged.

    Args:
        labels: A 3-D array of whole numbers.
        tissues: What each label stands for, or the path of a tissue table.
        duration: Seconds. Zero gives the initial state.
        spacing: The voxel size in mm, one or three numbers; 1 by default. Voxel (0, 0, 0) is then at the origin.
        affine: Instead of `spacing`, a 4 x 4 matrix from voxel indices to mm.
        power: The source in W/m3, as an array like `labels` or a number.
        sar: Instead of `power`, the source in W/kg.
        focus: Instead of `power`, a Gaussian source.
        schedule: Scales the source over time. May be the path of a schedule table.
        probes: Points, in mm, whose temperature is recorded after every step.
        initial: "steady" for the resting state without the source, or Celsius as a number or an array like `labels`.
        arterial: The temperature of arterial blood, Celsius.
        ambient: The temperature outside, Celsius.
        h: The heat transfer coefficient of faces towards the outside, W/m2/K.
        outside: The label or labels of the outside.
        target: As for `hotloop.stencil`.
        threads: As for `hotloop.stencil`.
        device: As for `hotloop.stencil`.
        progress: Called now and then with the name of a stage and the fraction of it that is done.
    """
    check_number("the duration", duration, least=0)
    if threads is not None:
        check_number("threads", threads, least=1)
    labels = np.asarray(labels)
    grid = Grid.of(labels.shape, spacing, affine)
    table = _tissue_table(tissues)
    if isinstance(schedule, str | PathLike):
        schedule = read_schedule(schedule)
    if schedule is not None and power is None and sar is None and focus is None:
        raise InputError("a schedule needs a source to scale: give power, sar or focus")
    surroundings = Surroundings(arterial, ambient, h, blood_capacity(table))
    outside_labels = [int(label) for label in np.atleast_1d(outside)]
    anatomy = classify(labels, table, outside_labels)
    points = [tuple(point) for point in probes]
    voxels = [_probe_voxel(point, grid, anatomy) for point in points]
    source = applied_power(anatomy, grid, power, sar, focus)
    given_start = _given_start(initial, anatomy, arterial)
    network = build_network(anatomy, grid.spacing, surroundings)
    check_feasible(duration, network.fastest_decay())

    kernels = compile_kernels(target, threads, device)
    report = progress or (lambda stage, done: None)
    window, is_tissue = anatomy.window, anatomy.is_tissue
    u = resting_state(anatomy, network, kernels, report) if given_start is None else given_start
    start = window.restore(u + arterial, is_tissue, ambient)
    working_probes = tuple(window.to_working(voxel) for voxel in voxels)
    course = run_transient(
        u, network, source, schedule or Schedule([0.0], [1.0]), float(duration), float(arterial),
        working_probes, kernels, report,
    )  # fmt: skip
    if (hottest := course.peak.max()) > BOILING:
        warnings.warn(f"tissue reaches {hottest:.4g} C, but boiling is not modelled", stacklevel=2)

    return Result(
        temperature=window.restore(course.temperature, is_tissue, ambient),
        peak=window.restore(course.peak, is_tissue, ambient),
        cem43=window.restore(course.dose, is_tissue, 0.0),
        initial=start,
        times=course.times,
        probes=tuple(
            ProbeHistory(tuple(map(float, point)), voxel, anatomy.tissue_at(working).name, history)
            for point, voxel, working, history in zip(
                points, voxels, working_probes, course.probe_temperatures.T, strict=True
            )
        ),
        tissues=anatomy.tissues,
        tissue_index=np.maximum(anatomy.volume_kinds.astype(np.int32) - FIRST_TISSUE, -1),
        grid=grid,
        settings={
            "duration_s": float(duration),
            "initial": np.asarray(initial).item() if np.ndim(initial) == 0 else "array",
            "arterial_c": float(arterial),
            "ambient_c": float(ambient),
            "h_w_m2_k": float(h),
            "outside": outside_labels,
            "blood_capacity_j_m3_k": float(surroundings.blood_capacity),
            "source_w": float(source.sum(dtype=float) * grid.spacing.prod() * 1e-9),
        },
    )


def _tissue_table(tissues: Iterable[Tissue] | str | PathLike[str]) -> list[Tissue]:
    if isinstance(tissues, str | PathLike):
        return read_tissues(tissues)
    table = list(tissues)
    for n, tissue in enumerate(table):
        if not isinstance(tissue, Tissue):
            raise InputError(f"tissues must be a list of Tissue or the path of a table, but it holds {tissue!r}")
        check_distinct(tissue, table[:n])
    return table


def _probe_voxel(point: Sequence[float], grid: Grid, anatomy: Anatomy) -> Voxel:
    voxel = grid.nearest_voxel(point, "the probe")
    if anatomy.volume_kinds[voxel] < FIRST_TISSUE:
        raise InputError(f"the probe {show_point(point)} is in air, at voxel {voxel}; move it into tissue")
    return voxel


def _given_start(initial: str | ArrayLike, anatomy: Anatomy, arterial: float) -> Array | None:
    """The temperature above arterial blood in the working layout, or None for the resting state."""
    if isinstance(initial, str) and initial == "steady":
        return None
    celsius = np.asarray(initial)
    if celsius.dtype.kind not in "iuf":
        raise InputError(f"initial must be 'steady' or a temperature in Celsius, not {initial!r}")
    if celsius.shape not in ((), anatomy.window.shape):
        raise InputError(f"initial has the shape {celsius.shape}, but the labels have {anatomy.window.shape}")
    working = anatomy.window.take(np.broadcast_to(celsius, anatomy.window.shape), np.float64)
    working = np.where(anatomy.is_tissue, working, arterial)
    if not (np.isfinite(working) & (working > ABSOLUTE_ZERO)).all():
        raise InputError("the initial temperature must be finite and above absolute zero")
    return working - arterial
