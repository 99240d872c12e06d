"""Turns rows into code: straight lines for a small mechanism, and loops over tables for a large one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hotloop.chem.rows import Row, Shape, in_runs
from hotloop.chem.slots import Slots
from hotloop.kernel import ir
from hotloop.kernel.expr import Expr, cast, const, load, var
from hotloop.kernel.types import F64, INDEX, U32

INDICES, WEIGHTS = var("indices", U32.pointer), var("weights", F64.pointer)
_FUNCTION_LENGTH = 200  # operations. Compile time grows faster than the length
_RUN = 4  # numbers that describe a run: its shape, its first and last index, and its first weight

Tables = dict[Expr, np.ndarray[Any, Any]]


def in_functions(name: str, statements: Iterable[tuple[ir.Statement, int]]) -> list[ir.Statement]:
    """Calls of short functions, from statements with their counts of operations."""
    bodies: list[list[ir.Statement]] = []
    length = _FUNCTION_LENGTH
    for statement, operations in statements:
        if length >= _FUNCTION_LENGTH:
            bodies.append([])
            length = 0
        bodies[-1].append(statement)
        length += operations
    return [ir.outline(f"{name}_{number}", body) for number, body in enumerate(bodies)]


def _value(shape: Shape, reads: Iterator[Expr], weights: Iterator[Expr], has_fma: bool) -> Expr:
    """`reads` gives the slots in the order of `Row.reads`."""

    def plus(total: Expr | None, a: Expr, b: Expr) -> Expr:
        if a.op == "const" and abs(a.attr) == 1:  # which rounds as the product does
            return (b if a.attr > 0 else -b) if total is None else total + b if a.attr > 0 else total - b
        return a * b if total is None else Expr("fma", F64, (a, b, total)) if has_fma else total + a * b

    total = next(reads) if shape.has_start else None
    for _ in range(shape.products):
        total = plus(total, -next(reads), next(reads))
    for _ in range(shape.weighted):
        total = plus(total, next(weights), next(reads))
    assert total is not None
    for _ in range(shape.scales):
        total = total * next(reads)
    return 1 / total if shape.inverts else total


def straight(routines: Mapping[str, Sequence[Row]], slots: Slots, has_fma: bool) -> dict[str, ir.Call]:
    def statement(row: Row) -> tuple[ir.Statement, int]:
        weights = (const(weight, F64) for weight, _ in row.weighted)
        return ir.assign(
            slots[row.target], _value(row.shape, map(slots.__getitem__, row.reads), weights, has_fma)
        ), row.operations

    return {name: ir.outline(name, in_functions(name, map(statement, rows))) for name, rows in routines.items()}


def tabled(routines: Mapping[str, Sequence[Row]], slots: Slots, has_fma: bool) -> tuple[dict[str, ir.Call], Tables]:
    """Each shape has its own loop, with no branch in it. The table of runs is at the start of the indices."""
    runs = {name: in_runs(rows) for name, rows in routines.items()}
    every = [run for found in runs.values() for run in found]
    shapes = sorted({run[0].shape for run in every})
    heads: list[int] = []
    operands: list[int] = []
    weights: list[float] = [0.0]
    for run in every:
        first, first_weight = len(operands), len(weights)
        for row in run:
            operands += [row.target, *row.reads]
            weights += [weight for weight, _ in row.weighted]
        heads += [
            shapes.index(run[0].shape),
            _RUN * len(every) + first,
            _RUN * len(every) + len(operands),
            first_weight,
        ]
    indices = np.concatenate([np.array(heads, np.uint32), np.array(operands, np.uint32) * np.uint32(slots.lanes)])

    number, at, weight, kind, start, stop = map(var, ("run", "at", "weight", "shape", "start", "stop"))

    def index(place: Expr) -> Expr:
        return cast(load(INDICES, place), INDEX)

    def loop(shape: Shape) -> list[ir.Statement]:
        length = 1 + shape.has_start + 2 * shape.products + shape.weighted + shape.scales
        reads = (slots.at(index(at + place)) for place in range(1, length))
        value = _value(shape, reads, (load(WEIGHTS, weight + place) for place in range(shape.weighted)), has_fma)
        body = [
            ir.assign(slots.at(index(at)), value),
            *[ir.assign(weight, weight + shape.weighted)] * bool(shape.weighted),
        ]
        return [ir.For(at, start, stop, body, const(length))]

    def choice(low: int, high: int) -> list[ir.Statement]:
        middle = (low + high) // 2
        return (
            loop(shapes[low]) if high - low == 1 else [ir.If(kind < middle, choice(low, middle), choice(middle, high))]
        )

    head = [ir.Declare(name, index(number * _RUN + place)) for place, name in enumerate((kind, start, stop, weight))]
    first_run, last_run = var("first_run"), var("last_run")
    call = ir.outline("follow_table", [ir.For(number, first_run, last_run, [*head, *choice(0, len(shapes))])])
    calls, done = {}, 0
    for name, found in runs.items():
        limits = {first_run: const(done), last_run: const(done := done + len(found))}
        calls[name] = ir.Call(call.function, tuple(limits.get(argument, argument) for argument in call.arguments))
    return calls, {INDICES: indices, WEIGHTS: np.array(weights)}
