"""The text of an export's three files."""

from __future__ import annotations

import enum
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.kernel import ir
from hotloop.kernel.expr import Expr, var
from hotloop.stencils.export import fortran
from hotloop.stencils.export.entries import SHAPES, STREAM, WORKSPACE_ARGUMENT, Entries
from hotloop.stencils.export.example import Example
from hotloop.stencils.export.for_cpu import Processor
from hotloop.stencils.export.inputs import Argument, Inputs
from hotloop.stencils.export.outputs import Outputs
from hotloop.stencils.export.prologue import Prologue
from hotloop.stencils.export.status import Code, Statuses
from hotloop.stencils.options import Options
from hotloop.targets.printer import as_comment
from hotloop.targets.standalone import text
from hotloop.targets.standalone.procedures import Procedure

_PUBLIC = ("run", "run_on_device", "shapes", "message", "release", "workspace", "stencil_mod", *Code.__members__)
_ON_DEVICE = """
/* The same for arrays in device memory. It queues the work on a cudaStream_t. Given a workspace that is large enough,
   it waits only for what the host must know: a loop's test, a fault, or a number to return. */
"""


def sources(example: Example, options: Options, prefix: str | None) -> dict[str, str]:
    """By the name of the file."""
    stem = text.stem(prefix or example.name)
    stem = f"x{stem}" if stem.lower().startswith("hotloop") else stem
    inputs = Inputs(example)
    outputs = Outputs(inputs)
    arguments = [*inputs.extents.values(), *inputs.arguments, *outputs.arguments]
    taken = [*fortran.NAMES, *(f"{stem}_{name}" for name in _PUBLIC)]
    for argument, name in zip(arguments, text.argument_names([a.name for a in arguments], taken), strict=True):
        argument.name = name
    prologue = Prologue(inputs, Statuses(example.plan.recorder.errors))
    if options.target == "cuda":
        from hotloop.stencils.export.for_cuda import Gpu
    target = Gpu(inputs, options) if options.target == "cuda" else Processor(inputs, options)
    entries = Entries(prologue, outputs, target.work)

    given = arguments[: len(arguments) - len(outputs.arguments)]
    offered: dict[str, tuple[Sequence[Argument], Sequence[Expr], ir.Block]] = {
        "run": (arguments, [WORKSPACE_ARGUMENT], entries.run(copies=target.work.is_on_device)),
        "shapes": (given, [SHAPES], entries.shapes()),
    }
    if target.work.is_on_device:
        offered["run_on_device"] = arguments, [WORKSPACE_ARGUMENT, STREAM], entries.run()
    bodies, public = {}, {}
    for name, (own, more, _) in offered.items():
        on_device = entries.arrays if name == "run_on_device" else []
        public[name] = _procedure(stem, name, own, more, on_device, lambda v: var(v.attr.removesuffix("_arg"), v.type))
    for name, (own, more, body) in offered.items():
        procedure = _procedure(stem, name, own, more, [], lambda variable: variable)
        bodies[procedure] = entries.function(name.replace("_", ""), procedure.arguments, body)

    base, messages = f"{stem}_stencil", prologue.statuses.messages
    cases = "\n".join(f"    case {code}: return {text.c_string(message)};" for code, message in messages.items())
    code = _filled("source.c.in", stem=stem, code=target.source(bodies), cases=cases)
    header = _filled(
        "header.h.in",
        stem=stem,
        codes=",\n".join(f"  {stem}_{code.name} = {code.value}" for code in Code),
        notes=textwrap.indent("\n".join(map(as_comment, _notes(entries, arguments))), "   "),
        run=public["run"].prototype(),
        on_device=f"{_ON_DEVICE}{public['run_on_device'].prototype()};\n" if "run_on_device" in public else "",
        shapes=public["shapes"].prototype(),
    )
    module = _filled("module.f90.in", stem=stem, **fortran.parts(stem, entries, public))
    return {f"{base}.{target.suffix}": code, f"{base}.h": header, f"{base}_mod.f90": module}


def _filled(template: str, **parts: object) -> str:
    return text.filled(Path(__file__).with_name(template), **parts)


def _procedure(
    stem: str,
    name: str,
    arguments: Sequence[Argument],
    more: Sequence[Expr],
    on_device: Sequence[Argument],
    named: Callable[[Expr], Expr],
) -> Procedure:
    written = [*(a.variable for a in arguments if a.is_written and name != "shapes"), *more]
    in_fortran = {a.variable: fortran.declared(a, a.variable in written) for a in arguments if a.shape == ()}
    in_fortran |= dict.fromkeys([STREAM, *(array.variable for array in on_device)], "type(c_ptr), value")
    in_fortran[WORKSPACE_ARGUMENT] = f"type({stem}_workspace), intent(inout), optional"
    return Procedure(
        f"{stem}_{name}",
        tuple(map(named, [*(argument.variable for argument in arguments), *more])),
        set(map(named, written)),
        {named(WORKSPACE_ARGUMENT): f"{stem}_workspace *", named(STREAM): "void *"},
        {named(variable): declaration for variable, declaration in in_fortran.items()},
    )


def _notes(entries: Entries, arguments: Sequence[Argument]) -> list[str]:
    prologue, outputs = entries.prologue, entries.outputs
    lines, width = [], max((len(argument.name) for argument in arguments), default=0)
    for argument in arguments:
        if argument in outputs.choices:
            options = enumerate(outputs.choices[argument].options)
            note = "which array it returns: " + ", ".join(
                f"{n} for {entries.inputs.arrays[a].name}" for n, a in options
            )
        elif argument in outputs.numbers:
            note = "takes the number that it returns, unless NULL"
        elif argument.shape is not None:
            use = (
                "takes what it returns" if argument in outputs.arrays else "written" if argument.is_written else "read"
            )
            note = "".join(f"[{prologue.describe(extent)}]" for extent in argument.shape) + f", {use}"
        else:
            continue
        lines.append(f"{argument.name:{width}}  {note.removeprefix(', ')}")
    if prologue.fixed:
        lines += ["", "These are fixed, with all that they refer to:"]
        lines += [f"  {name} = {_shown(value)}" for name, value in prologue.fixed.items()]
    if prologue.statuses.conditions:
        lines += ["", "It needs the following, or else returns the code:"]
        lines += [f"  {code}  {condition}" for condition, code in prologue.statuses.conditions.items()]
    return lines


def _shown(value: Any) -> str:
    is_plain = value is None or isinstance(
        value, bool | np.generic | str | enum.Enum | np.dtype | slice | range | tuple
    )
    return f"{value!r:.80}" if is_plain else str(getattr(value, "__name__", type(value).__name__))
