"""Random chains of kernels, and the corners of C, give the same bits before and after."""

import os
import shutil

import pytest
import random_chains
import random_chains_corners as corners
from random_chains_running import compare, forced, program

from hotloop.targets.gpu import nvrtc

SCALE = float(os.environ.get("HOTLOOP_EXAMPLES", "1"))
BATCH = 10

pytestmark = pytest.mark.skipif(not (shutil.which("g++") and nvrtc.is_installed()), reason="needs g++ and NVRTC")


@pytest.mark.parametrize("batch", range(max(round(SCALE), 1)))
def test_random_chains_keep_their_results(batch, tmp_path):
    chains = [random_chains.Chain(seed) for seed in range(batch * BATCH, (batch + 1) * BATCH)]
    text = program({chain.name: chain.text for chain in chains}, random_chains.SHARED)
    with forced(batch):
        found = compare(text, tmp_path, ["-fsanitize=address"] * (batch % 3 == 2))
    assert not found.differing
    fused = [name for name, runs in found.after.items() if runs[0].launches < found.before[name][0].launches]
    assert len(fused) >= BATCH // 3


def test_the_corners_of_c_are_right_or_left_alone(tmp_path):
    cases = {
        f"try_{name}": corners.case(f"try_{name}", body) for name, body in (corners.READ | corners.DOUBTFUL).items()
    }
    with forced(0):
        found = compare(program(cases, corners.SHARED), tmp_path)
    assert not found.differing
    assert not [name for name in corners.READ if found.after[f"try_{name}"][0].launches != 1]
    assert all(launch.reason for launch in found.outcome.left_alone)
