"""Random programs give NumPy's bits. HOTLOOP_EXAMPLES=20 runs twenty times as many."""

import os
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from random_programs.comparison import expected_outcome
from random_programs.interpreter import Interpreted
from random_programs.schedules import OnCpu
from random_programs.trials import random_trial, reduced, run_trial, trial_on_growing_grids

from hotloop.stencils import plans

SCALE = float(os.environ.get("HOTLOOP_EXAMPLES", "1"))


def trials(count, make=random_trial, **options):
    """A smaller seed is no simpler a program, so `check` reduces a failure in place of Hypothesis."""
    configure = settings(
        max_examples=max(1, round(count * SCALE)),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    strategy = st.randoms(use_true_random=True).map(lambda random: make(random, **options))
    return lambda test: configure(given(trial=strategy)(test))


def check(trial, target):
    try:
        return run_trial(trial, target)
    except Exception as error:
        raise AssertionError(f"This is enough to fail:\n{reduced(trial, target)}") from error


@trials(80)
def test_plans_give_numpys_bits_in_any_legal_order_of_tiles(trial):
    check(trial, Interpreted)


@trials(40, unruliness=1)
def test_so_do_plans_of_programs_that_alias_and_nest(trial):
    check(trial, Interpreted)


@trials(30)
def test_kernels_give_numpys_bits_on_any_schedule(trial):
    check(trial, OnCpu)


@trials(8, trial_on_growing_grids)
def test_one_plan_serves_several_shapes_and_one_kernel_any_strides(trial):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plans, "_SPECIAL_KERNELS", 1)
        (plan,) = check(trial, OnCpu).plans
    assert len(plan.drivers) <= 2


def test_most_random_programs_are_blocked_in_time_and_stay_finite():
    """Otherwise the tests above would show little."""
    blocked, finite = [], []
    for seed in range(40):
        trial = random_trial(Random(seed))
        program, arguments = trial.program, trial.calls[0]
        plan = plans.Plan(program.function(), arguments.make(program)[0], [])
        blocked.append(any(group.loop for group in plan.groups))
        finite.append(all((abs(block) < 1e9).all() for block in expected_outcome(program, arguments)[0]))
    assert sum(blocked) >= 24
    assert sum(finite) >= 30
