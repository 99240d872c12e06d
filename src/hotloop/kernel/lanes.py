"""Turns code for one lane into vector code."""

from __future__ import annotations

from collections.abc import Sequence

from hotloop.kernel.expr import Expr, cast, const, factor_of, substitute, terms, variables, walk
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


def widest_lane(roots: tuple[Expr, ...], counter: Expr) -> int:
    """Bytes in the widest value that will become a vector."""
    changing = varying(roots, [counter])
    values = walk(*roots, into=lambda node: node.op != "load")
    return max((node.type.size for node in values if node in changing and node.type != INDEX), default=1)


def vectorize(statement: Assign, counter: Expr, lanes: int) -> Assign:
    """The statement for `counter`, `counter + 1` and so on at once. The lanes must not depend on each other."""
    widener = _Widener(statement.targets + statement.values, counter, lanes)
    for node in walk(*statement.values, into=widener.needs_arguments):
        widener.widen(node)
    targets: list[Expr] = []
    values: list[Expr] = []
    for target, value in zip(statement.targets, statement.values, strict=True):
        place, vector = widener.memory(target), widener.vector(value)
        if place.op == "load":
            targets.append(place)
            values.append(vector)
        else:
            targets.extend(place.args)
            values.extend(Expr("lane", value.type, (vector,), lane) for lane in range(lanes))
    return Assign(tuple(targets), tuple(values))


class _Widener:
    def __init__(self, roots: tuple[Expr, ...], counter: Expr, lanes: int) -> None:
        self.counter, self.lanes = counter, lanes
        self.varying = varying(roots, [counter])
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
        each = (substitute(node, {self.counter: self.counter + lane}) for lane in range(self.lanes))
        return Expr("pack", node.type.vector(self.lanes), tuple(each))

    def memory(self, access: Expr) -> Expr:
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
        if node.op == "load":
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
