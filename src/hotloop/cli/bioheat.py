"""`hotloop bioheat`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table

from hotloop.cli.options import Device, Target, Threads, option
from hotloop.cli.progress import progress_bars
from hotloop.errors import InputError
from hotloop.files import check_output_folder


def bioheat(
    labels: Annotated[Path, typer.Argument(metavar="LABELS.nii.gz", help="The labelled volume.")],
    tissues: Annotated[Path, option("Run", "FILE.csv", "The properties of each label's tissue.")],
    duration: Annotated[float, option("Run", "SECONDS", "The time to simulate.")],
    output: Annotated[Path, option("Run", "DIR", "The folder for the results.", "--output", "-o")],
    probe: Annotated[list[str] | None, option("Run", "X,Y,Z", "Record this point, in mm. May be repeated.")] = None,
    power: Annotated[Path | None, option("Source", "FILE.nii.gz", "A map of power in W/m3.")] = None,
    sar: Annotated[Path | None, option("Source", "FILE.nii.gz", "A map of power in W/kg.")] = None,
    focus: Annotated[str | None, option("Source", "X,Y,Z", "The centre of a Gaussian source, in mm.")] = None,
    width: Annotated[float | None, option("Source", "MM", "Its full width at half maximum.")] = None,
    peak: Annotated[float | None, option("Source", "W_KG", "Its power at the centre, in W/kg.")] = None,
    schedule: Annotated[
        Path | None, option("Source", "FILE.csv", "Columns time_s and scale. Each scale holds until the next row.")
    ] = None,
    initial: Annotated[str, option("Conditions", "steady|CELSIUS", "The resting state, or a temperature.")] = "steady",
    arterial: Annotated[float, option("Conditions", "CELSIUS", "The temperature of arterial blood.")] = 37.0,
    ambient: Annotated[float, option("Conditions", "CELSIUS", "The temperature outside.")] = 22.0,
    h: Annotated[float, option("Conditions", "W_M2_K", "Heat transfer to the outside.", "--h")] = 10.0,
    outside: Annotated[
        list[int] | None, option("Conditions", "LABEL", "The label of the outside, 0 by default. May be repeated.")
    ] = None,
    target: Target = "cpu",
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Simulate heating in labelled tissue with Pennes' bioheat equation."""
    from hotloop.bioheat import Focus, read_volume, save, simulate

    spot = None
    if focus is not None and width is not None and peak is not None:
        spot = Focus(_parse_point("--focus", focus), width, peak)
    elif (focus, width, peak) != (None, None, None):
        raise InputError("--focus, --width and --peak go together: give all three")
    check_output_folder(output)

    with progress_bars() as progress:
        progress("Reading", 0.0)
        volume = read_volume(labels)
        result = simulate(
            volume.data,
            tissues,
            duration=duration,
            affine=volume.affine,
            power=read_volume(power, like=volume).data if power else None,
            sar=read_volume(sar, like=volume).data if sar else None,
            focus=spot,
            schedule=schedule,
            probes=[_parse_point("--probe", text) for text in probe or []],
            initial=_parse_initial(initial),
            arterial=arterial,
            ambient=ambient,
            h=h,
            outside=outside or [0],
            target=target,
            threads=threads,
            device=device,
            progress=progress,
        )
        progress("Writing", 0.0)
        summary = save(result, output, like=volume, threads=threads)
    _print_summary(summary, output)


def _parse_point(option: str, text: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, text.split(","))
    except ValueError:
        raise InputError(f"{option} takes X,Y,Z in mm, such as 90,110,120, not {text!r}") from None
    return x, y, z


def _parse_initial(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text.casefold()


def _print_summary(summary: Mapping[str, Any], output: Path) -> None:
    figures = (Column(title, justify="right") for title in ("peak (C)", "T90 (C)", "greatest CEM43 (min)"))
    table = Table("tissue", *figures, box=None, pad_edge=False)
    for name, row in summary["tissues"].items():
        table.add_row(name, f"{row['peak_c']:.2f}", f"{row['t90_c']:.2f}", f"{row['cem43_max_min']:.3g}")
    Console(markup=False, emoji=False, highlight=False).print(table)
    print(f"Simulated {summary['duration_s']:g} s in {summary['steps']} steps. Results are in {output}")
