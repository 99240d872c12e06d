"""The `hotloop` command. Each subcommand has its own file; errors and exit codes are handled here for all."""

import io
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from hotloop.cli.bioheat import bioheat
from hotloop.cli.chem import chem
from hotloop.cli.doctor import doctor
from hotloop.cli.fuse import fuse
from hotloop.cli.search import search
from hotloop.errors import Error, InputError

FAILED, BAD_INPUT = 1, 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(no_args_is_help=True)(bioheat)
app.add_typer(chem, name="chem")
app.add_typer(search, name="search")
app.command(no_args_is_help=True)(fuse)
app.command()(doctor)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"hotloop {version('hotloop')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Hotloop compiles the hot loops of scientific computing to fast kernels."""


def _print_warning(message: Warning | str, *_where: object, **_how: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit: 0 on success, 1 for a failed computation, 2 for bad input, 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' names may not fit the console's encoding.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            app(arguments, prog_name="hotloop")
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except MemoryError:
        print("error: there is not enough memory for a problem of this size", file=sys.stderr)
        sys.exit(FAILED)
