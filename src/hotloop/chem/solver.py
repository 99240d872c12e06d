"""`hotloop.chem.Solver`."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hotloop.chem import kernels
from hotloop.chem.box import Box
from hotloop.chem.engine import Engine, Rows, Session
from hotloop.chem.forms import Form
from hotloop.chem.inputs import Columns, Inputs, column, numbers
from hotloop.chem.kernels import CONC, COUNTS, FIRST_STEP, HELD, INPUTS, RESULT, SEGMENTS, TIMES, Table
from hotloop.chem.mechanism import Mechanism
from hotloop.chem.methods import METHODS
from hotloop.chem.on_cpu import CpuEngine
from hotloop.chem.results import IntegrationError, Result
from hotloop.chem.rosenbrock import SETTINGS, Control
from hotloop.chem.system import System
from hotloop.chem.tolerances import tolerances
from hotloop.errors import InputError
from hotloop.kernel.expr import INTERNING, Expr, walk
from hotloop.targets.arrays import target_of
from hotloop.targets.choice import check_choice, device_for

DEFAULT_MEMORY = 2_000_000_000
LONGEST_STEP_BY_CLOCK = 1800.0  # seconds. A longer one could go from night to night, and never see the day between

_compiled: WeakKeyDictionary[Mechanism, dict[Hashable, _Kernels]] = WeakKeyDictionary()


@dataclass(frozen=True)
class _Kernels:
    evaluate: Any  # None if the inputs are the held values
    integrate: Any
    held: int  # values
    reads_conc: bool = True  # whether they depend on a concentration
    follows_clock: bool = False


class Solver:
    """Integrates a mechanism in many cells, each with its own step size. It compiles on its first call.

    Args:
        method: "ros2", "ros3", "ros4", "rodas3" or "rodas4".
        rtol, atol: A number, one for each species, or a mapping by name in which "*" stands for the rest.
        target, threads, device: As for `hotloop.stencil`.
        memory: The bytes that it may take on a GPU, besides the results for device arrays.
        max_step: Seconds. By default there is no limit, or half an hour if the rates follow the clock.
        max_steps: For one cell in one call.
    """

    def __init__(
        self,
        mechanism: Mechanism,
        method: str = "rodas3",
        rtol: Any = 1e-3,
        atol: Any = 1.0,
        target: str = "cpu",
        threads: int | None = None,
        *,
        device: int | None = None,
        memory: float = DEFAULT_MEMORY,
        max_step: float | None = None,
        max_steps: int = 200_000,
    ) -> None:
        if not isinstance(mechanism, Mechanism):
            raise InputError(f"Solver takes what hotloop.chem.load gives, not a {type(mechanism).__name__}.")
        if str(method).lower() not in METHODS:
            raise InputError(f"The method must be one of {', '.join(METHODS)}, not {method!r}.")
        check_choice(target, threads, device)
        for name, value in (
            ("memory", memory),
            ("max_step", 1 if max_step is None else max_step),
            ("max_steps", max_steps),
        ):
            if not (isinstance(value, Real) and float(value) > 0):
                raise InputError(f"{name} must be a number over 0, not {value!r}.")
        self.mechanism, self.method, self.target, self.threads = mechanism, method.lower(), target, threads
        self.device, self.memory, self.max_step, self.max_steps = device, memory, max_step, max_steps
        self._tolerances = tolerances(mechanism, atol, rtol)
        self._engines: dict[object, Engine] = {}

    def integrate(
        self,
        conc: Any,
        start: float,
        end: float,
        inputs: Mapping[str, Any] | None = None,
        *,
        rates: Any = None,
        first_step: Any = None,
        emissions: Mapping[str, Any] | None = None,
        deposition: Mapping[str, Any] | None = None,
        dilution: Any = None,
        background: Mapping[str, Any] | None = None,
        constrain: Mapping[str, Any] | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Result:
        """Takes `conc`, whose last axis has the species, from `start` to `end`. It is left as it was.

        `rates` are coefficients to hold, in place of the mechanism's own. `progress` is called with the share done.
        Raises `IntegrationError`, which carries the result, if any cell fails.
        """
        mechanism, form, (start, end) = self.mechanism, Form(self.mechanism, conc), _interval(start, end)
        given = Inputs(start, end, form.aligned)
        named = None
        if rates is None:
            named = given.add_named(mechanism, inputs)
        elif inputs:
            raise InputError("rates= takes the place of the rate laws, so inputs= would be ignored. Give one of them.")
        else:
            count = len(mechanism.reactions)
            given.add_array("rates", _checked(form.aligned(rates), "rates", count, "reactions"), slice(0, count))
        terms = {"emissions": emissions, "deposition": deposition, "background": background, "constrain": constrain}
        box = Box.of(mechanism, given, dilution, **terms)
        first = Columns("first_step", numbers(0.0 if first_step is None else form.aligned(first_step), "first_step"), 0)
        call = _Call(self, form.conc, given, [first])
        found = call.kernels("integrate", lambda: _for_integration(mechanism, call.engine, given, named, box))

        longest = self.max_step or (LONGEST_STEP_BY_CLOCK if found.follows_clock else math.inf)
        control = Control(list(METHODS).index(self.method), start, largest_step=longest, most_steps=self.max_steps)
        segments = given.segments()
        values = {SETTINGS: np.concatenate([control, self._tolerances]), kernels.SEGMENT_COUNT: len(segments)}
        with call.session() as session:
            count, width = len(call.conc), len(mechanism.species)
            outputs = {
                RESULT: session.new(count, width),
                COUNTS: session.new(count, len(kernels.COUNT_NAMES), np.int64),
                TIMES: session.new(count, len(kernels.TIME_NAMES)),
            }
            first_steps = session.rows(first.array, call.cells, None)
            levels = {c: session.rows(level, call.cells, None) for c, level in box.final_levels.items()}
            passed = [call.conc, first_steps, *outputs.values(), *levels.values()]
            for part in session.chunks(count, call.loaded(found), found.held + given.width, passed):
                tables = {table: session.send(table, rows[part]) for table, rows in outputs.items()}
                tables |= {CONC: session.bring(CONC, call.conc[part]), SEGMENTS: segments}
                tables |= {FIRST_STEP: session.bring(FIRST_STEP, first_steps[part])}
                tables[HELD] = call.held(session, found, part, tables[CONC])
                session.run(found.integrate, part.stop - part.start, tables, values)
                for c, level in levels.items():
                    session.copy(tables[RESULT][:, c : c + 1], session.bring(Table(f"level{c}"), level[part]))
                if progress:
                    progress(part.stop / count)
            figures = {
                name: session.export(outputs[table][:, place : place + 1], call.cells)
                for table, names in ((COUNTS, kernels.COUNT_NAMES), (TIMES, kernels.TIME_NAMES))
                for place, name in enumerate(names)
            }
            result = form.restored(Result(session.export(outputs[RESULT], (*call.cells, width)), **figures))
        if session.failures:
            raise IntegrationError(result)
        return result

    def rates(self, conc: Any, time: float = 0.0, inputs: Mapping[str, Any] | None = None) -> Any:
        """The rate coefficients at a time, with the reactions on the last axis."""
        mechanism, form, (time, _) = self.mechanism, Form(self.mechanism, conc), _interval(time, time)
        given = Inputs(time, time, form.aligned, is_instant=True)
        named = given.add_named(mechanism, inputs)
        call = _Call(self, form.conc, given, [])

        def make() -> _Kernels:
            program = kernels.evaluation(
                mechanism.coefficients(named), given.width, len(mechanism.species), call.engine.lanes
            )
            return _Kernels(call.engine.compile(program), None, len(mechanism.reactions))

        found = call.kernels("rates", make)
        with call.session() as session:
            rates = session.new(len(call.conc), found.held)
            for part in session.chunks(len(rates), call.loaded(found), given.width, [call.conc, rates]):
                tables = {HELD: session.send(HELD, rates[part]), CONC: session.bring(CONC, call.conc[part])}
                tables[INPUTS] = call.packed(session, part)
                session.run(found.evaluate, part.stop - part.start, tables, {kernels.NOW: time})
            return session.export(rates, (*call.cells, found.held))

    def engine_for(self, arrays: Sequence[Any]) -> Engine:
        """For a call with these device arrays."""
        device = device_for(self.target, self.device, arrays)
        if device not in self._engines:
            if device is None:
                self._engines[device] = CpuEngine(self.threads)
            else:
                from hotloop.chem.on_gpu import GpuEngine

                self._engines[device] = GpuEngine(device, int(min(self.memory, device.memory)))
        return self._engines[device]


def _for_integration(
    mechanism: Mechanism, engine: Engine, given: Inputs, named: Mapping[str, Expr] | None, box: Box
) -> _Kernels:
    count, species_count = len(mechanism.reactions), len(mechanism.species)
    coefficients = [*map(column, range(count))] if named is None else mechanism.coefficients(named)
    reactions = [
        replace(reaction, coefficient=k) for reaction, k in zip(mechanism.reactions, coefficients, strict=True)
    ]
    system = System(box.added_to(reactions, mechanism.variable_count), mechanism.variable_count, species_count)
    evaluate = None
    if named is not None or system.held != coefficients:
        evaluate = engine.compile(kernels.evaluation(system.held, given.width, species_count, engine.lanes))
    integrate = engine.compile(kernels.integration(system, len(given.series), engine.lanes))
    reads_conc = any(node.op == "species" for node in walk(*system.held))
    return _Kernels(evaluate, integrate, len(system.held), reads_conc, system.follows_clock)


class _Call:
    """The arrays of one call, as rows."""

    def __init__(self, solver: Solver, conc: Any, given: Inputs, others: Sequence[Columns]) -> None:
        self.mechanism, self.given = solver.mechanism, given
        self._conc = _checked(conc, "conc", len(self.mechanism.species), "species")
        parts = [Columns("conc", self._conc, 0, slice(None)), *given.columns, *others]
        try:
            self.cells = np.broadcast_shapes(*{part.cells for part in parts})
        except ValueError:
            shapes = ", ".join(f"{part.name} {part.cells}" for part in parts if part.cells)
            raise InputError(f"These must have the same cells, or be single numbers: {shapes}.") from None
        self._on_device = [part.array for part in parts if target_of(part.array)]
        self.engine = solver.engine_for(self._on_device)
        self._place = solver.target, getattr(self.engine, "device", None)

    def kernels(self, purpose: str, make: Callable[[], _Kernels]) -> _Kernels:
        known, key = _compiled.setdefault(self.mechanism, {}), (purpose, self._place, *self.given.form)
        if key not in known:
            with INTERNING:
                known[key] = known.get(key) or make()
        return known[key]

    def loaded(self, found: _Kernels) -> list[Any]:
        return [kernel for kernel in (found.evaluate, found.integrate) if kernel]

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self.engine.session(self._conc, self._on_device) as session:
            self.conc = session.rows(self._conc, self.cells, slice(None))
            self._inputs = [(part, session.rows(part.array, self.cells, part.picked)) for part in self.given.columns]
            yield session

    def packed(self, session: Session, part: slice) -> Rows:
        """The table of inputs."""
        if len(self._inputs) == 1:
            return session.bring(INPUTS, self._inputs[0][1][part])
        table = np.empty((part.stop - part.start, self.given.width))
        places = [(slice(columns.first, columns.first + columns.width), rows[part]) for columns, rows in self._inputs]
        for place, rows in places:
            if isinstance(rows, np.ndarray):
                table[:, place] = rows
        brought = session.bring(INPUTS, table)
        for place, rows in places:
            if not isinstance(rows, np.ndarray):
                session.copy(brought[:, place], rows)
        return brought

    def held(self, session: Session, found: _Kernels, part: slice, conc: Rows) -> Rows:
        if not found.evaluate:
            return self.packed(session, part)
        if not found.reads_conc and not any(columns.cells for columns in self.given.columns):
            part = slice(0, 1)  # the same in every cell
        held = session.scratch(HELD, part.stop - part.start, found.held)
        session.run(found.evaluate, len(held), {HELD: held, CONC: conc, INPUTS: self.packed(session, part)}, {})
        return held


def _checked(value: Any, name: str, width: int, what: str) -> Any:
    array = numbers(value, name)
    if tuple(array.shape[-1:]) != (width,):
        raise InputError(
            f"The last axis of {name} must have the {width} {what}, but its shape is {tuple(array.shape)}."
        )
    return array


def _interval(start: Any, end: Any) -> tuple[float, float]:
    try:
        start, end = float(start), float(end)
    except (TypeError, ValueError):
        raise InputError(f"Times must be numbers of seconds, not {start!r:.40} and {end!r:.40}.") from None
    if not (math.isfinite(end - start) and start <= end):
        raise InputError(f"The times must be finite, and the end no earlier than the start: {start:g} to {end:g} s.")
    return start, end
