"""slices.png: temperature and dose in three planes through the most heated voxel, then tissues and probes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import NullFormatter

from hotloop.bioheat.common import Array, Voxel, show_point
from hotloop.bioheat.result import LETHAL_DOSE, Result

AIR_COLOUR = "#eef1f4"
MOST_TISSUES = 10
MOST_NAMED_PROBES = 10  # The colours then repeat, and a longer legend crowds out the panels.
NOTICEABLE_RISE = 0.01  # K


@dataclass(frozen=True)
class _Plane:
    """A slice through a voxel, with the array axes that run across and up the page."""

    through: Voxel
    normal: int
    across: int
    up: int

    def cut(self, volume: Array) -> Array:
        index = tuple(self.through[axis] if axis == self.normal else slice(None) for axis in range(3))
        return volume[index].T if self.across < self.up else volume[index]


def draw(result: Result, summary: Mapping[str, Any]) -> Figure:
    figure = Figure(figsize=(13, 11), dpi=110, layout="constrained")
    figure.suptitle(
        f"Peak {summary['peak_c']:.2f} °C in {summary['peak_tissue']} at {show_point(summary['peak_position_mm'])} mm, "
        f"over {summary['duration_s']:g} s",
        fontsize=15,
        parse_math=False,
    )
    top, middle, bottom = figure.subfigures(3, 1, height_ratios=[3, 3, 2], squeeze=False)[:, 0]
    voxel = _most_heated(result, summary)
    first, second, third = (int(axis) for axis in np.argsort(np.abs(result.grid.directions).argmax(axis=0)))
    planes = [
        _Plane(voxel, third, first, second),
        _Plane(voxel, second, first, third),
        _Plane(voxel, first, second, third),
    ]

    # Not the minimum: a stray voxel of skin in the air would take half of the colours.
    shown = np.concatenate([plane.cut(result.peak)[plane.cut(result.tissue_index) >= 0] for plane in planes])
    coolest = float(np.percentile(shown, 0.5))
    temperatures = Normalize(coolest, max(summary["peak_c"], coolest + NOTICEABLE_RISE))
    _draw_row(top, result, planes, result.peak, temperatures, "inferno", "Peak temperature (°C)")
    greatest_dose = max(summary["cem43_max_min"], 1.0)
    doses = LogNorm(min(greatest_dose * 1e-3, 0.1), min(greatest_dose, 1e4), clip=True)
    _draw_row(middle, result, planes, result.cem43, doses, "viridis", "Thermal dose (CEM43 minutes)")

    charts = bottom.subplots(1, 2 if result.probes else 1, squeeze=False)[0]
    _draw_tissues(charts[0], summary["tissues"])
    if result.probes:
        _draw_probes(charts[1], result)
    return figure


def _most_heated(result: Result, summary: Mapping[str, Any]) -> Voxel:
    """A mild source is worth seeing even where resting tissue elsewhere is warmer."""
    rise = result.peak - result.initial
    greatest = rise.max()
    return tuple(np.argwhere(rise == greatest)[0] if greatest > NOTICEABLE_RISE else summary["peak_voxel"])


def _draw_row(
    row: SubFigure, result: Result, planes: list[_Plane], volume: Array, norm: Normalize, colours: str, title: str
) -> None:
    panels = row.subplots(1, 3)
    for axes, plane in zip(panels, planes, strict=True):
        tissue = plane.cut(result.tissue_index)
        (x_name, x), (y_name, y) = _edges(result, plane.across), _edges(result, plane.up)
        image = axes.imshow(
            np.ma.masked_where(tissue < 0, np.maximum(plane.cut(volume), norm.vmin or 0.0)),
            cmap=colormaps[colours].with_extremes(bad=AIR_COLOUR),
            norm=norm,
            origin="lower",
            extent=(x[0], x[-1], y[0], y[-1]),
            interpolation="nearest",
        )
        axes.add_collection(LineCollection(list(_borders(tissue, x, y)), colors="white", linewidths=0.4, alpha=0.5))
        z_name, z = _edges(result, plane.normal)
        level = z[plane.through[plane.normal] :][:2].mean()
        axes.set(title=f"{z_name} = {level:g} mm", xlabel=f"{x_name} (mm)", ylabel=f"{y_name} (mm)")
        axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    is_clipped = volume.max(where=result.tissue_index >= 0, initial=-np.inf) > norm.vmax
    bar = row.colorbar(
        image, ax=panels, label=title, format="{x:g}", pad=0.02, extend="max" if is_clipped else "neither"
    )
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    if isinstance(norm, LogNorm):
        bar.ax.axhline(LETHAL_DOSE, color="red")


def _edges(result: Result, axis: int) -> tuple[str, Array]:
    """The world axis nearest to an array axis, and the voxels' edges in mm along the array axis."""
    grid = result.grid
    direction = grid.directions[:, axis]
    nearest = int(np.abs(direction).argmax())
    distance = grid.affine[:3, 3] @ direction + (np.arange(grid.shape[axis] + 1) - 0.5) * grid.spacing[axis]
    is_oblique = abs(direction[nearest]) < 0.9999
    return "xyz"[nearest] + "'" * int(is_oblique), distance * np.sign(direction[nearest])


def _borders(tissue: Array, x: Array, y: Array) -> Array:
    """Line segments between voxels of different tissue."""
    j, i = np.nonzero(tissue[:, 1:] != tissue[:, :-1])
    upright = np.stack([x[i + 1], y[j], x[i + 1], y[j + 1]], axis=1)
    j, i = np.nonzero(tissue[1:] != tissue[:-1])
    level = np.stack([x[i], y[j + 1], x[i + 1], y[j + 1]], axis=1)
    return np.concatenate([upright, level]).reshape(-1, 2, 2)


def _draw_tissues(axes: Axes, tissues: Mapping[str, Mapping[str, float]]) -> None:
    names = sorted(tissues, key=lambda name: tissues[name]["peak_c"])[-MOST_TISSUES:]
    rows = range(len(names))
    t90, peak = ([tissues[name][key] for name in names] for key in ("t90_c", "peak_c"))
    axes.hlines(rows, t90, peak, color="0.8", linewidth=3, zorder=1)
    axes.scatter(t90, rows, color="tab:blue", label="T90 at the end")
    axes.scatter(peak, rows, color="tab:red", label="Peak")
    axes.set_yticks(rows, names, parse_math=False)
    axes.set(xlabel="Temperature (°C)", ylim=(-0.5, len(names) - 0.5))
    axes.set_title("By tissue" if len(names) == len(tissues) else f"The {len(names)} hottest tissues")
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="lower right")


def _draw_probes(axes: Axes, result: Result) -> None:
    for probe in result.probes:
        axes.plot(result.times, probe.temperature, label=f"{show_point(probe.point)} {probe.tissue}")
    axes.set(title="Probes", xlabel="Time (s)", ylabel="Temperature (°C)")
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(alpha=0.3)
    if len(result.probes) <= MOST_NAMED_PROBES:
        for text in axes.legend(fontsize="small").get_texts():
            text.set_parse_math(False)
