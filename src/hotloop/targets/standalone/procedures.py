"""What an export offers to its callers, as C and Fortran see it."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from hotloop.kernel import ir
from hotloop.kernel.expr import Expr
from hotloop.kernel.types import BOOL, F32, F64, INDEX, Type

_INTEGERS = {8: "signed char", 16: "short", 32: "int", 64: "long long"}
SPELLINGS = {  # Fortran has no unsigned integers, so it is given their bits
    F64: ("double", "real(c_double)"),
    F32: ("float", "real(c_float)"),
    BOOL: ("bool", "logical(c_bool)"),
    **{
        Type(kind, bits): (
            name if kind == "i" else f"unsigned {name.removeprefix('signed ')}",
            f"integer(c_{name.replace(' ', '_')})",
        )
        for bits, name in _INTEGERS.items()
        for kind in "iu"
    },
    INDEX: ("long long", "integer(c_long_long)"),
}


def wrapped(head: str, items: Iterable[str], tail: str, joint: str = "\n    ") -> str:
    """A list with commas, in lines that are broken only between its items."""
    glued = head.replace(" ", "\0") + ", ".join(item.replace(" ", "\0") for item in items) + tail.replace(" ", "\0")
    return joint.join(textwrap.wrap(glued, 110, break_long_words=False, break_on_hyphens=False)).replace("\0", " ")


@dataclass(frozen=True, eq=False)
class Procedure:
    """It returns what the body leaves in `ir.STATUS`. An array that a Fortran caller leaves out arrives as NULL."""

    name: str
    arguments: tuple[Expr, ...]
    written: Collection[Expr]  # the arrays that it may change
    c_types: Mapping[Expr, str] = field(default_factory=dict)  # of pointers to what the IR cannot name
    fortran_types: Mapping[Expr, str] = field(default_factory=dict)  # of pointers that are no arrays there

    def _c_type(self, argument: Expr) -> str:
        return SPELLINGS[argument.type.element][0] + (" *" if argument.type.is_pointer else " ")

    def _is_constant(self, argument: Expr) -> bool:
        return argument.type.is_pointer and argument not in self.written

    def prototype(self) -> str:
        declared = (
            self.c_types.get(a, "const " * self._is_constant(a) + self._c_type(a)) + a.attr for a in self.arguments
        )
        return wrapped(f"int {self.name}(", declared, ")")

    def definition(self, body: ir.Function) -> str:
        passed = (
            "&status"
            if p is ir.STATUS
            else f"({self._c_type(p)})" * (self._is_constant(p) or p in self.c_types) + p.attr
            for p in body.parameters
        )
        unused = "".join(f"  (void){a.attr};\n" for a in self.arguments if a not in body.parameters)
        call = wrapped(f"  {body.name}(", passed, ");")
        return f"{self.prototype()} {{\n  idx status = 0;\n{unused}{call}\n  return (int)status;\n}}\n"

    def fortran_interface(self, local_name: str) -> str:
        def declaration(argument: Expr) -> str:
            kind = SPELLINGS[argument.type.element][1]
            if argument in self.fortran_types:
                return f"  {self.fortran_types[argument]} :: {argument.attr}"
            if not argument.type.is_pointer:
                return f"  {kind}, value :: {argument.attr}"
            return f"  {kind}, intent({'inout' if argument in self.written else 'in'}), optional :: {argument.attr}(*)"

        names = (argument.attr for argument in self.arguments)
        lines = [
            wrapped(f"integer(c_int) function {local_name}(", names, ") &", " &\n    "),
            f'    bind(C, name="{self.name}")',
            "  import",
            *map(declaration, self.arguments),
            "end function",
        ]
        return "\n".join(lines)
