"""Random programs give NumPy's bits on GPUs. The emulated device also has NVRTC compile each of them."""

from collections import Counter
from functools import partial
from random import Random

import pytest
from devices.libraries import resident
from random_programs.comparison import assert_same_bits, expected_outcome, outcome
from random_programs.gpu_schedules import AsModelled, OnGpu, features
from random_programs.sampling import scaled
from random_programs.trials import check, random_trial


def fewest(gpu):
    return scaled({"opencl": 4, "emulated": 2, "cuda": 12}[gpu.name])


def trials(gpu, kind, count):
    """Each device gets other programs."""
    return (random_trial(Random(f"{gpu.name} {kind} {n}"), unruliness=0.4 * (n % 2)) for n in range(count))


@pytest.mark.parametrize("schedules", [OnGpu, AsModelled])
def test_kernels_give_numpys_bits(gpu, schedules):
    """It goes on until a fair share has had each kind of kernel, or else it would show little."""
    seen, wanted = Counter(), Counter(streamed=fewest(gpu), deep=fewest(gpu) // 2, twinned=fewest(gpu) // 2)
    for trial in trials(gpu, schedules.__name__, 3 * fewest(gpu) + 8):
        seen.update(features(check(trial, partial(schedules, target=gpu.target)).stencil))
        if seen >= wanted:
            break
    assert seen >= wanted


def test_so_they_do_on_device_arrays(gpu):
    for trial in trials(gpu, "resident", fewest(gpu)):
        compiled = resident(OnGpu(trial.program.function(), trial.seed, gpu.target), gpu.library())
        arguments = trial.calls[0]
        if expected := expected_outcome(trial.program, arguments):
            blocks, results = outcome(compiled, trial.program, arguments)
            for got, wanted in zip(blocks, expected[0], strict=True):
                assert_same_bits(got, wanted, f"{trial}\nA block")
            for (got, _), (wanted, _) in zip(results, expected[1], strict=True):
                assert_same_bits(got, wanted, f"{trial}\nA result")
