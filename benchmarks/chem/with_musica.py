"""musica (MICM) on the same reactions, each with a user-defined rate. Only its `solve` calls are timed.

The cells of one MICM state share their steps, so small states take fewer steps and large ones vectorise better.
"""

import itertools
import time
from collections import Counter
from typing import Any

import numpy as np

from benchmarks.chem.accuracy import CHECKED_CELLS, Reference
from benchmarks.chem.cells import ATOL, INTERVAL_SECONDS, RTOL, Cells
from benchmarks.chem.timing import LEAST_REPEATS, Timing

SOLVER_TYPES = ("rosenbrock", "rosenbrock_dae4")  # With vector-ordered matrices, of three and of four stages.
CELLS_A_STATE = (4, 16, CHECKED_CELLS)
TIMED_CELLS = 2 * CHECKED_CELLS
FIRST_STEP_SECONDS = 1e-5  # KPP's.


def time_musica(mechanism: Any, cells: Cells, reference: Reference) -> Timing:
    """The fastest variant."""
    from musica import micm

    cells, translated = cells[:TIMED_CELLS], _translate(mechanism)
    parameters = micm.RosenbrockSolverParameters(
        RTOL, [ATOL] * mechanism.variable_count, h_start=FIRST_STEP_SECONDS, max_number_of_steps=100_000
    )
    timings = []
    for kind, size in itertools.product(SOLVER_TYPES, CELLS_A_STATE):
        solver = micm.MICM(None, translated, getattr(micm.SolverType, kind), parameters)
        batches = [_solve(solver, mechanism, cells[row : row + size]) for row in range(0, len(cells), size)]
        seconds, steps, conc = zip(*batches, strict=True)
        error = reference.mean_error(np.concatenate(conc))
        timings.append(Timing(sum(seconds) / len(cells), float(np.mean(steps)), error, f"{kind}, {size} cells a state"))
    return min(timings, key=lambda timing: timing.seconds)


def _translate(mechanism: Any) -> Any:
    """Without the fixed species, which go into the rates."""
    from musica import mechanism_configuration as config

    species = [config.Species(name=name) for name in mechanism.species[: mechanism.variable_count]]
    gas = config.Phase(name="gas", species=species)
    reactions = []
    for index, reaction in enumerate(mechanism.reactions):
        consumed = Counter(column for column in reaction.reactants if column < len(species))
        produced = Counter(dict(reaction.changes))
        produced.update(consumed)
        sides = ([(species[column], n) for column, n in side.items() if n] for side in (consumed, produced))
        reactions.append(config.UserDefined(f"R{index}", 1.0, *sides, gas))
    return config.Mechanism(name=mechanism.name, species=species, phases=[gas], reactions=reactions)


def _solve(solver: Any, mechanism: Any, cells: Cells) -> tuple[float, int, np.ndarray]:
    """The best time, the steps and the concentrations of one state."""
    names = mechanism.species[: mechanism.variable_count]
    state = solver.create_state(len(cells))
    state.set_conditions([300.0] * len(cells), [1e5] * len(cells))  # Required, though no rate uses them.
    state.set_user_defined_rate_parameters(_rate_parameters(mechanism, cells))
    seconds = []
    for _ in range(LEAST_REPEATS):
        state.set_concentrations(dict(zip(names, cells.conc.T.tolist(), strict=False)))
        began = time.perf_counter()
        result = solver.solve(state, INTERVAL_SECONDS)
        seconds.append(time.perf_counter() - began)
        if result.state.name != "Converged":
            raise RuntimeError(f"MICM ended with {result.state.name}")
    conc, by_name = cells.conc.copy(), state.get_concentrations()
    conc[:, : len(names)] = np.transpose([by_name[name] for name in names])
    return min(seconds), result.stats.number_of_steps, conc


def _rate_parameters(mechanism: Any, cells: Cells) -> dict[str, list[float]]:
    parameters = {}
    for index, reaction in enumerate(mechanism.reactions):
        fixed = [column for column in reaction.reactants if column >= mechanism.variable_count]
        parameters[f"USER.R{index}"] = (cells.rates[:, index] * cells.conc[:, fixed].prod(axis=1)).tolist()
    return parameters
