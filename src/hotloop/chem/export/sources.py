"""The text of an export's three files."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

from hotloop.chem.export.arguments import Code, procedures
from hotloop.chem.export.chunks import Target
from hotloop.chem.export.driver import Driver
from hotloop.chem.export.for_cpu import Processor
from hotloop.chem.export.for_cuda import Gpu
from hotloop.chem.export.laws import laws_of
from hotloop.chem.mechanism import Mechanism
from hotloop.errors import InputError
from hotloop.kernel import ir
from hotloop.targets.standalone import text
from hotloop.targets.standalone.cuda import StandaloneCudaPrinter
from hotloop.targets.standalone.portable import portable_source
from hotloop.targets.standalone.procedures import Procedure, wrapped


def sources(mechanism: Mechanism, target: str, more_inputs: Sequence[str]) -> dict[str, str]:
    """By the name of the file."""
    laws = laws_of(mechanism, more_inputs)
    names = _Names(mechanism, laws.inputs if laws else [], has_laws=laws is not None)

    def bodies(place: Target) -> dict[Procedure, ir.Function]:
        driver = Driver(mechanism, laws, place)
        return dict(zip(procedures(names.stem), (driver.integrate(), driver.update_rconst()), strict=True))

    if target == "cuda":
        printer = StandaloneCudaPrinter()
        suffix, code = "cu", printer.source_of(bodies(Gpu(printer)))
    else:
        suffix, code = "c", portable_source(lambda printer, vector_bytes: bodies(Processor(printer, vector_bytes)))
    base = f"{names.stem}_chem"
    head = (
        f'/* The solver for {names.stem}, written by Hotloop. {base}.h says how to call it. */\n#include "{base}.h"\n'
    )
    return {
        f"{base}.{suffix}": f"{head}\n{code}\n{names.c_data()}",
        f"{base}.h": names.header(),
        f"{base}_mod.f90": names.module(),
    }


def _filled(template: str, **parts: object) -> str:
    return text.filled(Path(__file__).with_name(template), **parts)


class _Names:
    """What a caller needs to know of the mechanism, in both languages."""

    def __init__(self, mechanism: Mechanism, inputs: Sequence[str], has_laws: bool) -> None:
        self.stem, self.cfactor, self.initial = text.stem(mechanism.name), mechanism.cfactor, mechanism.initial.tolist()
        if not all(map(math.isfinite, [self.cfactor, *self.initial])):
            raise InputError(f"The initial values of {mechanism.name} must be finite.")
        self.lists = {"SPC_NAMES": mechanism.species, "INPUT_NAMES": inputs}
        self.constants = {
            "NSPEC": len(mechanism.species),
            "NVAR": mechanism.variable_count,
            "NFIX": len(mechanism.species) - mechanism.variable_count,
            "NREACT": len(mechanism.reactions),
            "NINPUT": len(inputs),
            "HAS_RATE_LAWS": int(has_laws),
            **{f"IERR_{code.name}": code.value for code in Code},
        }
        self.places = {
            name: place
            for prefix, found in (("ind_", mechanism.species), ("inp_", inputs))
            for place, name in enumerate(text.identifiers(prefix, found))
        }

    def c_data(self) -> str:
        arrays = [
            wrapped(f"const char *const {self.stem}_{name}[] = {{", [*map(text.c_string, found), "0"], "};")
            for name, found in self.lists.items()
        ]
        arrays.append(wrapped(f"const double {self.stem}_C_INITIAL[] = {{", map(repr, self.initial), "};"))
        return "\n".join([*arrays, f"const double {self.stem}_CFACTOR = {float(self.cfactor)!r};", ""])

    def header(self) -> str:
        integrate, update_rconst = (procedure.prototype() for procedure in procedures(self.stem))
        constants = ",\n".join(f"  {self.stem}_{name} = {n}" for name, n in (self.constants | self.places).items())
        return _filled("header.h.in", stem=self.stem, constants=constants, integrate=integrate, update=update_rconst)

    def module(self) -> str:
        """Data statements, because one statement may have only so many lines."""
        numbers = self.constants | {name: place + 1 for name, place in self.places.items()}
        lines = [f"integer, parameter :: {name} = {number}" for name, number in numbers.items()]
        lines += [f"real(c_double), parameter :: CFACTOR = {float(self.cfactor)!r}_c_double"]
        lines += ["real(c_double), protected :: C_INITIAL(NSPEC)"]
        for name, found in self.lists.items():
            longest = max((len(each.encode(errors="replace")) for each in found), default=1)
            lines.append(f"character(len={longest}), protected :: {name}({len(found)})")
            lines += [f"data {name}({place}) /{text.fortran_string(each)}/" for place, each in enumerate(found, 1)]
        lines += [f"data C_INITIAL({place}) /{value!r}_c_double/" for place, value in enumerate(self.initial, 1)]
        integrate, update_rconst = procedures(self.stem)
        return _filled(
            "module.f90.in",
            stem=self.stem,
            constants=textwrap.indent("\n".join(lines), "  "),
            integrate=textwrap.indent(integrate.fortran_interface("c_integrate"), " " * 6),
            update=textwrap.indent(update_rconst.fortran_interface("c_update_rconst"), " " * 6),
        )
