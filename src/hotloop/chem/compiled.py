"""The kernels for a mechanism and one form of inputs. They last as long as the mechanism."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from hotloop.chem import kernels
from hotloop.chem.box import Box
from hotloop.chem.engine import Engine
from hotloop.chem.inputs import Inputs, column
from hotloop.chem.mechanism import Mechanism
from hotloop.chem.system import System
from hotloop.kernel.expr import INTERNING, Expr, walk


@dataclass(frozen=True)
class Compiled:
    evaluate: Any  # None if the inputs are the held values
    integrate: Any
    held: int  # values
    reads_conc: bool = True  # whether they depend on a concentration
    follows_clock: bool = False

    @property
    def kernels(self) -> list[Any]:
        return [kernel for kernel in (self.evaluate, self.integrate) if kernel]


_known: WeakKeyDictionary[Mechanism, dict[Hashable, Compiled]] = WeakKeyDictionary()


def remembered(mechanism: Mechanism, key: Hashable, make: Callable[[], Compiled]) -> Compiled:
    known = _known.setdefault(mechanism, {})
    if key not in known:
        with INTERNING:
            known[key] = known.get(key) or make()
    return known[key]


def for_rates(mechanism: Mechanism, engine: Engine, given: Inputs, named: Mapping[str, Expr]) -> Compiled:
    program = kernels.evaluation(mechanism.coefficients(named), given.width, len(mechanism.species), engine.lanes)
    return Compiled(engine.compile(program), None, len(mechanism.reactions))


def for_integration(
    mechanism: Mechanism, engine: Engine, given: Inputs, named: Mapping[str, Expr] | None, box: Box
) -> Compiled:
    """Without `named`, the first of the inputs are the coefficients."""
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
    return Compiled(evaluate, integrate, len(system.held), reads_conc, system.follows_clock)
