"""Takes the arrays of one call through its kernels, a chunk of cells at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from operator import setitem
from typing import Any

import numpy as np

from hotloop.chem import kernels
from hotloop.chem.compiled import Compiled
from hotloop.chem.engine import Engine, Rows, Session
from hotloop.chem.inputs import Columns, Floats, Inputs
from hotloop.chem.kernels import CONC, COUNTS, FIRST_STEP, HELD, INPUTS, RESULT, SEGMENTS, TIMES, Table
from hotloop.chem.results import Result
from hotloop.chem.rosenbrock import SETTINGS
from hotloop.errors import InputError
from hotloop.targets.arrays import target_of


class Call:
    def __init__(self, conc: Any, given: Inputs, first_step: Any = None) -> None:
        self._conc, self._given, self._first_step = conc, given, first_step
        parts = [Columns("conc", conc, 0, slice(None)), *given.columns]
        parts += [] if first_step is None else [Columns("first_step", first_step, 0)]
        try:
            self._cells = np.broadcast_shapes(*{part.cells for part in parts})
        except ValueError:
            shapes = ", ".join(f"{part.name} {part.cells}" for part in parts if part.cells)
            raise InputError(f"These must have the same cells, or be single numbers: {shapes}.") from None
        self.has_one_cell = prod(self._cells) == 1
        self.on_device = [(part.name, part.array) for part in parts if target_of(part.array)]
        self._are_inputs_on_host = not any(target_of(part.array) for part in given.columns)

    def rates(self, engine: Engine, found: Compiled, time: float) -> Any:
        with self._session(engine) as (session, conc):
            rates = session.new(len(conc), found.held)
            for part in self._chunks(session, found, 0, [conc, rates]):
                tables = {HELD: session.send(HELD, rates[part]), CONC: session.bring(CONC, conc[part])}
                tables[INPUTS] = self._packed(session, part)
                session.run(found.evaluate, part.stop - part.start, tables, {kernels.NOW: time})
            return session.export(rates, (*self._cells, found.held))

    def integrate(
        self,
        engine: Engine,
        found: Compiled,
        settings: Floats,
        final_levels: Mapping[int, Any],
        progress: Callable[[float], None] | None,
    ) -> tuple[Result, int]:
        """Also gives the number of cells that failed."""
        cells, segments = self._cells, self._given.segments()
        values = {SETTINGS: settings, kernels.SEGMENT_COUNT: len(segments)}
        with self._session(engine) as (session, conc):
            session.share([settings, segments])
            count, width = conc.shape
            outputs = {
                RESULT: session.new(count, width),
                COUNTS: session.new(count, len(kernels.COUNT_NAMES), np.int64),
                TIMES: session.new(count, len(kernels.TIME_NAMES)),
            }
            first_steps = session.rows(self._first_step, cells, None)
            levels = {column: session.rows(level, cells, None) for column, level in final_levels.items()}
            passed = [conc, first_steps, *outputs.values(), *levels.values()]
            for part in self._chunks(session, found, found.held, passed):
                tables = {table: session.send(table, rows[part]) for table, rows in outputs.items()}
                tables |= {CONC: session.bring(CONC, conc[part]), SEGMENTS: segments}
                tables[FIRST_STEP] = session.bring(FIRST_STEP, first_steps[part])
                if levels:  # nothing reads or changes a constrained species, so it starts where it is to end
                    session.copy(tables[RESULT], tables[CONC])
                    tables[CONC] = tables[RESULT]
                for c, level in levels.items():
                    session.copy(tables[CONC][:, c : c + 1], session.bring(Table(f"level{c}"), level[part]))
                tables[HELD] = self._held(session, found, part, tables[CONC])
                session.run(found.integrate, part.stop - part.start, tables, values)
                if progress:
                    progress(part.stop / count)
            figures = {
                name: session.export(outputs[table][:, place : place + 1], cells)
                for table, names in ((COUNTS, kernels.COUNT_NAMES), (TIMES, kernels.TIME_NAMES))
                for place, name in enumerate(names)
            }
            return Result(session.export(outputs[RESULT], (*cells, width)), **figures), session.failures

    @contextmanager
    def _session(self, engine: Engine) -> Iterator[tuple[Session, Rows]]:
        with engine.session(self._conc, [array for _, array in self.on_device]) as session:
            self._inputs = [
                (slice(part.first, part.first + part.width), session.rows(part.array, self._cells, part.picked))
                for part in self._given.columns
            ]
            yield session, session.rows(self._conc, self._cells, slice(None))

    def _chunks(self, session: Session, found: Compiled, scratch: int, passed: Sequence[Rows]) -> Iterator[slice]:
        apart = [] if self._are_inputs_on_host else [rows for _, rows in self._inputs]
        return session.chunks(len(passed[0]), found.kernels, scratch + self._given.width, [*passed, *apart])

    def _packed(self, session: Session, part: slice) -> Rows:
        """The table of inputs."""
        if len(self._inputs) == 1:
            return session.bring(INPUTS, self._inputs[0][1][part])
        shape = part.stop - part.start, self._given.width
        if self._are_inputs_on_host:
            table = np.empty(shape)
            for place, rows in self._inputs:
                session.do(setitem, table[:, place], ..., rows[part])
            return session.bring(INPUTS, table)
        packed = session.scratch(INPUTS, *shape)
        for place, rows in self._inputs:
            session.copy(packed[:, place], session.bring(Table(f"input{place.start}"), rows[part]))
        return packed

    def _held(self, session: Session, found: Compiled, part: slice, conc: Rows) -> Rows:
        if not found.evaluate:
            return self._packed(session, part)
        if not found.reads_conc and not any(columns.cells for columns in self._given.columns):
            part = slice(0, 1)  # the same in every cell
        held = session.scratch(HELD, part.stop - part.start, found.held)
        session.run(found.evaluate, len(held), {HELD: held, CONC: conc, INPUTS: self._packed(session, part)}, {})
        return held
