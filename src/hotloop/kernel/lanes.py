"""Turns code for one lane into vector code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hotloop.kernel import ir
from hotloop.kernel.expr import ZERO, Expr, cast, const, factor_of, substitute, terms, var, variables, walk
from hotloop.kernel.ir import Assign
from hotloop.kernel.types import INDEX, Type

_COMPARISONS = ("lt", "le", "eq", "ne")


def varying(roots: Sequence[Expr], counters: Sequence[Expr]) -> set[Expr]:
    """The nodes whose value depends on any of the counters."""
    found = set(counters)
    for node in walk(*roots):
        if any(arg in found for arg in node.args):
            found.add(node)
    return found


def _sources_of_indices(roots: Sequence[Expr], changing: set[Expr]) -> list[Expr]:
    """The integers that look-ups take from data, innermost first."""
    casts = (node for node in walk(*roots) if node in changing and node.op == "cast" and node.type == INDEX)
    return [node.args[0] for node in casts if node.args[0].type.kind in "iu"]


def widest_lane(roots: tuple[Expr, ...], counter: Expr) -> int:
    """Bytes in the widest value that will become a vector."""
    changing = varying(roots, [counter])
    values = walk(*roots, *_sources_of_indices(roots, changing), into=lambda node: node.op != "load")
    return max((node.type.size for node in values if node in changing and node.type != INDEX), default=1)


def vectorize(statement: Assign, counter: Expr, lanes: int, wide: Sequence[Expr] = ()) -> Assign:
    """The statement for `counter`, `counter + 1` and so on at once. The lanes must not depend on each other.

    The variables in `wide` have a value for each lane.
    """
    widener = Widener(statement.targets + statement.values, counter, lanes, wide)
    sources = _sources_of_indices(statement.values, widener.varying)
    for node in walk(*sources, *statement.values, into=widener.needs_arguments):
        widener.widen(node)
    targets: list[Expr] = []
    values: list[Expr] = []
    for target, value in zip(statement.targets, statement.values, strict=True):
        place = widener.memory(target)
        vector = widener.vector(value, place.type.bits)
        if place.op != "pack":
            targets.append(place)
            values.append(vector)
        else:
            targets.extend(place.args)
            values.extend(Expr("lane", value.type, (vector,), lane) for lane in range(lanes))
    return Assign(tuple(targets), tuple(values))


def widen(block: ir.Block, lane: Expr, lanes: int) -> list[ir.Statement]:
    """A block, and the functions that it calls, for `lane` from 0 to `lanes - 1` at once.

    Loops must be the same in every lane. A branch that is not is taken by one lane after another, so it may use what
    the lanes keep in memory, but not their variables.
    """
    return _BlockWidener(lane, lanes).function_body(block)


class _BlockWidener:
    def __init__(self, lane: Expr, lanes: int) -> None:
        self.lane, self.lanes = lane, lanes
        self._calls: dict[ir.Function, ir.Function] = {}

    def function_body(self, block: ir.Block) -> list[ir.Statement]:
        wide: list[Expr] = []
        while found := [variable for variable in self._set_varying(block, wide) if variable not in wide]:
            wide += found
        return self._block(block, wide)

    def _varies(self, value: Expr, wide: Sequence[Expr]) -> bool:
        return not {self.lane, *wide}.isdisjoint(variables(value))

    def _set_varying(self, block: ir.Block, wide: Sequence[Expr]) -> Iterator[Expr]:
        for statement in block:
            match statement:
                case ir.Declare(variable, value) if self._varies(value, wide):
                    yield variable
                case Assign(targets, values):
                    pairs = zip(targets, values, strict=True)
                    yield from (target for target, value in pairs if target.op == "var" and self._varies(value, wide))
                case ir.If(condition, body, otherwise) if not self._varies(condition, wide):
                    yield from self._set_varying([*body, *otherwise], wide)
                case ir.For(body=body) | ir.While(body=body):
                    yield from self._set_varying(body, wide)

    def _block(self, block: ir.Block, wide: Sequence[Expr]) -> list[ir.Statement]:
        return [self._statement(statement, wide) for statement in block]

    def _statement(self, statement: ir.Statement, wide: Sequence[Expr]) -> ir.Statement:
        match statement:
            case ir.Declare(variable, value) if variable in wide:
                widened = self._assignment(ir.assign(variable, value), wide)
                return ir.Declare(widened.targets[0], widened.values[0])
            case Assign(targets) if any(self._varies(target, wide) for target in targets):
                return self._assignment(statement, wide)
            case ir.If(condition) if self._varies(condition, wide):
                return ir.For(self.lane, ZERO, const(self.lanes), [statement])
            case ir.If(condition, body, otherwise):
                return ir.If(condition, self._block(body, wide), self._block(otherwise, wide))
            case ir.For(body=body) | ir.While(body=body):
                return replace(statement, body=self._block(body, wide))
            case ir.Call(function, arguments) if self.lane in function.parameters:
                if function not in self._calls:
                    parameters = tuple(parameter for parameter in function.parameters if parameter is not self.lane)
                    body = self.function_body(function.body)
                    self._calls[function] = ir.Function(f"{function.name}_in_lanes", parameters, body, function.comment)
                return ir.Call(self._calls[function], tuple(value for value in arguments if value is not self.lane))
        return statement

    def _assignment(self, statement: Assign, wide: Sequence[Expr]) -> Assign:
        widened, first = vectorize(statement, self.lane, self.lanes, wide), {self.lane: ZERO}
        targets, values = (tuple(substitute(e, first) for e in side) for side in (widened.targets, widened.values))
        return Assign(targets, values)


class Widener:
    """Makes vectors of expressions. Each node is widened after its arguments."""

    def __init__(
        self, roots: tuple[Expr, ...], counter: Expr, lanes: int, wide: Sequence[Expr], mask_bits: int = 32
    ) -> None:
        """`mask_bits` is for conditions that are kept in variables."""
        self.counter, self.lanes, self.mask_bits = counter, lanes, mask_bits
        self.varying = varying(roots, [counter, *wide])
        self.vectors: dict[Expr, Expr] = {}

    def needs_arguments(self, node: Expr) -> bool:
        return node in self.varying and node.op != "load" and node.type != INDEX and not self._is_ramp(node)

    def _is_ramp(self, node: Expr) -> bool:
        return node.op == "cast" and node.type.kind == "i" and self._step(node.args[0]) is not None

    def _step(self, index: Expr) -> int | None:
        """How much an index grows from lane to lane, if that is a constant."""
        if index.type != INDEX:
            return None
        others = [atom for atom in terms(index)[0] if atom is not self.counter]
        return None if self.counter in variables(*others) else factor_of(index, self.counter)

    def _pack(self, node: Expr) -> Expr:
        """Lane by lane. An index that comes from data has been worked out as a vector."""
        casts = [each for each in walk(node) if each.op == "cast" and each.type == INDEX]
        known = {each: self.vectors[each.args[0]] for each in casts if each.args[0] in self.vectors}

        def in_lane(lane: int) -> Expr:
            picks = {old: cast(Expr("lane", new.type.element, (new,), lane), INDEX) for old, new in known.items()}
            return substitute(node, {self.counter: self.counter + lane, **picks})

        return Expr("pack", node.type.vector(self.lanes), tuple(map(in_lane, range(self.lanes))))

    def memory(self, access: Expr) -> Expr:
        if access.op == "var":
            type = Type("b", self.mask_bits) if access.type.kind == "b" else access.type
            return var(access.attr, type.vector(self.lanes))
        if self._step(access.args[1]) == 1:
            return Expr("load", access.type.vector(self.lanes), access.args)
        return self._pack(access)

    def vector(self, node: Expr, mask_bits: int | None = None) -> Expr:
        """The vector of a node that has been widened, or is uniform. A mask is resized to `mask_bits`."""
        if node not in self.varying:
            if node.type.kind != "b":
                return Expr("broadcast", node.type.vector(self.lanes), (node,))
            bits = mask_bits or 32
            return Expr("broadcast", Type("b", bits, self.lanes), (-cast(node, Type("i", bits)),))
        vector = self.vectors[node]
        if node.type.kind == "b" and mask_bits:
            return _convert(vector, vector.type._replace(bits=mask_bits))
        return vector

    def widen(self, node: Expr) -> None:
        if node in self.varying:
            self.vectors[node] = self._widened(node)

    def _widened(self, node: Expr) -> Expr:
        type = node.type.vector(self.lanes)
        if node.op == "load" or (node.op == "var" and node.type != INDEX):
            return self.memory(node)
        if node.type == INDEX:
            return self._pack(node)
        if self._is_ramp(node):
            step = self._step(node.args[0]) or 0
            ramp = Expr("pack", type, tuple(const(lane * step, node.type) for lane in range(self.lanes)))
            return Expr("add", type, (Expr("broadcast", type, (node,)), ramp))
        masks = [self.vectors[arg].type.bits for arg in node.args if arg.type.kind == "b" and arg in self.varying]
        if node.op in _COMPARISONS:
            type = Type("b", max(masks, default=node.args[0].type.bits), self.lanes)
        elif node.type.kind == "b":
            type = Type("b", max(masks), self.lanes)
        args = tuple(self.vector(arg, type.bits) for arg in node.args)
        if node.op == "rarely" and args[1].op != "call":  # a call that is the same in every lane
            return Expr("select", type, args)
        if node.op == "cast":
            return _convert(args[0], type)
        return Expr(node.op, type, args, node.attr)


def _convert(vector: Expr, type: Type) -> Expr:
    if vector.type.kind in "iu" and vector.type.bits < 32 and type.kind == "f":  # processors convert only wider ones
        vector = Expr("cast", Type("i", 32, type.lanes), (vector,))
    return vector if vector.type == type else Expr("cast", type, (vector,))
