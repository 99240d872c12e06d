"""Evaluates Fortran expressions."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from hotloop.chem.mechanism import missing_law
from hotloop.chem.reader.arithmetic import Value, Whole, choose, compare, expression, integer
from hotloop.chem.reader.fortran import intrinsics
from hotloop.chem.reader.fortran.declarations import Declaration, Use
from hotloop.chem.reader.fortran.expressions import (
    Chain,
    Constructor,
    Keyword,
    Node,
    Prefix,
    Reference,
    Span,
    parse_expression,
)
from hotloop.chem.reader.fortran.intrinsics import INTRINSICS, OPERATORS, PREFIXES, elementwise
from hotloop.chem.reader.fortran.lines import split_commas
from hotloop.chem.reader.fortran.scopes import Entity, Procedure, Scope
from hotloop.chem.reader.fortran.units import Unit
from hotloop.chem.reader.fortran.variables import LARGEST_ARRAY, Bounds, Memory, Variable, array_of
from hotloop.errors import Error, InputError, UnsupportedError
from hotloop.kernel.expr import Expr

_MOST_STEPS = 1_000_000
# Without a declaration, only custom tells the host's array in j(Pj_no2) from the missing law in uptake(State_Het).
_INDEX_NAME = re.compile(r"(P?J|I)[A-Z]{0,4}_\w+")
_ARRAY_NAME = re.compile(r"J|JX|JV|JVALS?|JVALUES?|JRATES?|PHOTOL|PHOT|RJ")


class Evaluator(ABC):
    def __init__(self, outermost: Unit, find_module: Callable[[Use], Unit | None]) -> None:
        self.memory = Memory()
        self.functions: dict[str, Callable[..., Value]] = {}  # given from outside; they hide Fortran's of their name
        self.modules: dict[str, Scope | None] = {}
        self.outermost = Scope(outermost, None, self._create, self._module)
        self.being_set: Variable | None = None
        self._find_module = find_module
        self._steps = 0

    @abstractmethod
    def call_function(self, name: str, procedure: Procedure, arguments: list[Node], scope: Scope) -> Value: ...

    def predefined(self, name: str) -> Variable | None:
        """For a name that no code declares."""
        return None

    def count_steps(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > _MOST_STEPS:
            raise InputError(f"the rate code takes more than {_MOST_STEPS:,} steps to unroll")

    def scope_of(self, unit: Unit, parent: Scope) -> Scope:
        return Scope(unit, parent, self._create, self._module)

    def _module(self, use: Use) -> Scope | None:
        if use.module not in self.modules:
            unit = self._find_module(use)
            self.modules[use.module] = self.scope_of(unit, self.outermost) if unit else None
        return self.modules[use.module]

    def _create(self, name: str, declaration: Declaration, scope: Scope) -> Variable:
        is_shared = not declaration.is_constant and (not scope.is_procedure or name in scope.unit.specification.shared)
        created = scope.names[name] = Variable(name, declaration.kind, is_shared)
        try:
            self._initialise(created, declaration, scope)
        except Error as error:
            del scope.names[name]
            raise declaration.place.locate(error) from None
        return created

    def _initialise(self, created: Variable, declaration: Declaration, scope: Scope) -> None:
        if declaration.dimensions:
            created.bounds = self.bounds(declaration, scope)
        if declaration.initial:
            if declaration.is_constant and not declaration.kind and "I" <= created.name[0] <= "N":
                created.kind = "INTEGER"
            value = self.evaluate(parse_expression(declaration.initial), scope)
            if isinstance(value, list):
                Memory().assign(created, value)  # not ours, since the value outlasts the branch that first uses it
            else:
                created.value = created.converted(value)
        if declaration.is_constant:
            created.refusal = f"{created.name} is a PARAMETER, and cannot be set"

    def bounds(self, declaration: Declaration, scope: Scope) -> Bounds:
        def known(text: str) -> int | None:
            value = None if text.strip() in ("", "*") else self.evaluate(parse_expression(text), scope)
            return value if type(value) is int else None

        pairs = [dimension.rpartition(":") for dimension in split_commas(declaration.dimensions)]
        return tuple((1 if (start := known(low)) is None else start, known(high)) for low, _, high in pairs)

    def find(self, name: str, scope: Scope) -> Entity | None:
        return scope.find(name) or self.predefined(name)

    def variable(self, name: str, scope: Scope, *, is_set: bool = False) -> Variable:
        """One that nothing declares belongs to the host, unless a function sets it."""
        found = self.find(name, scope)
        if isinstance(found, Procedure) and found.home not in self.outermost.fallbacks:
            raise InputError(f"{name} is a {found.units[0].category.lower()}, and needs its arguments")
        if not isinstance(found, Variable):  # a built-in law leaves its name free: F2 is a variable in the MCM
            is_local = is_set and scope.unit.category == "FUNCTION"
            found = (scope if is_local else self.outermost).names[name] = Variable(name, is_shared=not is_local)
        return found

    def evaluate(self, node: Node, scope: Scope) -> Value:
        kind = type(node)
        if kind is Reference:
            found = self.resolve(node, scope)
            if type(found) is not Variable:
                return found
            # A sum that is built up in steps stays one chain.
            value = found.read(is_plain=found is self.being_set)
            self.count_steps(len(value) if type(value) is list else 1)
            return value
        if kind is Chain:
            value = self.evaluate(node.first, scope)
            for operator, operand in node.links:
                if (operator, type(value)) in ((".AND.", bool), (".OR.", bool)) and value == (operator == ".OR."):
                    continue  # so that a test can guard a subscript or an optional argument
                other = self.evaluate(operand, scope)
                is_array = type(value) is list or type(other) is list
                value = (
                    elementwise(OPERATORS[operator], value, other) if is_array else OPERATORS[operator](value, other)
                )
            return value
        if kind is Prefix:
            return elementwise(PREFIXES[node.operator], self.evaluate(node.operand, scope))
        if kind is Constructor:
            return self._construct(node, scope)
        if kind in (Span, Keyword):
            raise UnsupportedError("a section or a named argument cannot be translated here")
        return node

    def _construct(self, node: Constructor, scope: Scope) -> list[Value]:
        values: list[Value] = []
        inner = self.scope_of(Unit("", "", scope.unit.place), scope)
        counts = self.span(node.span, scope) if node.span else range(1)
        for count in counts:
            self.count_steps()
            inner.names[node.counter] = Variable(node.counter, value=count)
            for item in node.items:
                value = self.evaluate(item, inner)
                values += value if type(value) is list else [value]
            if len(values) > LARGEST_ARRAY or counts[LARGEST_ARRAY:]:
                raise UnsupportedError(f"this array has more than {LARGEST_ARRAY:,} elements")
        return values

    def known_integer(self, node: Node, scope: Scope) -> int:
        return _known_integer(self.evaluate(node, scope))

    def span(self, span: Span, scope: Scope) -> range:
        start, end, step = (self.known_integer(part, scope) for part in span)
        if step == 0:
            raise InputError("a step is 0")
        return range(start, end + (1 if step > 0 else -1), step)

    def resolve(self, node: Reference, scope: Scope) -> Variable | Value:
        """The variable that is named, or the value of a call."""
        name, selectors = node
        arguments = selectors[0] if selectors and isinstance(selectors[0], list) else None
        if name in self.functions and (arguments is not None or not (selectors or scope.is_procedure)):
            return self._call_given(name, arguments or [], scope)
        found = self.find(name, scope)
        if arguments is None:
            return self.select(found if type(found) is Variable else self.variable(name, scope), selectors, scope)
        if type(found) is Variable and not found.bounds:
            # A function's type may be declared like a scalar, and the host's arrays need no declaration.
            outer = scope.parent.find(name) if scope.parent else None
            found = outer if isinstance(outer, Procedure) else found if found.parts else None
        if isinstance(found, Procedure):
            result = self.call_function(name, found, arguments, scope)
            return self.select(as_variable(name, result), selectors[1:], scope) if selectors[1:] else result
        if found is None:
            if (value := self._intrinsic(name, arguments, scope)) is not None:
                return value
            if not arguments or not all(self._is_subscript(name, argument, scope) for argument in arguments):
                return missing_law(name)
        return self.select(found or self.variable(name, scope), selectors, scope)

    def _call_given(self, name: str, arguments: list[Node], scope: Scope) -> Value:
        named = {item.name: self.evaluate(item.value, scope) for item in arguments if type(item) is Keyword}
        return self.functions[name](*(self.evaluate(x, scope) for x in arguments if type(x) is not Keyword), **named)

    def _is_subscript(self, array: str, node: Node, scope: Scope) -> bool:
        if type(node) is Span:
            return True
        if type(node) is Reference and not node.selectors:
            found = self.find(node.name, scope)
            if found is None or (isinstance(found, Variable) and found.value is None and not found.kind):
                return bool(_INDEX_NAME.fullmatch(node.name) or _ARRAY_NAME.fullmatch(array))
            return isinstance(found, Variable) and (found.kind == "INTEGER" or type(found.value) is int)
        return type(self.evaluate(node, scope)) is int

    def _intrinsic(self, name: str, arguments: list[Node], scope: Scope) -> Value:
        if name in intrinsics.OF_TYPE:
            return intrinsics.OF_TYPE[name]
        if name in INTRINSICS:
            values = [self.evaluate(x, scope) for x in (arguments[:1] if name in intrinsics.TAKING_KIND else arguments)]
            try:
                return INTRINSICS[name](*values)
            except TypeError:
                raise UnsupportedError(f"{name} cannot take {len(values)} arguments") from None
        if name in ("PRESENT", "SIZE", "LBOUND", "UBOUND") and arguments and type(arguments[0]) is Reference:
            if name == "PRESENT":
                return arguments[0].name not in scope.absent
            array = as_variable(name, self.resolve(arguments[0], scope))
            axes = [self.known_integer(x.value if type(x) is Keyword else x, scope) - 1 for x in arguments[1:2]]
            if name == "SIZE" and array.bounds and not axes:
                return len(array.elements())
            low, high = array.limits(axes[0] if axes else 0)
            return {"SIZE": high - low + 1, "LBOUND": low, "UBOUND": high}[name]
        if name in intrinsics.UNTRANSLATED:
            raise UnsupportedError(f"the intrinsic {name} cannot be translated")
        return None

    def select(self, owner: Variable, selectors: Sequence[str | list[Node]], scope: Scope) -> Variable:
        for selector in selectors:
            if isinstance(selector, str):
                owner = self._component(owner, selector, scope)
                continue
            axes = [self._subscript(owner, axis, node, scope) for axis, node in enumerate(selector)]
            if all(isinstance(axis, int | str) for axis in axes):
                owner = owner.element(tuple(axes))
            elif any(type(axis) is Whole for axis in axes):
                refusal = f"an element of {owner.name} can be set only if its subscript is known"
                owner = Variable(owner.name, owner.kind, value=self._looked_up(owner, axes), refusal=refusal)
            else:
                elements = owner.section([[axis] if isinstance(axis, int | str) else axis for axis in axes])
                owner = array_of(owner.name, elements)
        return owner

    def _looked_up(self, table: Variable, axes: list[Value]) -> Value:
        """By comparing a subscript that is not known yet with each that it can be."""
        axis = next((axis for axis, index in enumerate(axes) if type(index) is Whole), None)
        if axis is None:
            self.count_steps()
            return table.element(tuple(map(_known_integer, axes))).read()
        low, high = table.limits(axis)
        value: Value = Whole(expression(math.nan)) if table.kind == "INTEGER" else math.nan
        for index in range(low, high + 1):
            item = self._looked_up(table, [*axes[:axis], index, *axes[axis + 1 :]])
            value = choose(compare("eq", axes[axis], index), item, value)
        return value

    def _component(self, owner: Variable, name: str, scope: Scope) -> Variable:
        if name not in owner.parts:
            part = owner.parts[name] = Variable(f"{owner.name}%{name}", is_shared=owner.is_shared)
            definition = scope.find(owner.kind)
            if isinstance(definition, Procedure) and (
                declaration := definition.units[0].specification.declarations.get(name)
            ):
                part.kind = declaration.kind
                self._initialise(part, declaration, definition.home)
        return owner.parts[name]

    def _subscript(self, array: Variable, axis: int, node: Node, scope: Scope) -> Value:
        if type(node) is Span:
            start = array.limits(axis)[0] if node.start is None and array.bounds else node.start
            end = array.limits(axis)[1] if node.end is None else node.end
            return self.span(Span(1 if start is None else start, end, node.step), scope)
        value = self.evaluate(node, scope)
        index = value.expression if type(value) is Whole else value
        if type(index) is Expr and index.op == "input" and index.attr.isidentifier() and array.is_shared:
            return index.attr
        if type(index) is Expr and index.op != "variable":
            return integer(value)
        return elementwise(_known_integer, value)


def _known_integer(value: Value) -> int:
    if type(value) is Expr and value.op == "variable" and value.args[0].op == "const":
        value = value.args[0].attr  # an integer that nothing declares is held as a real
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    raise UnsupportedError("a subscript or a loop's bound must be an integer that is known when the mechanism loads")


def as_variable(name: str, value: Variable | Value) -> Variable:
    if isinstance(value, list):
        return array_of(name, [Variable(name, value=item) for item in value])
    return value if isinstance(value, Variable) else Variable(name, value=value)
