"""Random programs across ranks.

For more seeds than the tests take: `mpiexec -n 6 python tests/stencils/random_ranks.py FIRST STOP [TARGET]`.
"""

import sys
from dataclasses import replace
from random import Random

import random_simulations
from across_ranks import Across, Interpreting, OnRandomTiles
from mpi4py import MPI
from random_programs.comparison import assert_same_bits, expected_outcome, outcome
from random_programs.trials import random_trial

import hotloop
from hotloop.stencils.options import Options
from hotloop.stencils.ranks import backend, halos


def options_for(target, seed):
    if target == "cpu":
        return OnRandomTiles(seed=seed, tilings=Random(seed))
    return Options(target) if target else Interpreting()


def compare(seed, comm, target=None):
    """Gives whether the program could be distributed."""
    random, options = Random(seed), options_for(target, seed)
    halos._LATENCY = random.choice([1e3, 1e9])  # so that some stretches are short, and some as long as they can be
    backend._LIST_ROOM["cpu"] = 1 << 22  # the interpreter fills it
    try:
        if seed % 3:
            _compare_plain(random, comm, options)
        else:
            random_simulations.compare(seed // 3, lambda function: Across(function, comm, options, random))
    except hotloop.UnsupportedError as refusal:
        assert "ranks" in str(refusal) or "NumPy array" in str(refusal), refusal
        return False
    return True


def _compare_plain(random, comm, options):
    trial = random_trial(random, random.choice([0, 0.4]))
    function = Across(trial.program.function(), comm, options, random, random.choice([None, None, 1]))
    for arguments in trial.calls:
        layouts = ["C" if layout == "overlapping" else layout for layout in arguments.layouts]
        arguments = replace(arguments, layouts=layouts)
        if (expected := expected_outcome(trial.program, arguments)) is not None:
            try:
                blocks, results = outcome(function, trial.program, arguments)
                for got, wanted in zip(blocks, expected[0], strict=True):
                    assert_same_bits(got, wanted)
                for (got, _), (wanted, _) in zip(results, expected[1], strict=True):
                    assert_same_bits(got, wanted, "a result")
            except Exception as error:
                error.add_note(f"{trial.program.source}{arguments}")
                raise


if __name__ == "__main__":
    seeds, distributed = range(int(sys.argv[1]), int(sys.argv[2])), 0
    for seed in seeds:
        try:
            distributed += compare(seed, MPI.COMM_WORLD, *sys.argv[3:])
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    if not MPI.COMM_WORLD.rank:
        print(f"{distributed} of {len(seeds)} programs were distributed, and all agreed")
