"""Records Python's control flow: branches, loops, early returns and generators, on values that are not known yet."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from hotloop.errors import Error, ProblemError, UnsupportedError
from hotloop.kernel import ir
from hotloop.kernel.expr import FALSE, TRUE, Expr, variables
from hotloop.kernel.python import liveness
from hotloop.kernel.python.evaluator import Evaluator, NeedsConstantError
from hotloop.kernel.python.frames import Closure, Frame
from hotloop.kernel.python.host import Host
from hotloop.kernel.types import BOOL
from hotloop.search.reader import numbers
from hotloop.search.reader.generators import as_function, is_generator
from hotloop.search.reader.joins import IS_SET, UNSET, Carried, Join, LoopGaps, forced
from hotloop.search.reader.numbers import Number
from hotloop.search.reader.recorder import (
    ABANDON,
    Below,
    Draft,
    Hints,
    Loop,
    PathEnded,
    Recorder,
    TooNarrowError,
    Width,
    flattened,
)
from hotloop.search.reader.sequences import Span, Stream, condition_of, span_of
from hotloop.search.reader.storage import LONGEST_UNROLLED

Assigned = Sequence[tuple[Frame, set[str]]]

_LARGEST_UNROLLED = 400  # statements


class VaryingLengthError(UnsupportedError):
    """A generator's items were needed one by one, and their number depends on the node."""


@dataclass(frozen=True)
class _Consumer:
    """What is done with each item of a loop, and the names that this may assign."""

    take: Callable[[Any], None]
    assigned: Assigned = ()
    unrolls: bool = False


class _Generator(Stream):
    def __init__(self, reader: FlowReader, frame: Frame) -> None:
        self.reader, self.frame = reader, frame

    def __iter__(self) -> Iterator[Any]:
        items, recording = [], self.reader.recording

        def keep(item: Any) -> None:
            if self.reader.recording is not recording:
                raise VaryingLengthError("The number of these items depends on the node, and must not here.")
            items.append(item)

        self.reader.iterate(self, _Consumer(keep, unrolls=True))
        return iter(items)


class FlowReader(Evaluator):
    def __init__(self, host: Host, width: Width, hints: Hints) -> None:
        super().__init__(host)
        self.trail: list[ast.AST] = []  # the syntax that is being read, through all calls
        self.recorder = Recorder(width, hints, lambda: tuple(self.trail))
        self.counters: dict[Expr, Any] = {}  # the hint that would unroll each one's loop
        self._returns: dict[Frame, Join] = {}
        self._loops: dict[Frame, list[tuple[Join, Join]]] = {}  # where `break` and `continue` go
        self._consumers: dict[Frame, _Consumer] = {}
        self._open: list[Join] = []

    @contextmanager
    def _at(self, node: ast.AST) -> Iterator[None]:
        # The evaluator makes these two anew in each reading, for chains and lambdas, so a part stands for them.
        part = node.values[0] if isinstance(node, ast.BoolOp) else node.value if isinstance(node, ast.Return) else None
        self.trail.append(part or node)
        try:
            yield
        except (IndexError, ZeroDivisionError):  # it is an error only if a node gets here
            raise self._fault() from None
        except (Error, PathEnded, TooNarrowError):
            raise
        except (NameError, AttributeError, KeyError) as error:
            raise ProblemError(f"{type(error).__name__}: {error}") from None
        except (TypeError, ValueError, ArithmeticError) as error:
            raise UnsupportedError(f"This cannot be compiled: {error}.") from None
        finally:
            self.trail.pop()

    @contextmanager
    def _drafting(self, is_conditional: bool = True) -> Iterator[Draft]:
        """Lists may change only where `recording` is what it was at their making. After a jump, it no longer is."""
        recording, jumps = self.recording, [join.jumps for join in self._open]
        self.recording = object() if is_conditional else recording
        with self.recorder.into([], is_here=True) as draft, suppress(PathEnded):
            try:
                yield draft
            except IndexError:  # from the items of a loop
                raise self._fault() from None
        if jumps == [join.jumps for join in self._open]:
            self.recording = recording

    def join(self, name: str) -> Join:
        return Join(self.recorder, self.frames, name)

    def scoped(self, join: Join, action: Callable[[], Any]) -> Any:
        with self._drafting(is_conditional=False) as draft:
            self._open.append(join)
            try:
                join.arrive(action())
            finally:
                self._open.pop()
        last = draft
        while last and isinstance(last[-1], list):
            last = last[-1]
        if last and isinstance(last[-1], ir.Leave) and last[-1].label == join.label:
            last.pop()
            join.jumps -= 1
        self.recorder.emit(ir.Scope(join.label, draft) if join.jumps else draft)
        return join.resume(is_inline=not join.jumps)

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        if not isinstance(condition := condition_of(condition), Number):
            return if_true() if condition else if_false()
        join, drafts, go_on = self.join("if"), [], []
        tests = (condition.expr, ~condition.expr)
        for test, action in zip(tests, (if_true, if_false), strict=True):
            arrived = len(join.arrivals)
            join.restore(join.entry)
            with self._drafting() as draft:
                self.recorder.assume(test)
                join.arrive(action())
            drafts.append(draft)
            go_on.append(len(join.arrivals) > arrived)
        results = [arrival.value for arrival in join.arrivals]
        if all(go_on) and all(map(numbers.is_number, results)) and not any(flattened(drafts)):
            return numbers.either(condition, *results)
        if go_on[0] == go_on[1]:
            self.recorder.emit(ir.If(condition.expr, *drafts))
        else:  # the branch that goes on needs no block, and so no merging
            self.recorder.emit(ir.If(tests[go_on[0]], drafts[go_on[0]]), drafts[go_on[1]])
            self.recorder.assume(tests[go_on[1]])
        return join.resume(is_inline=go_on[0] != go_on[1])

    def enter(self, frame: Frame) -> Any:
        return _Generator(self, frame) if is_generator(frame.function) else self._run_function(frame)

    def _run_function(self, frame: Frame) -> Any:
        frame.variables |= {name + IS_SET: False for name in sorted(frame.own - frame.variables.keys())}
        join = self._returns[frame] = self.join("returned")
        self._loops[frame] = []
        return self.scoped(join, partial(self.run_body, frame))

    def as_generator(self, frame: Frame) -> Stream:
        """For a function that may yield its items, or return them."""
        return _Generator(self, frame)

    def statement(self, node: ast.stmt, frame: Frame) -> None:
        with self._at(node):
            self._control(node, frame)

    def _fault(self) -> PathEnded:
        self.recorder.require(FALSE)
        self.recorder.emit(ir.Leave(ABANDON))
        return PathEnded()

    def _control(self, node: ast.stmt, frame: Frame) -> None:
        match node:
            case ast.If(test=test, body=body, orelse=orelse):
                self.choose(
                    self.evaluate(test, frame), partial(self.run, body, frame), partial(self.run, orelse, frame)
                )
            case ast.While():
                self._while(node, frame)
            case ast.Return(value=value) if frame in self._consumers:
                if value and not is_generator(frame.function):
                    items = self.streamed(value, frame)
                    self.iterate(() if items is None else items, self._consumers[frame])
                raise self._returns[frame].jump()
            case ast.Return(value=value):
                raise self._returns[frame].jump(value and self.evaluate(value, frame))
            case ast.Break() | ast.Continue():
                raise self._loops[frame][-1][isinstance(node, ast.Continue)].jump()
            case ast.Expr(value=ast.Yield(value=value)):
                self._consumers[frame].take(value and self.evaluate(value, frame))
            case ast.Expr(value=ast.YieldFrom(value=value)):
                self.iterate(self.streamed(value, frame), self._consumers[frame])
            case ast.Assert(test=test):
                self.recorder.require(numbers.expr_of(self.recorder, condition_of(self.evaluate(test, frame)), BOOL))
            case ast.Raise():
                raise self._fault()
            case ast.Assign(targets=[ast.Attribute()]) | ast.AugAssign(target=ast.Attribute()):
                raise UnsupportedError(
                    "Attributes cannot be assigned. Make a changed node with ._replace() or dataclasses.replace(), "
                    "and keep whatever else changes in the node too."
                )
            case ast.Try():
                raise UnsupportedError("`try` cannot be compiled. Test for the case with `if`.")
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                super().statement(node, frame)
                frame.variables |= {name + IS_SET: True for name in sorted(liveness.assigned(node))}
            case _:
                super().statement(node, frame)

    def evaluate(self, node: ast.expr, frame: Frame) -> Any:
        with self._at(node):
            if isinstance(node, ast.GeneratorExp):
                return self.consumed(node, frame)
            if isinstance(node, ast.NamedExpr):
                self.bind(node.target, self.evaluate(node.value, frame), frame)
                node = node.target
            value = forced(super().evaluate(node, frame))
            self._check_set(node, frame)
        if value is UNSET:
            raise UnsupportedError(f"{ast.unparse(node)} has not been assigned.")
        return value

    def _check_set(self, node: ast.expr, frame: Frame) -> None:
        if isinstance(node, ast.Name):
            is_set = forced(frame.variables.get(node.id + IS_SET, True))
            self.recorder.require(numbers.expr_of(self.recorder, is_set, BOOL))

    def updated(self, current: Any, node: ast.AugAssign, frame: Frame) -> Any:
        self._check_set(node.target, frame)
        value = super().updated(forced(current), node, frame)
        return self.kept(value, node.target.id) if isinstance(node.target, ast.Name) else value

    def bind(self, target: ast.expr, value: Any, frame: Frame) -> None:
        if isinstance(target, ast.Name):
            value = self.kept(value, target.id)
            if target.id + IS_SET in frame.variables:
                frame.variables[target.id + IS_SET] = True
        super().bind(target, value, frame)

    def named(self, value: Any, name: str) -> None:
        pass

    def kept(self, value: Any, name: str) -> Any:
        if not isinstance(value, Number) or not value.expr.args:
            return value
        return value.like(self.recorder.declare(name, value.expr))

    def consumed(self, node: ast.expr, frame: Frame) -> Any:
        return self.streamed(node, frame) if isinstance(node, ast.GeneratorExp) else self.evaluate(node, frame)

    def streamed(self, node: ast.expr, frame: Frame) -> Any:
        """For a use that cannot tell a list from a generator."""
        if not isinstance(node, ast.ListComp | ast.GeneratorExp):
            return self.evaluate(node, frame)
        first = self.evaluate(node.generators[0].iter, frame)
        return _Generator(
            self, Closure(as_function(node), frame.filename, frame.lookup, lambda _: None).frame([first], {})
        )

    def _assigned(self, node: ast.For | ast.While, frame: Frame) -> Assigned:
        outer = self._consumers[frame].assigned if frame in self._consumers else ()
        names = liveness.assigned(node)
        return [(frame, names | ({name + IS_SET for name in names} & frame.variables.keys())), *outer]

    def _pass(self, node: ast.For | ast.While, frame: Frame, end: Join) -> None:
        after = self.join("next")
        self._loops[frame].append((end, after))
        try:
            self.scoped(after, partial(self.run, node.body, frame))
        finally:
            self._loops[frame].pop()

    def loop(self, node: ast.For, iterable: Any, frame: Frame) -> None:
        end = self.join("done")

        def take(item: Any) -> None:
            self.bind(node.target, item, frame)
            self._pass(node, frame, end)

        def whole() -> None:
            unrolls = frame in self._consumers and self._consumers[frame].unrolls
            self.iterate(iterable, _Consumer(take, self._assigned(node, frame), unrolls))
            self.run(node.orelse, frame)

        self.scoped(end, whole)

    def _while(self, node: ast.While, frame: Frame) -> None:
        end = self.join("done")

        def finish() -> None:
            self.run(node.orelse, frame)
            raise end.jump()

        def one_pass() -> None:
            self.recorder.stop_if_faulty()
            self.choose(self.evaluate(node.test, frame), lambda: None, finish)
            self._pass(node, frame, end)

        def whole() -> None:
            self._record(self._assigned(node, frame), partial(ir.While, TRUE), one_pass, math.inf)
            raise PathEnded

        self.scoped(end, whole)

    def for_each(self, items: Any, take: Callable[[Any], None]) -> None:
        self.iterate(items, _Consumer(take))

    def iterate(self, items: Any, consumer: _Consumer) -> None:
        if isinstance(items, _Generator):
            if items.frame in self._consumers:
                raise UnsupportedError("A generator can be used only once.")
            self._consumers[items.frame] = consumer
            self._run_function(items.frame)
        elif (span := span_of(items)) is None:
            for item in items:
                consumer.take(item)
        else:
            self._count(span, consumer)

    def _count(self, span: Span, consumer: _Consumer) -> None:
        recorder, hint = self.recorder, ("unroll", self.recorder.site())
        is_known = not isinstance(span.start, Number) and not isinstance(span.stop, Number)
        if consumer.unrolls or hint in recorder.hints.known or (is_known and span.length <= 1):
            for place in range(span.start, span.stop):
                consumer.take(span.item(place))
            return
        start, stop = (numbers.expr_of(recorder, end, recorder.word) for end in (span.start, span.stop))
        if not is_known:
            recorder.stop_if_faulty()
        counter, low = recorder.variable("i", recorder.word), numbers.range_of(span.start)[0]
        recorder.origins[counter], self.counters[counter] = (start, stop), hint
        index = Number(recorder, counter, low, max(numbers.range_of(span.stop)[1] - 1, low))
        try:
            loop, passes = partial(ir.For, counter, start, stop), index.high - low + 1
            body = self._record(consumer.assigned, loop, lambda: consumer.take(span.item(index)), passes)
        except NeedsConstantError as error:
            error.value = counter if error.value is None else error.value
            raise
        if is_known and span.length <= LONGEST_UNROLLED and span.length * self._size(body) <= _LARGEST_UNROLLED:
            recorder.hints.wishes.append(hint)

    def _record(
        self, assigned: Assigned, loop: Callable[[Draft], ir.Statement], one_pass: Callable[[], None], passes: float
    ) -> Draft:
        recorder, site = self.recorder, self.recorder.site()
        gaps = LoopGaps(recorder.gap(), [], [], [], recorder.now())
        carried = [
            (frame, name, Carried(recorder, gaps, (site, depth), name, frame.variables.get(name, UNSET)))
            for depth, (frame, names) in enumerate(assigned)
            for name in sorted(names)
        ]
        for frame, name, value in carried:
            frame.variables[name] = value.at_head
        recorder.loops.append(Loop(gaps.start, passes))
        with self._drafting() as body:
            recorder.emit(gaps.head)
            one_pass()
            recorder.emit(gaps.back)
            for frame, name, value in carried:
                value.close(frame.variables.get(name, UNSET))
        recorder.loops.pop()
        recorder.emit(loop(body), gaps.after)
        for frame, name, value in carried:
            frame.variables[name] = value.at_end
        return body

    def _size(self, draft: Draft) -> float:
        """In statements. It is infinite if there is more than arithmetic, or a store to a place that would still vary,
        since unrolling then gains little."""
        items = list(flattened(draft))
        if not all(isinstance(item, ir.Declare | ir.Assign | Below) for item in items):
            return math.inf
        places = [
            target.args[1] for item in items if isinstance(item, ir.Assign) for target in item.targets if target.args
        ]
        return len(items) if self.counters.keys() >= set(variables(*places)) else math.inf
