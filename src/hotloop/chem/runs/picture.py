"""A panel for each of a few species, over time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

from hotloop.chem.runs.entries import Role
from hotloop.chem.runs.problem import Problem
from hotloop.chem.series import Series
from hotloop.chem.sun import Sun
from hotloop.chem.values import Floats

_PANELS, _MOST_ACROSS = 12, 4
_FAMILIAR = ("O3", "NO", "NO2", "OH", "HO", "HO2", "NO3")
_RATIOS = {"ppm": 1e-6, "ppb": 1e-9, "ppt": 1e-12}
_TICK_HOURS = (1, 2, 3, 6, 12, 24, 48)
_CLOCKS = (("d", 86400, 10 * 86400), ("h", 3600, 2 * 3600), ("s", 1, 0))  # each with the least span that suits it


def draw(problem: Problem, history: Floats, title: str, air: Any = None, sun: Sun | None = None) -> Figure:
    """With the density of air, abundant species are shown as mixing ratios. With the sun, nights are shaded."""
    times, columns = problem.times, problem.shown or _chosen(problem, history)
    down = math.ceil(len(columns) / _MOST_ACROSS)
    across = math.ceil(len(columns) / down)
    figure = Figure(figsize=(max(3.3 * across, 6.5), 0.8 + 2.4 * down), dpi=110, layout="constrained")
    clock, seconds = next((name, size) for name, size, least in _CLOCKS if times[-1] - times[0] >= least)
    if sun:
        title += f" at {abs(sun.lat):g}°{'NS'[sun.lat < 0]} {abs(sun.lon):g}°{'EW'[sun.lon < 0]}; nights are shaded"
    figure.suptitle(title, parse_math=False)
    figure.supxlabel(f"time ({clock}{f' after {sun.date} 00:00 UTC' if sun else ''})", fontsize="medium")
    fine = np.linspace(times[0], times[-1], 2000)
    for place, column in enumerate(columns, start=1):
        axes = figure.add_subplot(down, across, place)
        _panel(axes, times / seconds, history[:, column], air(times) if isinstance(air, Series) else air)
        axes.set_title(problem.mechanism.species[column], parse_math=False, fontweight="bold")
        if clock == "h":
            axes.xaxis.set_major_locator(MultipleLocator(next(h for h in _TICK_HOURS if np.ptp(times) <= 6 * h * 3600)))
        if sun:
            is_night = sun(fine) > math.pi / 2
            axes.fill_between(fine / seconds, 0, 1, is_night, transform=axes.get_xaxis_transform(), color="0.92", lw=0)
    return figure


def _panel(axes: Axes, times: Floats, values: Floats, air: Any) -> None:
    unit = "concentration" if air is None else "molecules/cm³"
    if air is not None:
        peak = np.nanmax(values / air, initial=0)
        if fitting := [name for name, size in _RATIOS.items() if peak >= size]:
            unit, values = fitting[0], values / air / _RATIOS[fitting[0]]
    axes.plot(times, values, marker="o" if len(times) < 10 else None)
    axes.set_ylabel(unit)
    axes.margins(x=0)
    axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-3, 4), useMathText=True)
    axes.spines[["top", "right"]].set_visible(False)


def _chosen(problem: Problem, history: Floats) -> list[int]:
    """Of those that change: the familiar ones, those that the user has named, then those that change most."""
    mechanism, known = problem.mechanism, problem.names.species
    change = np.ptp(np.nan_to_num(history), axis=0)
    named = [name for role, name in (entry.target for entry in problem.entries) if name and role is not Role.SET]
    first = [mechanism.column(name) for name in (*_FAMILIAR, *named) if name.upper() in known]
    ranked = dict.fromkeys([*first, *np.argsort(-change, kind="stable").tolist()])
    return ([column for column in ranked if change[column] > 0] or list(ranked))[:_PANELS]
