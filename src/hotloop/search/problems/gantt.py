"""A Gantt chart of a flow-shop schedule."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hotloop.errors import InputError
from hotloop.files import check_output_folder, staged_folder

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
_BAR_HEIGHT = 0.8
_LABEL_POINTS = 7
_DIGIT_INCHES = 0.065
_MARGIN_INCHES = 0.8
_MOST_LABELLED_JOBS = 100  # With more, few bars have room for a label, and outlines would hide the rest.


def check_path(path: Path) -> None:
    """Fails before a long search if `draw` would fail after it."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot draw into {path}: the name must end in {' or '.join(SUFFIXES)}")
    if path.is_dir():
        raise InputError(f"cannot draw into {path}: it is a folder")
    check_output_folder(path.parent)


def draw(times: ArrayLike, order: Sequence[int], path: str | os.PathLike[str]) -> None:
    """Writes the chart of the jobs in `order`, each as early as it can run. `times` is by job and machine."""
    path = Path(path)
    check_path(path)
    figure = chart(times, order)
    with staged_folder(path.parent) as scratch:
        figure.savefig(scratch / path.name)


def chart(times: ArrayLike, order: Sequence[int]) -> Figure:
    from matplotlib import colormaps
    from matplotlib.collections import PolyCollection
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    durations = _in_order(np.asarray(times), order)
    jobs, machines = durations.shape
    ends = _ends(durations)
    starts, makespan = ends - durations, ends[-1, -1]
    width, height = min(max(9, 0.36 * (jobs + machines)), 22), min(1.4 + 0.36 * machines, 16)
    figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
    axes = figure.add_subplot()

    is_labelled = jobs <= _MOST_LABELLED_JOBS
    across = np.stack([starts, ends, ends, starts], axis=-1)
    down = np.arange(machines)[:, None] + np.array([-1, -1, 1, 1]) * _BAR_HEIGHT / 2
    corners = np.stack(np.broadcast_arrays(across, down), axis=-1).reshape(-1, 4, 2)
    palette = colormaps["Set3"]  # Light enough for black labels. Colours go by position, so that neighbours differ.
    colours = palette(np.repeat(np.arange(jobs) % palette.N, machines))
    axes.add_collection(PolyCollection(list(corners), fc=colours, ec="0.25", lw=0.4 if is_labelled else 0))
    span = float(makespan) or 1.0
    if is_labelled:
        _label_bars(axes, order, starts, durations, span * _DIGIT_INCHES / (width - _MARGIN_INCHES))

    axes.set(xlim=(0, span), ylim=(machines - 0.5, -0.5), xlabel="time", ylabel="machine")
    axes.set_title(f"Makespan {makespan} ({jobs} x {machines}; jobs and machines count from 0)")
    axes.yaxis.set_major_locator(MaxNLocator(nbins=40, integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _in_order(times: NDArray[Any], order: Sequence[int]) -> NDArray[Any]:
    if times.ndim != 2 or not times.size:
        raise InputError(f"times must be a table by job and machine, but its shape is {times.shape}")
    if sorted(order) != list(range(len(times))):
        raise InputError(f"the order must have each of the jobs 0 to {len(times) - 1} once")
    return times[list(order)].astype(np.promote_types(times.dtype, np.int64))


def _ends(durations: NDArray[Any]) -> NDArray[Any]:
    ends = np.zeros(np.add(durations.shape, 1), durations.dtype)
    for (place, machine), duration in np.ndenumerate(durations):
        ends[place + 1, machine + 1] = max(ends[place, machine + 1], ends[place + 1, machine]) + duration
    return ends[1:, 1:]


def _label_bars(
    axes: Axes, order: Sequence[int], starts: NDArray[Any], durations: NDArray[Any], time_per_digit: float
) -> None:
    for (place, machine), duration in np.ndenumerate(durations):
        label = str(order[place])
        if duration >= len(label) * time_per_digit:
            middle = starts[place, machine] + duration / 2
            axes.text(middle, machine, label, ha="center", va="center", size=_LABEL_POINTS, in_layout=False)
