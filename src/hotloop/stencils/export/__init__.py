"""`Stencil.export`: a plan as source for programs that have no Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import FunctionType
from typing import Any

from hotloop.errors import InputError
from hotloop.stencils.export.example import Example
from hotloop.stencils.export.sources import sources
from hotloop.stencils.options import Options
from hotloop.targets.standalone.folder import write_export


def export(
    function: FunctionType,
    options: Options,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    to: str | PathLike[str],
    prefix: str | None,
) -> list[Path]:
    if options.target == "opencl":
        raise InputError("A stencil can be exported for cpu or cuda, but not for opencl.")
    if not isinstance(prefix, str | None):
        raise InputError(f"prefix must be text, not {prefix!r:.40}.")
    return write_export(to, lambda: sources(Example(function, arguments, keywords), options, prefix))
