"""Random programs give NumPy's bits."""

from random import Random

import pytest
from random_programs.comparison import expected_outcome
from random_programs.interpreter import Interpreted
from random_programs.sampling import trials
from random_programs.schedules import OnCpu
from random_programs.trials import check, random_trial, trial_on_growing_grids

from hotloop.stencils import plans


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
        plan = plans.plan_for(program.function(), arguments.make(program)[0], [])
        blocked.append(any(group.loop for group in plan.groups))
        expected = expected_outcome(program, arguments)
        finite.append(expected is not None and all((abs(block) < 1e9).all() for block in expected[0]))
    assert sum(blocked) >= 24
    assert sum(finite) >= 30
