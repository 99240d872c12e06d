"""Fortran's variables, and a memory in which a branch can be tried, undone and merged."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from hotloop.chem.mechanism import host_input, variable
from hotloop.chem.reader.arithmetic import Value, Whole, choose, expression, integer, is_logical, logical, real
from hotloop.errors import InputError, UnsupportedError
from hotloop.kernel.expr import Expr

LARGEST_ARRAY = 100_000

Subscripts = tuple[int | str, ...]  # a string names an index that only the host knows
Bounds = tuple[tuple[int, int | None], ...]  # None where the upper one is not known


@dataclass(eq=False, slots=True)
class Variable:
    """A scalar, or an array or structure whose parts are made as they are used.

    One that lives outside any procedure `is_shared` with the host, which may override it, and gives it if it is unset.
    """

    name: str
    kind: str = ""
    is_shared: bool = False
    value: Value = None
    bounds: Bounds | None = None
    parts: dict[Subscripts | str, Variable] = field(default_factory=dict)
    is_input: bool = False  # its value follows from the host's, as after H2O = H2O * M, so its name stands for that
    refusal: str = ""  # why it cannot be set

    def element(self, subscripts: Subscripts) -> Variable:
        if subscripts not in self.parts:
            name = f"{self.name}({','.join(map(str, subscripts))})"
            if self.bounds and len(self.bounds) != len(subscripts):
                raise InputError(f"{name} should have {len(self.bounds)} subscripts")
            for index, (low, high) in zip(subscripts, self.bounds or (), strict=False):
                if isinstance(index, int) and high is not None and not low <= index <= high:
                    raise InputError(f"{name} is outside the bounds {low}:{high}")
                if isinstance(index, str) and not self.is_shared:
                    raise UnsupportedError(f"the subscript of {name} is not known")
            self.parts[subscripts] = Variable(name, self.kind, self.is_shared, self.value)
        return self.parts[subscripts]

    def section(self, axes: Sequence[Sequence[int | str]]) -> list[Variable]:
        """In Fortran's order."""
        if math.prod(len(axis[: LARGEST_ARRAY + 1]) for axis in axes) > LARGEST_ARRAY:  # len() overflows
            raise UnsupportedError(f"{self.name} has more than {LARGEST_ARRAY:,} elements")
        return [self.element(subscripts[::-1]) for subscripts in itertools.product(*reversed(axes))]

    def limits(self, axis: int) -> tuple[int, int]:
        low, high = self.bounds[axis] if self.bounds and 0 <= axis < len(self.bounds) else (1, None)
        if high is None:
            raise UnsupportedError(f"the size of {self.name} is not known (a declaration in sources= can give it)")
        return low, high

    def elements(self) -> list[Variable]:
        limits = map(self.limits, range(len(self.bounds or ())))
        return self.section([range(low, high + 1) for low, high in limits])

    def converted(self, value: Value) -> Value:
        if self.kind == "INTEGER":
            return integer(value)
        if self.kind == "LOGICAL":
            return logical(value)
        if self.kind == "CHARACTER" or (not self.kind and (isinstance(value, str) or is_logical(value))):
            return value
        if self.kind in ("REAL", ""):
            return real(value)
        raise UnsupportedError(f"{self.name} is of {self.kind}, and cannot be set as a whole")

    def from_host(self) -> Value:
        given = host_input(self.name)
        return Whole(given) if self.kind == "INTEGER" else self.converted(given)

    def read(self, *, is_plain: bool = False) -> Value:
        if self.bounds:
            return [element.read() for element in self.elements()]
        if self.value is None:
            if not self.is_shared:
                raise UnsupportedError(f"{self.name} is used before it is set")
            self.is_input = True
            return self.from_host()
        is_real = isinstance(self.value, float | Expr) and not is_logical(self.value)
        if is_real and self.is_shared and not (is_plain or self.is_input):
            return variable(self.name, expression(self.value))
        return self.value


def array_of(name: str, elements: list[Variable], bounds: Bounds = ()) -> Variable:
    """A view of existing elements."""
    *inner, (low, _) = bounds or ((1, None),)
    stride = math.prod((high or 0) - start + 1 for start, high in inner)
    array = Variable(name, bounds=(*inner, (low, low - 1 + len(elements) // max(stride, 1))))
    array.elements()
    array.parts = dict(zip(array.parts, elements, strict=False))
    return array


Changes = dict[Variable, Value]


class Memory:
    def __init__(self) -> None:
        self._earlier: list[Changes] = []  # for each open branch, the values that it has overwritten

    @property
    def depth(self) -> int:
        return len(self._earlier)

    def write(self, target: Variable, value: Value) -> None:
        if self._earlier:
            self._earlier[-1].setdefault(target, target.value)
        target.value = value

    def assign(self, target: Variable, value: Value) -> None:
        if target.refusal:
            raise UnsupportedError(target.refusal)
        if not target.bounds:
            self.write(target, target.converted(value))
            self.commit(dict.fromkeys(target.parts.values(), target.value))  # an array that nothing declares
            return
        if target.bounds[-1][1] is None and isinstance(value, list) and len(target.bounds) == 1:
            target.bounds = ((target.bounds[0][0], target.bounds[0][0] + len(value) - 1),)
        elements = target.elements()
        values = value if isinstance(value, list) else [value] * len(elements)
        if len(values) != len(elements):
            raise InputError(f"{target.name} has {len(elements)} elements, but is given {len(values)}")
        for element, item in zip(elements, values, strict=True):
            self.assign(element, item)

    def begin(self) -> None:
        self._earlier.append({})

    def undo(self) -> Changes:
        """Closes the innermost branch, and returns what it had set."""
        changes = {}
        for target, value in self._earlier.pop().items():
            changes[target], target.value = target.value, value
        return changes

    def undo_to(self, depth: int) -> None:
        while self.depth > depth:
            self.undo()

    def commit(self, changes: Changes) -> None:
        for target, value in changes.items():
            self.write(target, value)


def merged(condition: Value, if_true: Changes, if_false: Changes) -> Changes:
    changes = {}
    for target in if_true | if_false:
        sides = [side.get(target, target.value) for side in (if_true, if_false)]
        if target.is_shared:
            sides = [target.from_host() if side is None else side for side in sides]
        known = [side for side in sides if side is not None]  # a local that one branch leaves unset can be anything
        changes[target] = choose(condition, *known) if len(known) == 2 else next(iter(known), None)
    return changes
