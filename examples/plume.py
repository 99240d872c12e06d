"""A city's plume makes ozone downwind. Transport by a stencil alternates with chemistry; the picture is plume.png."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import hotloop
import hotloop.chem

PPB = 2.5e10  # molecules/cm3
LENGTH, WIND, DIFFUSIVITY = 240e3, (4.0, 0.8), 500.0  # m; m/s towards the east and the north; m2/s
CITY, CITY_RADIUS = (40e3, 40e3), 10e3  # m
START, END, SPLIT = 4 * 3600, 16 * 3600, 600  # seconds of the day; transport and chemistry alternate every SPLIT


@hotloop.stencil
def transport(c, steps, east, north, mixing):
    """Upwind advection and diffusion of every species, whose axis is the last. The air blows in unchanged."""
    for _ in range(steps):
        here = c[1:-1, 1:-1]
        west_of, south_of = c[1:-1, :-2], c[:-2, 1:-1]
        around = west_of + south_of + c[1:-1, 2:] + c[2:, 1:-1]
        c[1:-1, 1:-1] = here + east * (west_of - here) + north * (south_of - here) + mixing * (around - 4 * here)
        c[:, -1] = c[:, -2]
        c[-1] = c[-2]


def simulate(columns):
    mechanism = hotloop.chem.load(Path(__file__).with_name("smog.def"))
    solver = hotloop.chem.Solver(mechanism)
    spacing = LENGTH / columns
    y, x = (np.indices((columns // 2, columns)) + 0.5) * spacing
    city = np.exp(-((x - CITY[0]) ** 2 + (y - CITY[1]) ** 2) / CITY_RADIUS**2)
    emissions = {name: city * ppb_per_hour * PPB / 3600 for name, ppb_per_hour in (("NO", 6), ("CO", 200), ("HCHO", 6))}
    sunlight = hotloop.chem.Sun(lat=45, lon=0, date="2024-06-21").light

    shares = np.array([WIND[0] / spacing, WIND[1] / spacing, DIFFUSIVITY / spacing**2]) * SPLIT
    steps = int(shares @ [1, 1, 4]) + 1  # so that no cell gives away more than it has
    conc, next_step = np.tile(mechanism.initial, (*city.shape, 1)), None
    for time in range(START, END, SPLIT):
        transport(conc, steps, *(shares / steps).tolist())
        result = solver.integrate(
            conc, time, time + SPLIT, {"SUN": sunlight}, emissions=emissions, first_step=next_step
        )
        conc, next_step = result.conc, result.next_step
    return {name: conc[..., mechanism.column(name)] / PPB for name in ("NO2", "HCHO", "O3", "HNO3")}


def draw(fields):
    figure = Figure(figsize=(11, 5.4), dpi=110, layout="constrained")
    figure.suptitle(f"A city (+) in a westerly wind, at {END // 3600}:00")
    for axes, (name, field) in zip(figure.subplots(2, 2).flat, fields.items(), strict=True):
        image = axes.imshow(field, origin="lower", extent=(0, LENGTH / 1e3, 0, LENGTH / 2e3), cmap="magma")
        axes.plot(CITY[0] / 1e3, CITY[1] / 1e3, "c+")
        axes.set(title=name, xlabel="km", ylabel="km")
        figure.colorbar(image, label="ppb")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=160, help="cells from west to east")
    parser.add_argument("--output", "-o", type=Path, default=Path("plume.png"))
    options = parser.parse_args()
    fields = simulate(options.columns)
    draw(fields).savefig(options.output)
    print(f"Ozone is from {fields['O3'].min():.1f} to {fields['O3'].max():.1f} ppb. The picture is {options.output}")
