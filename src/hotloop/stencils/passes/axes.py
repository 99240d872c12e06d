"""Turns a loop whose passes are independent into one more axis of its statements, as for loops over elements."""

from __future__ import annotations

from dataclasses import replace

from hotloop.kernel.expr import Expr, factor_of, rewrite, substitute, variables
from hotloop.stencils.boxes import are_disjoint, is_indirect, is_whole
from hotloop.stencils.program import (
    COUNTERS,
    MOST_AXES,
    Block,
    Buffer,
    Kind,
    Loop,
    Node,
    Program,
    Rebind,
    Statement,
    Touch,
    accesses,
    map_statements,
    nodes,
    statements,
)


def loops_to_axes(program: Program) -> None:
    program.body = _Widener(program).block(program.body)


def _touches(block: Block) -> list[Touch]:
    return [touch for statement in statements(block) for touch in (*statement.reads, statement.write)]


class _Widener:
    def __init__(self, program: Program) -> None:
        self.program, self.assumptions = program, program.assumptions
        self._owners: dict[Buffer, set[Expr] | None] = {}  # the loops round all the uses of each buffer
        self._note(program.body, set())

    def _note(self, block: Block, around: set[Expr]) -> None:
        for node in block:
            if isinstance(node, Loop):
                self._note(node.body, around | {node.counter})
            elif isinstance(node, Statement):
                for touch in (*node.reads, node.write):
                    known = self._owners.get(touch.buffer)
                    self._owners[touch.buffer] = around if known is None else known & around

    def block(self, block: Block, around: frozenset[Expr] = frozenset()) -> list[Node]:
        done: list[Node] = []
        for node in block:
            if isinstance(node, Loop):
                node = replace(node, body=self.block(node.body, around | {node.counter}))
                if (widened := self._as_axis(node, around)) is not None:
                    done += widened
                    continue
            done.append(node)
        return done

    def _as_axis(self, loop: Loop, around: frozenset[Expr]) -> list[Node] | None:
        counter, inner, found = loop.counter, list(nodes(loop.body)), statements(loop.body)
        if loop.exit or not self.assumptions.is_known(loop.count) or any(isinstance(node, Rebind) for node in inner):
            return None
        if any(isinstance(node, Loop) and (node.exit or not self._is_free_of(node, loop)) for node in inner):
            return None
        if any(s.halts or s.value.op == "fold" or is_indirect(s.target) or len(s.extents) == MOST_AXES for s in found):
            return None
        touches, private = _touches(loop.body), self._private(loop)
        shared = [statement.write for statement in found if statement.buffer not in private]
        if not shared or not all(self._keeps_apart(write, touches, counter, loop) for write in shared):
            return None
        if any(sum(counter in variables(index) for index in t.access.args) > 1 for t in touches) or any(
            counter in variables(index) and not self._is_line(index, counter)
            for t in touches
            for index in t.access.args
        ):
            return None
        count = loop.count if self.assumptions.holds(loop.count > 0) else None
        if count is None:
            return []
        wider = {old: self._with_axis(old, count, around) for old in private}

        def moved(value: Expr, rank: int) -> Expr:
            value = substitute(value, {counter: COUNTERS[0], **{COUNTERS[a]: COUNTERS[a + 1] for a in range(rank)}})
            return rewrite(
                value,
                lambda n: wider[n.attr].at((COUNTERS[0], *n.args)) if n.op == "read" and n.attr in wider else None,
            )

        def widened(s: Statement) -> Block:
            return [
                replace(
                    s,
                    target=moved(s.target, len(s.extents)),
                    value=moved(s.value, len(s.extents)),
                    extents=(count, *s.extents),
                )
            ]

        return map_statements(loop.body, widened)

    def _is_free_of(self, inner: Loop, outer: Loop) -> bool:
        return all(each in self.assumptions.samples for each in variables(inner.count))

    def _is_line(self, index: Expr, counter: Expr) -> bool:
        """Whether the counter could become a statement's own: it is a plain term, and there is no other."""
        rest = index - counter * factor_of(index, counter)
        return not accesses(index) and {counter, *COUNTERS}.isdisjoint(variables(rest))

    def _private(self, loop: Loop) -> set[Buffer]:
        """What each pass writes whole before it reads it, and nothing else sees."""
        seen: set[Buffer] = set()
        private = set()

        def visit(block: Block, is_certain: bool, counter: Expr) -> None:
            for node in block:
                if isinstance(node, Loop):
                    visit(node.body, False, node.counter)
                elif isinstance(node, Statement):
                    seen.update(touch.buffer for touch in node.reads)
                    is_own = self.program.is_private(node.buffer) and counter in (self._owners[node.buffer] or ())
                    if node.buffer not in seen and is_own and is_whole(node):
                        private.add(node.buffer)
                    seen.add(node.buffer)

        visit(loop.body, True, loop.counter)
        return private

    def _keeps_apart(self, write: Touch, touches: list[Touch], counter: Expr, loop: Loop) -> bool:
        """Whether no other pass touches what one writes."""
        aliases, changing = (
            self.program.aliases,
            (counter, *(n.counter for n in nodes(loop.body) if isinstance(n, Loop))),
        )
        own = [
            axis
            for axis, index in enumerate(write.access.args)
            if factor_of(index, counter) and set(changing[1:]).isdisjoint(variables(index))
        ]
        return bool(own) and all(
            not aliases.may_share(write.buffer, other.buffer)
            or (
                other.buffer is write.buffer
                and (
                    other.access.args[own[0]] is write.access.args[own[0]]
                    or self._never_meet(write, other, counter, changing)
                )
            )
            for other in touches
        )

    def _never_meet(self, a: Touch, b: Touch, counter: Expr, changing: tuple[Expr, ...]) -> bool:
        """As the two colours of a red-black sweep do."""
        for p, q in zip(a.access.args, b.access.args, strict=True):
            gap, step = p - q, factor_of(p, counter)
            if step and gap.op == "const" and gap.attr % step and set(changing[1:] + COUNTERS).isdisjoint(variables(p)):
                return True
        return are_disjoint(a, b, self.assumptions, changing)

    def _with_axis(self, buffer: Buffer, count: Expr, around: frozenset[Expr]) -> Buffer:
        order = (0, *(axis + 1 for axis in buffer.order))
        wider = self.program.buffer(buffer.name, Kind.ALLOCATED, buffer.type, (count, *buffer.shape), order)
        self._owners[wider] = self._owners[buffer]
        return wider
