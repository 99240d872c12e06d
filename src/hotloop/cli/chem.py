"""`hotloop chem`."""

from pathlib import Path
from typing import Annotated

import typer

from hotloop.cli.options import Device, Target, Threads, option
from hotloop.cli.progress import progress_bars
from hotloop.files import check_output_folder

chem = typer.Typer(no_args_is_help=True, help="Run, describe or export a KPP chemistry mechanism.")

Texts = list[str] | None
File = Annotated[Path, typer.Argument(metavar="FILE", help="The mechanism: a .kpp, .def or .eqn file.")]
Sources = Annotated[list[Path] | None, option("Mechanism", "FILE.f90", "Code that the rates use.", "--source")]
Ro2 = Annotated[Texts, option("Mechanism", "A,B,...", "The species of an RO2 sum that the file leaves out.", "--ro2")]


@chem.command(no_args_is_help=True)
def run(
    file: File,
    output: Annotated[Path, option("Output", "OUT.csv|.nc", "A column or variable a species.", "--output", "-o")],
    plot: Annotated[Path | None, option("Output", "OUT.png", "A picture of the main species.")] = None,
    show: Annotated[Texts, option("Output", "A,B,...", "The species to draw instead.")] = None,
    start: Annotated[str | None, option("Times", "S", "Seconds, or as in 6h. By default TSTART, or 0.")] = None,
    end: Annotated[str | None, option("Times", "S", "By default TEND.")] = None,
    every: Annotated[str | None, option("Times", "S", "Between rows. By default DT; for cells, only the end.")] = None,
    sources: Sources = None,
    ro2: Ro2 = None,
    variables: Annotated[Texts, option("Conditions", "NAME=VALUE", "A variable of the rates.", "--set")] = None,
    init: Annotated[Texts, option("Conditions", "NAME=VALUE", "A species at the start, as in O3=30ppb.")] = None,
    forcing: Annotated[
        list[Path] | None, option("Conditions", "FILE.csv", "Series under time_s and titles such as TEMP, O3 (ppb).")
    ] = None,
    cells: Annotated[Path | None, option("Conditions", "IN.nc", "Species and inputs by cell.")] = None,
    lat: Annotated[float | None, option("Sun", "DEGREES", "North.")] = None,
    lon: Annotated[float | None, option("Sun", "DEGREES", "East.")] = None,
    date: Annotated[str | None, option("Sun", "YYYY-MM-DD", "Times then count from its 00:00 UTC.")] = None,
    emissions: Annotated[
        Texts, option("Box", "NAME=RATE", "As in NO=1e6 or NO=0.2ppb/h.", "--emissions", "--emit")
    ] = None,
    deposition: Annotated[
        Texts, option("Box", "NAME=RATE", "A loss, as in O3=1e-5.", "--deposition", "--deposit")
    ] = None,
    dilution: Annotated[Texts, option("Box", "RATE", "Exchange with the background, as in 1e-5 or 1/d.")] = None,
    background: Annotated[Texts, option("Box", "NAME=VALUE", "What dilution mixes in.")] = None,
    constrain: Annotated[Texts, option("Box", "NAME=VALUE", "Hold a species at a value.")] = None,
    method: Annotated[str, option("Solver", "NAME", "ros2, ros3, ros4, rodas3 or rodas4.")] = "rodas3",
    rtol: Annotated[float, option("Solver", "R", "The relative tolerance.")] = 1e-3,
    atol: Annotated[float, option("Solver", "A", "The absolute tolerance, in the output's units.")] = 1.0,
    target: Target = "cpu",
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Integrate a mechanism in one box, or in each cell of a NetCDF file. Options with NAME= may be repeated."""
    from hotloop.chem.runs import command
    from hotloop.chem.runs.request import Request

    assignments = {
        "set": variables,
        "init": init,
        "emissions": emissions,
        "deposition": deposition,
        "dilution": dilution,
        "background": background,
        "constrain": constrain,
    }
    request = Request(
        file=file,
        output=output,
        plot=plot,
        show=show or (),
        sources=sources or (),
        ro2=ro2 or (),
        cells=cells,
        forcing=forcing or (),
        assignments={name: texts for name, texts in assignments.items() if texts},
        start=start,
        end=end,
        every=every,
        lat=lat,
        lon=lon,
        date=date,
        method=method,
        rtol=rtol,
        atol=atol,
        target=target,
        threads=threads,
        device=device,
    )
    with progress_bars() as progress:
        done = command.run(request, progress)
    if done:
        print(done)


@chem.command(no_args_is_help=True)
def info(file: File, sources: Sources = None, ro2: Ro2 = None) -> None:
    """List a mechanism's sizes, species and inputs, and the rate laws that it lacks."""
    from hotloop.chem.runs.problem import load_with
    from hotloop.chem.runs.summary import describe

    print(describe(load_with(file, sources or (), ro2 or ())))


@chem.command(no_args_is_help=True)
def export(
    file: File,
    output: Annotated[Path, option("Output", "DIR", "The folder for the files.", "--output", "-o")],
    target: Annotated[str, option("Output", "cpu|cuda", "Whether to write C or CUDA.")] = "cpu",
    sources: Sources = None,
    ro2: Ro2 = None,
) -> None:
    """Write a solver as standalone source, with a C header and a Fortran module."""
    import hotloop.chem
    from hotloop.chem.runs.problem import load_with

    check_output_folder(output)
    with progress_bars() as progress:
        progress("Exporting", 0.0)
        paths = hotloop.chem.export(load_with(file, sources or (), ro2 or ()), output, target=target)
    for path in paths:
        print(path)
