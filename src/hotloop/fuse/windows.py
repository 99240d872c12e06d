"""Finds a program's windows and reads their launches. One that cannot be read ends its window, so this may go round."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hotloop.fuse.host.launches import Launch, Window
from hotloop.fuse.host.windows import find_windows
from hotloop.fuse.ranges import Obstacle, Ranges
from hotloop.fuse.reading import LIKELY_SIZE, Reading
from hotloop.fuse.source import Source
from hotloop.fuse.stages import Stage
from hotloop.kernel.expr import Expr, substitute, var, variables
from hotloop.kernel.types import INDEX

# The names that generated code gives to things of its own.
_TAKEN = re.compile(
    r"[xyz]|t\d+|[iuf](8|16|32|64)|idx|.*_(\d+|now|next|twin|idx|bits|all|[xyz])|hotloop.*|element|rounded|step|same|held"
    r"|check|homing|geometry|is_away|is_same|are_apart|go_home|dim3|std|Span|Bytes"
)


@dataclass(frozen=True)
class ReadWindow:
    window: Window
    stages: Sequence[Stage]
    ranges: Ranges
    assumed: Sequence[str]


def read_windows(source: Source) -> tuple[list[ReadWindow], list[Launch]]:
    """With the launches that are in none."""
    obstacles: dict[tuple[str, tuple[str, int]], str] = {}
    while True:
        known = len(obstacles)
        windows, others = find_windows(source, lambda launch: obstacles.get((launch.name, launch.place), ""))
        found = [_read(source, window, obstacles) for window in windows]
        if len(obstacles) == known:
            return found, others


def _read(source: Source, window: Window, obstacles: dict[tuple[str, tuple[str, int]], str]) -> ReadWindow:
    symbols = variables(*(argument.value for launch in window.launches for argument in launch.arguments))
    renamed = _renamed(symbols)
    readings = []
    for site, launch in enumerate(window.launches):
        arguments = [replace(argument, value=substitute(argument.value, renamed)) for argument in launch.arguments]
        try:
            readings.append(Reading(source, replace(launch, arguments=arguments), site))
        except Obstacle as obstacle:
            obstacles[launch.name, launch.place] = str(obstacle)
    sizes = set().union(*(reading.sizes() for reading in readings))
    samples = {renamed[symbol]: window.samples.get(symbol) for symbol in symbols if symbol.type == INDEX}
    guesses = {symbol: LIKELY_SIZE if symbol in sizes else 1 for symbol, value in samples.items() if value is None}
    ranges, stages = Ranges({symbol: guesses.get(symbol, value or 0) for symbol, value in samples.items()}), []
    for reading in readings:
        try:
            stages.append(reading.stage(ranges))
        except Obstacle as obstacle:
            obstacles[reading.launch.name, reading.launch.place] = str(obstacle)
    return ReadWindow(window, stages, ranges, [f"{symbol} = {guesses[symbol]}" for symbol in guesses if symbol in sizes])


def _renamed(symbols: Sequence[Expr]) -> dict[Expr, Expr]:
    names, found = {symbol.attr for symbol in symbols}, {}
    for symbol in symbols:
        name = symbol.attr
        while _TAKEN.fullmatch(name) and not name.endswith("_") or (name != symbol.attr and name in names):
            name += "_"
        names.add(name)
        found[symbol] = var(name, symbol.type)
    return found
