"""Chooses the trials that a test runs. HOTLOOP_EXAMPLES=20 runs twenty times as many."""

import os

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from .trials import random_trial

SCALE = float(os.environ.get("HOTLOOP_EXAMPLES", "1"))


def scaled(count):
    return max(1, round(count * SCALE))


def trials(count, make=random_trial, **options):
    """A smaller seed is no simpler a program, so `check` reduces a failure in place of Hypothesis."""
    configure = settings(
        max_examples=scaled(count),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    strategy = st.randoms(use_true_random=True).map(lambda random: make(random, **options))
    return lambda test: configure(given(trial=strategy)(test))
