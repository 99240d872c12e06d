"""`hotloop.chem.Solver`."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hotloop.chem import compiled
from hotloop.chem.box import Box
from hotloop.chem.call import Call
from hotloop.chem.engine import Engine
from hotloop.chem.forms import Form
from hotloop.chem.inputs import Floats, Inputs, numbers
from hotloop.chem.mechanism import Mechanism
from hotloop.chem.methods import METHODS
from hotloop.chem.on_cpu import CpuEngine
from hotloop.chem.replay import Arguments, Replay, flattened
from hotloop.chem.results import IntegrationError, Result
from hotloop.chem.rosenbrock import Control
from hotloop.chem.tolerances import tolerances
from hotloop.errors import InputError
from hotloop.targets.choice import check_arrays, check_choice, gpu_for

DEFAULT_MEMORY = 2_000_000_000
LONGEST_STEP_BY_CLOCK = 1800.0  # seconds. A longer one could go from night to night, and never see the day between
_CALENDAR = np.datetime64 | np.timedelta64  # float() would give their nanoseconds


class _Integration(NamedTuple):
    """A call that has been checked, with its kernels."""

    form: Form
    call: Call
    engine: Engine
    found: compiled.Compiled
    settings: Floats
    box: Box

    def run(self, progress: Callable[[float], None] | None, engine: Engine | None = None) -> tuple[Result, bool]:
        """Also gives whether any cell failed."""
        levels = self.box.final_levels
        result, failures = self.call.integrate(engine or self.engine, self.found, self.settings, levels, progress)
        return self.form.restored(result), failures > 0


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
        self._replays: dict[Hashable, Replay] = {}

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
        start, end = _interval(start, end)
        if not (progress is None or callable(progress)):
            raise InputError(f"progress must be a function, which gets the share done, not {progress!r:.40}.")
        arguments = {
            "conc": conc,
            "inputs": inputs,
            "rates": rates,
            "first_step": first_step,
            "emissions": emissions,
            "deposition": deposition,
            "dilution": dilution,
            "background": background,
            "constrain": constrain,
        }
        may_replay = self.target == "cpu" and type(conc) is np.ndarray and conc.size == len(self.mechanism.species)
        result = self._replayed(arguments, start, end) if may_replay and progress is None else None
        if result is None:
            result, has_failed = self._prepared(start, end, **arguments).run(progress)
        else:
            has_failed = result.status.item() != 0
        if has_failed:
            raise IntegrationError(result)
        return result

    def _replayed(self, arguments: Arguments, start: float, end: float) -> Result | None:
        """None unless the call has plain values for one cell."""
        if (plain := flattened(arguments)) is None:
            return None
        key = plain[0], self.mechanism, self.method, self.max_step, self.max_steps
        replay = self._replays.pop(key, None)  # another thread makes its own meanwhile
        if replay is None:
            if not self._prepared(start, end, **arguments).call.has_one_cell:
                return None
            replay = Replay(arguments, lambda own, engine: self._prepared(start, end, **own).run(None, engine)[0])
        result = replay.run(plain[1], start, end)
        self._replays[key] = replay
        return result

    def _prepared(
        self, start: float, end: float, conc: Any, inputs: Any, rates: Any, first_step: Any, dilution: Any, **terms: Any
    ) -> _Integration:
        mechanism, form = self.mechanism, Form(self.mechanism, conc)
        given = Inputs(start, end, form.aligned)
        named = None
        if rates is None:
            named = given.add_named(mechanism, inputs)
        elif inputs is not None and not (isinstance(inputs, Mapping) and not inputs):
            raise InputError("rates= takes the place of the rate laws, so inputs= would be ignored. Give one of them.")
        else:
            count = len(mechanism.reactions)
            given.add_array("rates", _checked(form.aligned(rates), "rates", count, "reactions"), slice(0, count))
        box = Box.of(mechanism, given, dilution, **terms)
        first = numbers(0.0 if first_step is None else form.aligned(first_step), "first_step")
        call = Call(self._checked_conc(form), given, first)
        place, engine = self._engine_for(call)
        found = compiled.remembered(
            mechanism,
            engine,
            ("integrate", place, *given.form),
            lambda: compiled.for_integration(mechanism, engine, given, named, box),
        )
        longest = self.max_step or (LONGEST_STEP_BY_CLOCK if found.follows_clock else math.inf)
        control = Control(list(METHODS).index(self.method), start, end, largest_step=longest, most_steps=self.max_steps)
        settings = np.concatenate([control, self._tolerances])
        return _Integration(form, call, engine, found, settings, box)

    def rates(self, conc: Any, time: float = 0.0, inputs: Mapping[str, Any] | None = None) -> Any:
        """The rate coefficients at a time, with the reactions on the last axis."""
        mechanism, form, (time, _) = self.mechanism, Form(self.mechanism, conc), _interval(time, time)
        given = Inputs(time, time, form.aligned, is_instant=True)
        named = given.add_named(mechanism, inputs)
        call = Call(self._checked_conc(form), given)
        place, engine = self._engine_for(call)
        found = compiled.remembered(
            mechanism,
            engine,
            ("rates", place, *given.form),
            lambda: compiled.for_rates(mechanism, engine, given, named),
        )
        return call.rates(engine, found, time)

    def _checked_conc(self, form: Form) -> Any:
        return _checked(form.conc, "conc", len(self.mechanism.species), "species")

    def _engine_for(self, call: Call) -> tuple[Hashable, Engine]:
        """With what tells its kernels apart: the device, or on the processor whether they are scalar."""
        check_arrays(self.target, call.on_device)
        place = call.has_one_cell if self.target == "cpu" else gpu_for(self.target, self.device, call.on_device)
        if place not in self._engines:
            if isinstance(place, bool):
                self._engines[place] = CpuEngine(self.threads, place)
            else:
                from hotloop.chem.on_gpu import GpuEngine

                self._engines[place] = GpuEngine(place, int(min(self.memory, place.memory)))
        return place, self._engines[place]


def _checked(value: Any, name: str, width: int, what: str) -> Any:
    array = numbers(value, name)
    if tuple(array.shape[-1:]) != (width,):
        raise InputError(
            f"The last axis of {name} must have the {width} {what}, but its shape is {tuple(array.shape)}."
        )
    return array


def _interval(start: Any, end: Any) -> tuple[float, float]:
    try:
        if isinstance(start, _CALENDAR) or isinstance(end, _CALENDAR):
            raise TypeError
        start, end = float(start), float(end)
    except (TypeError, ValueError):
        raise InputError(f"Times must be numbers of seconds, not {start!r:.40} and {end!r:.40}.") from None
    if not (math.isfinite(end - start) and start <= end):
        raise InputError(f"The times must be finite, and the end no earlier than the start: {start:g} to {end:g} s.")
    return start, end
