"""Runs one box."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np

from hotloop.chem.runs.problem import Problem
from hotloop.chem.runs.request import Progress
from hotloop.chem.values import Floats


def run_box(problem: Problem, progress: Progress) -> str:
    sun = problem.sun()
    conditions = problem.conditions(sun)
    problem.check_rates(conditions.arguments["inputs"])
    history, steps = np.empty((len(problem.times), len(problem.mechanism.species))), 0
    history[0] = conditions.initial()
    progress("Compiling", 0.0)
    for row, result in enumerate(problem.march(conditions, history[0], progress), start=1):
        history[row], steps = result.conc, steps + int(result.steps)

    progress("Writing", 0.0)
    with problem.request.staged() as (output, plot):
        (_write_netcdf if output.suffix.lower() == ".nc" else _write_csv)(output, problem, history)
        if plot:
            from hotloop.chem.runs.picture import draw

            draw(problem, history, problem.mechanism.name, conditions.air, sun).savefig(plot)
    return f"Integrated {problem.times[-1] - problem.times[0]:g} s in {steps} steps."


def _write_csv(path: Path, problem: Problem, history: Floats) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time_s", *problem.mechanism.species])
        for time, row in zip(problem.times, history, strict=True):
            writer.writerow([f"{time:.15g}", *row.tolist()])


def _write_netcdf(path: Path, problem: Problem, history: Floats) -> None:
    from hotloop.chem.runs.grid_output import grid_output

    with grid_output(path, problem, has_times=True) as output:
        output.write_species((slice(None),), history)
