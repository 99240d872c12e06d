"""Writes the code that goes before and after the user's: the kernels, and for each window what checks and launches them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hotloop.fuse.chains import Chain
from hotloop.fuse.composition import twin_of
from hotloop.fuse.designs import Design
from hotloop.fuse.dialect import FusePrinter
from hotloop.fuse.host.launches import Argument
from hotloop.fuse.indices import axes_in, both, operands
from hotloop.fuse.kernels import KEEPS_ALL, ZERO_BITS, fused_kernel, homing_kernel
from hotloop.fuse.planner import Group, Option, Planner
from hotloop.fuse.ranges import Range, hull
from hotloop.fuse.reading import block_symbol, passes_symbol, threads_symbol
from hotloop.fuse.stages import Stage
from hotloop.kernel import ir
from hotloop.kernel.expr import Expr, ceil_div, variables

Step = tuple[str, Group, Option]  # with its kernel's name

_INTRODUCTION = """\
// This part was written by `hotloop fuse`, from the kernels of {name} as they were then.
// After a change to them, or to the macros and constants that they use, run it again on the original.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <functional>
#include <utility>
#include <vector>"""


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" if line else line for line in lines]


class Writer:
    def __init__(self, source_name: str, switches: Mapping[str, str | None]) -> None:
        self.printer, self._source_name, self._switches = FusePrinter(), source_name, switches
        self.copies: dict[Any, str] = {}  # of kernels' bodies, as device functions
        self.parts: list[str] = []
        self._declarations: list[str] = []
        self._tail: list[str] = []
        self._windows = 0

    def window(self, planner: Planner, steps: Sequence[Step]) -> str:
        """Gives the expression by which the user's code names it."""
        self._windows += 1
        self.parts.append(_WindowWriter(self, planner, steps).text(f"Window{self._windows}"))
        name = f"hotloop_window_{self._windows}"
        self.parts.append(
            f"static Window &{name}() {{\n  static thread_local Window{self._windows} window;\n  return window;\n}}"
        )
        return f"hotloop::{name}()"

    def caller_of(self, stage: Stage) -> str:
        """A function that runs a kernel's body for one thread. It is defined at the end, where the body's types are known."""
        if (kernel := stage.launch.kernel) not in self.copies:
            copy = self.copies[kernel] = f"hotloop_body_{len(self.copies) + 1}"
            names = [f"hotloop_{number}" for number in range(len(_sizes(stage)))]
            parameters = ", ".join(
                f"hotloop::Bytes<{size}> {name}" for size, name in zip(_sizes(stage), names, strict=True)
            )
            self._declare(f"static __device__ void {copy}_call({parameters})", f"{copy}({', '.join(names)});")
        return f"{self.copies[kernel]}_call"

    def _declare(self, signature: str, body: str) -> None:
        self._declarations.append(f"{signature};")
        self._tail.append(f"{signature} {{ {body} }}")

    def _same_build(self) -> Iterator[str]:
        """The kernels were read with certain macros."""
        yield "#define HOTLOOP_QUOTED(...) #__VA_ARGS__\n#define HOTLOOP_TEXT(...) HOTLOOP_QUOTED(__VA_ARGS__)"
        yield "static const bool hotloop_has_same_macros = true"
        for name, value in self._switches.items():
            if value is None:
                yield f"#ifdef {name}\n  && false\n#endif"
            else:
                given = json.dumps(" ".join(value.split()), ensure_ascii=False)
                yield f"#ifdef {name}\n  && !strcmp(HOTLOOP_TEXT({name}), {given})\n#else\n  && false\n#endif"
        yield ";"

    def head_and_tail(self) -> tuple[str, str]:
        for (variable, type), name in self.printer.constants.items():
            spelling = f"hotloop::{self.printer.type(type)}" if type.kind in "iu" else self.printer.type(type)
            body = f"return *(const {spelling} *)((const char *)&::{variable} + hotloop_at);"
            self._declare(f"static __device__ inline {spelling} {name}(long long hotloop_at)", body)
        given = [name for name, value in self._switches.items() if value is not None]
        runtime = Path(__file__).with_name("runtime.h").read_text().strip()
        head = [
            _INTRODUCTION.format(name=re.sub(r"[^\w .+-]", "?", self._source_name, flags=re.ASCII)),
            *self._same_build(),
            *(f'#pragma push_macro("{name}")\n#undef {name}' for name in given),
            f"\nnamespace hotloop {{ namespace {{\n\n{runtime}\n\n{self.printer.definitions}\n\n}} }}\n",
            *self._declarations,
            "namespace hotloop { namespace {\n",
            "\n\n".join(self.parts),
            "\n} }",
            *(f'#pragma pop_macro("{name}")' for name in given),
            "// The end of the part that `hotloop fuse` wrote.\n\n",
        ]
        return "\n".join(head), "".join(f"\n{line}" for line in self._tail) + "\n" * bool(self._tail)


def _sizes(stage: Stage) -> list[int]:
    """Of the kernel's parameters. One that is written as an array is a pointer."""
    types = [parameter.type.get_canonical() for parameter in stage.launch.kernel.get_arguments()]
    return [8 if type.kind.name.endswith("ARRAY") else type.get_size() for type in types]


class _WindowWriter:
    def __init__(self, writer: Writer, planner: Planner, steps: Sequence[Step]) -> None:
        self.writer, self.printer, self.planner, self.steps = writer, writer.printer, planner, steps
        self._used: dict[Expr, None] = {}
        self._members: list[str] = []
        designs = [option.how for _, _, option in steps if isinstance(option.how, Design)]
        self._twins = [array for design in designs for array in design.composition.twins]
        self._moving = [design for design in designs if design.composition.twins or design.composition.omitted]

    def _text(self, value: Expr) -> str:
        self._used |= dict.fromkeys(variables(value))
        return self.printer.on_host(value)

    def text(self, name: str) -> str:
        checks, launches = list(self._checks()), list(self._launches())
        run = ["bool run() override {", *_indented([*self._bindings(), *checks, *launches, "return true;"]), "}"]
        head = f"// The launches in {self.planner.window.function}, from line {self.planner.stages[0].launch.place[1]} of the original."
        members = [
            f"{name}() : Window({len(self.planner.stages)}) {{}}",
            *self._members,
            "",
            *run,
            *self._other_methods(),
        ]
        return "\n".join([head, f"struct {name} : Window {{", *_indented(members), "};"])

    def _fetch(self, site: int, argument: Argument) -> str:
        spelling = self.printer.type(argument.value.type) if argument.value.type.is_pointer else argument.spelling
        return f"held[{site}].get<{spelling}>({argument.position}{f', {argument.offset}' if argument.offset else ''})"

    def _arguments(self) -> Iterator[tuple[int, Argument]]:
        return ((stage.site, argument) for stage in self.planner.stages for argument in stage.launch.arguments)

    def _sources(self) -> dict[Expr, str]:
        found: dict[Expr, str] = {}
        for site, argument in self._arguments():
            found.setdefault(argument.value, self._fetch(site, argument))
        for site in range(len(self.planner.stages)):
            found |= {threads_symbol(site, along): f"held[{site}].threads({along})" for along in range(3)}
            found |= {block_symbol(site, along): f"held[{site}].block.{'xyz'[along]}" for along in range(3)}
            found[passes_symbol(site)] = f"held[{site}].passes()"
        return found

    def _bindings(self) -> Iterator[str]:
        for variable, source in self._sources().items():
            if variable in self._used:
                yield f"{self.printer.declaration(variable)} = {source};"

    def _sets(self) -> list[list[Stage]]:
        """Of launches among which the arrays must be what they seemed."""
        planner = self.planner
        sites = [planner.parts[item].site for _, group, _ in self.steps for item in group]
        if (
            sites != sorted(sites)
            or len(set(sites)) < sum(len(planner.stages_of(g)) for _, g, _ in self.steps)
            or self._moving
        ):
            return [list(planner.stages)]
        return [planner.stages_of(group) for _, group, option in self.steps if option.how]

    def _spans(self, stages: Sequence[Stage], only_stores: bool = False) -> dict[Expr, Range]:
        found: dict[Expr, list[Range]] = {}
        for access in (access for stage in stages for access in stage.accesses if access.is_store or not only_stores):
            if span := self.planner.ranges.of(access.index, access.path):
                found.setdefault(access.array, []).append(span)
        return {array: hull(spans) for array, spans in found.items()}

    def _checks(self) -> Iterator[str]:
        sets, sources = self._sets(), self._sources()
        stages = [stage for each in sets for stage in each]
        facts = {"hotloop_has_same_macros": "the macros are those that hotloop fuse was given"}
        for site, argument in self._arguments():
            fetched, value = self._fetch(site, argument), argument.value
            if any(stage.site == site for stage in stages) and (value.op != "var" or sources[value] != fetched):
                text = self._text(value)
                test = (
                    f"is_same({fetched}, {text})"
                    if value.type.kind == "f" and not value.type.is_pointer
                    else f"{fetched} == {text}"
                )
                facts[test] = f"argument {argument.position + 1} of {self.planner.stages[site].launch.name} is {text}"
        guards = [
            *(guard for stage in stages for guard in stage.guards),
            *(g for _, _, option in self.steps for g in option.guards),
        ]
        facts |= {text: text for text in map(self._text, operands(both(*guards)))}
        for chain in (option.how for _, _, option in self.steps if isinstance(option.how, Chain)):
            first, *others = (stage.site for stage in chain.stages)
            facts |= {f"held[{site}].has_shape_of(held[{first}])": "the launches have one shape" for site in others}
        yield from (f"if (!check({test}, {json.dumps(fact)})) return false;" for test, fact in facts.items())
        for each in sets:
            written = {array for stage in each for array in stage.arrays(True)}
            yield "if (!check(are_apart({"
            for array, (low, high) in self._spans(each).items():
                yield f"    Span({', '.join(map(self._text, (array, low, high)))}, {str(array in written).lower()}),"
            yield '  }), "the arrays do not overlap")) return false;'

    def _launches(self) -> Iterator[str]:
        if self._moving:
            yield from self._start()
        for name, group, option in self.steps:
            if isinstance(option.how, Design):
                yield from self._design(name, group, option.how)
            elif isinstance(option.how, Chain):
                yield self._chain(name, option.how)
            else:
                yield f"held[{self.planner.parts[group[0]].site}].launch();"
        if self._moving:
            yield from (f"{array}_twin.turn();" for array in self._twins)
            yield "is_away = true;"

    def _start(self) -> Iterator[str]:
        """Arrays stay away from home only from one step to the next that writes the same elements."""
        compositions = [design.composition for design in self._moving]
        outputs = [o for each in compositions for o in each.outputs if o.store.array in (*each.twins, *each.omitted)]
        symbols = variables(*(part for output in outputs for part in (output.store.array, output.guard, output.index)))
        self._members += [f"Twin<{self.printer.type(array.type.element)}> {array}_twin;" for array in self._twins]
        self._members += ["std::vector<idx> geometry;", "std::vector<std::function<void()>> homing;"]
        yield f"std::vector<idx> same = {{{', '.join(f'(idx){self._text(each)}' for each in symbols if not axes_in(each))}}};"
        yield "if (same != geometry) go_home();"
        yield "geometry = same;"
        spans = self._spans(self.planner.stages, only_stores=True)
        for array in self._twins:
            start = f"{array}_twin.start({', '.join(map(self._text, (array, *spans[array])))})"
            yield f'if (!is_away && !check({start}, "there is memory for a second {array}")) return false;'
            yield f"{self.printer.type(array.type)}{twin_of(array, 'now')} = {array}_twin.now, *{twin_of(array, 'next')} = {array}_twin.next;"
        yield "homing.clear();"

    def _launch(self, kernel: ir.DeviceFunction, design: Design, given: Mapping[Expr, str]) -> str:
        self.writer.parts.append(self.printer.function(kernel))
        blocks = [
            self._text(ceil_div(extent, width))
            for extent, width in zip(design.composition.extents, design.block, strict=True)
        ]
        arguments = ", ".join(given.get(each) or self._text(each) for each in kernel.parameters)
        return f"{kernel.name}<<<dim3({', '.join(blocks)}), dim3({', '.join(map(str, design.block))})>>>({arguments});"

    def _design(self, name: str, group: Group, design: Design) -> Iterator[str]:
        composition, pieces = design.composition, [self.planner.pieces[item].name for item in group]
        kernel = fused_kernel(name, design, f"Does the work of {', '.join(pieces)}.")
        launch = self._launch(kernel, design, {ZERO_BITS: "0"})
        if composition.omitted:
            yield f"auto step = [=](bool {KEEPS_ALL}) {{ {launch} }};"
            yield "step(false);"
            yield f"homing.push_back([=] {{ step(true); }});  // for {', '.join(map(str, composition.omitted))}"
        else:
            yield launch
        if twins := composition.twins:
            latest = {twin_of(array, "now"): twin_of(array, "next").attr for array in twins}
            launch = self._launch(homing_kernel(f"{name}_home", design), design, latest)
            yield f"if ({twin_of(twins[0], 'next')} != {twins[0]}) homing.push_back([=] {{ {launch} }});"

    def _chain(self, name: str, chain: Chain) -> str:
        parameters, arguments, body = [], [], []
        for stage in chain.stages:
            site, counter, sizes = stage.site, stage.launch.counter, _sizes(stage)
            names = [f"argument_{site + 1}_{position + 1}" for position in range(len(sizes))]
            parameters += [f"Bytes<{size}> {each}" for size, each in zip(sizes, names, strict=True)]
            arguments += [f"held[{site}].get<Bytes<{size}>>({position})" for position, size in enumerate(sizes)]
            loop = ""
            if counter:
                parameters.append(f"idx {passes_symbol(site)}")
                arguments.append(self._text(passes_symbol(site)))
                names[counter[0]] += f".plus({counter[1]} * pass)"
                loop = f"for (idx pass = 0; pass < {passes_symbol(site)}; pass++) "
            body.append(f"  {loop}{self.writer.caller_of(stage)}({', '.join(names)});  // {stage.launch.name}")
        self.writer.parts.append("\n".join([f"static __global__ void {name}({', '.join(parameters)}) {{", *body, "}"]))
        first = chain.stages[0].site
        return f"{name}<<<held[{first}].grid, held[{first}].block>>>({', '.join(arguments)});"

    def _other_methods(self) -> Iterator[str]:
        if self._moving:
            yield "void bring_home() override { for (const auto &each : homing) each(); }"
        if self._twins:
            yield f"void release() override {{ {' '.join(f'{array}_twin.release();' for array in self._twins)} }}"
        tests = [
            f"(site == {stage.site} && counts_on<{argument.spelling}>(site, call, {counter[0]}, {counter[1]}))"
            for stage in self.planner.stages
            for argument in stage.launch.arguments
            if (counter := stage.launch.counter) and argument.position == counter[0]
        ]
        if tests:
            yield f"bool continues(int site, const Held &call) const override {{ return {' || '.join(tests)}; }}"
