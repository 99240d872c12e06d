"""Runs one random program on several shapes, counts and schedules."""

from dataclasses import dataclass, replace

from .arguments import random_arguments, random_counts, random_shape, tiny_shape
from .comparison import assert_same_outcome, expected_outcome, outcome
from .programs import Program
from .writer import random_program


@dataclass(frozen=True)
class Trial:
    program: Program
    calls: tuple  # of Arguments
    seed: int

    def __repr__(self):
        return "\n".join([self.program.source, str([dtype for _, dtype in self.program.arrays]), *map(str, self.calls)])


def random_trial(random, unruliness=0.4):
    program = random_program(random, unruliness)
    first = random_arguments(random, program)
    calls = [first, *(replace(first, scalars=random_counts(random) + first.scalars[2:]) for _ in range(2))]
    if random.random() < 0.3:  # each new shape may cost a compilation
        calls.append(replace(first, shape=random.choice([random_shape, tiny_shape, tiny_shape])(random, program.rank)))
    if random.random() < 0.15:  # the same shape in other memory, so that only the guards tell the calls apart
        calls.append(replace(random_arguments(random, program), shape=first.shape))
    if [array.name for array, _ in program.arrays[:2]] == ["a", "b"] and random.random() < 0.1:
        calls.append(replace(first, layouts=("C", random.choice(["same", "overlapping"]), *first.layouts[2:])))
    return Trial(program, tuple(calls), random.randrange(2**32))


def trial_on_growing_grids(random):
    """Calls that differ only in their shapes, all of them larger than the stencils."""
    program = random_program(random, unruliness=0)
    calls = [random_arguments(random, program)]
    # Whether a stepped slice reaches the edge depends on a remainder, which a plan may rely on.
    growths = [0, 6] if program.has_stepped_slices else [1, 2, 3]
    for _ in range(3):
        calls.append(replace(calls[-1], shape=tuple(n + random.choice(growths) for n in calls[-1].shape)))
    return Trial(program, tuple(calls), random.randrange(2**32))


def run_trial(trial, target):
    """`target` takes a function and a seed, and gives a function that is scheduled anew at each call."""
    compiled = target(trial.program.function(), trial.seed)
    for arguments in trial.calls:
        if (expected := expected_outcome(trial.program, arguments)) is not None:
            for _ in range(compiled.tilings_per_call):
                assert_same_outcome(outcome(compiled, trial.program, arguments), expected)
    return compiled


def check(trial, target):
    try:
        return run_trial(trial, target)
    except Exception as error:
        raise AssertionError(f"This is enough to fail:\n{reduced(trial, target)}") from error


def reduced(trial, target):
    """A failing trial without the calls and lines that its failure does not need."""

    def failure(candidate):
        try:
            for arguments in candidate.calls:
                expected_outcome(candidate.program, arguments)
        except Exception:
            return None  # a line that others need is gone
        try:
            run_trial(candidate, target)
        except Exception as error:
            return type(error)

    kind = failure(trial)
    trial = next((one for call in trial.calls if failure(one := replace(trial, calls=(call,))) is kind), trial)
    lines = trial.program.source.splitlines(keepends=True)
    for number in reversed(range(len(lines) - 1)):
        shorter = lines[:number] + lines[number + 1 :]
        candidate = replace(trial, program=replace(trial.program, source="".join(shorter)))
        if failure(candidate) is kind:
            trial, lines = candidate, shorter
    return trial
