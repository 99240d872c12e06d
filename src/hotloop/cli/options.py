"""Options that several commands share."""

from typing import Annotated, Any

import typer


def option(panel: str, metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


Target = Annotated[str, option("Machine", "cpu|cuda|opencl", "Where the kernels run.")]
Threads = Annotated[int | None, option("Machine", "N", "By default, every core that may be used.")]
Device = Annotated[int | None, option("Machine", "N", "The GPU, as `hotloop doctor` numbers them.")]
