"""Compares a function with NumPy on many schedules."""

import copy

from numpy_oracle import assert_same, check
from random_programs.interpreter import Interpreted
from random_programs.schedules import OnCpu

from hotloop.stencils.plans import plan_for


def check_on_schedules(function, *arguments, tilings=6, ulps=0):
    """On small, odd tiles and up to four threads. Gives the results."""
    stencil, results = OnCpu(function, seed=1).stencil, []
    for _ in range(tilings):
        stencil._executables.clear()
        results.append(check(stencil, *arguments, ulps=ulps))
    return results


def check_plan(function, *arguments):
    """Interprets the plan, which spares a compilation."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    interpreted = Interpreted(function, seed=1)
    assert_same((interpreted(*ours), ours), (function(*theirs), theirs))
    return interpreted.plans[0]


def axes_blocked_in_time(function, *arguments):
    """How many axes the time tiles of its one loop can cut, or 0 if it has none."""
    return max((len(group.slants) for group in plan_for(function, arguments, []).groups if group.loop), default=0)
