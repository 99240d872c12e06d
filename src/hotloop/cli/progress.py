"""Progress bars for any command."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bars() -> Iterator[Callable[[str, float], None]]:
    """Yield a function of a stage's name and its fraction done. It draws a bar a stage if stderr is a terminal."""
    bars = _display(BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    tasks: dict[str, TaskID] = {}

    def report(stage: str, done: float) -> None:
        if stage not in tasks:
            for finished in tasks.values():
                bars.update(finished, completed=1.0)
            tasks[stage] = bars.add_task(stage, total=1.0)
        bars.update(tasks[stage], completed=done)

    with bars:
        yield report


@contextmanager
def estimate_bar(stage: str) -> Iterator[Callable[[float | None, str], None]]:
    """Yield a function of the estimated fraction done and a few figures. It draws a bar if stderr is a terminal."""
    share = TaskProgressColumn("~{task.percentage:.1f}%")
    figures = TextColumn("{task.fields[figures]}", markup=False)
    with _display(BarColumn(bar_width=None), share, TimeElapsedColumn(), figures) as bar:
        task = bar.add_task(stage, total=None, figures="")
        yield lambda done, text: bar.update(task, total=None if done is None else 1.0, completed=done, figures=text)


def _display(*columns: ProgressColumn) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
