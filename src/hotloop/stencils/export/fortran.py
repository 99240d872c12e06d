"""The parts of an export's Fortran module."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping

from hotloop.stencils.export.entries import Entries
from hotloop.stencils.export.inputs import Argument
from hotloop.stencils.export.status import Code
from hotloop.targets.standalone.procedures import SPELLINGS, Procedure, wrapped
from hotloop.targets.standalone.text import fortran_string

# What the module uses where the arguments are seen.
NAMES = [
    *("status", "workspace", "stream", "shapes", "outcome", "size", "shape", "any", "int", "present", "trim"),
    *("c_run", "c_shapes", "c_ptr", *(kind.partition("(")[2][:-1] for _, kind in SPELLINGS.values())),
]
_LONGEST_MESSAGE = 400
_JOINT = " &\n    "


def declared(argument: Argument, is_written: bool) -> str:
    kind = "integer" if argument.is_python_int else SPELLINGS[argument.type][1]
    return f"{kind}, intent({'inout' if is_written else 'in'})"


def parts(stem: str, entries: Entries, procedures: Mapping[str, Procedure]) -> dict[str, object]:
    inputs, results = entries.inputs, entries.outputs.arguments
    arguments, extents = [*inputs.arguments, *results], []
    for symbol in inputs.extents:
        buffer = next(buffer for buffer in inputs.arrays if symbol in inputs.shapes[buffer])
        axis = len(buffer.shape) - inputs.shapes[buffer].index(symbol)
        extents.append(f"size({inputs.arrays[buffer].name}, {axis}, c_long_long)")
    given = [*extents, *(f"int({a.name}, c_long_long)" if a.is_python_int else a.name for a in inputs.arguments)]
    checks, done = [], 0
    for array in (array for array in entries.arrays if array.shape):
        first, done = done + 1, done + len(array.shape or ())
        checks.append(
            f"if (any(shape({array.name}, c_long_long) /= shapes({done}:{first}:-1))) outcome = {Code.BAD_SHAPE}"
        )
    body = [
        wrapped("outcome = c_shapes(", [*given, "shapes"], ")", _JOINT),
        "if (outcome == 0) then",
        *(f"  {check}" for check in checks),
        "end if",
        wrapped("if (outcome == 0) outcome = c_run(", [*given, *(a.name for a in results), "workspace"], ")", _JOINT),
    ]
    declarations = [
        f"{declared(a, a.is_written)} :: {a.name}" + (f"({', '.join(':' * len(a.shape))})" if a.shape else "")
        for a in arguments
    ]
    messages = {code: text[:_LONGEST_MESSAGE] for code, text in entries.prologue.statuses.messages.items()}
    names = {"run": "c_run", "shapes": "c_shapes", "run_on_device": f"{stem}_run_on_device"}
    lines = {
        "codes": ([f"integer, parameter, public :: {stem}_{code.name} = {code.value}" for code in Code], 2),
        "public": ([f"public :: {names[name]}" for name in procedures if name == "run_on_device"], 2),
        "interfaces": ([procedure.fortran_interface(names[name]) for name, procedure in procedures.items()], 4),
        "arguments": ([wrapped("(", [*(a.name for a in arguments), "status", "workspace"], ")", _JOINT)], 6),
        "declarations": (declarations, 4),
        "body": (body, 4),
        "cases": ([f"case ({code})\n  text = {fortran_string(text)}" for code, text in messages.items()], 4),
    }
    longest = max(len(text.encode(errors="replace")) for text in messages.values())
    texts = {name: textwrap.indent("\n".join(found), " " * depth) for name, (found, depth) in lines.items()}
    return {**texts, "extents": max(done, 1), "longest": longest}
