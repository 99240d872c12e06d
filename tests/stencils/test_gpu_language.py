"""The functions and the parts of the language that GPU targets treat in their own way."""

from functools import partial

import numpy as np
import pytest
import test_language
import test_traps
import test_ufuncs
from devices import on
from numpy_oracle import check
from test_ufuncs import DTYPES, applicable, apply_all, assert_ufuncs_agree, pairs, special

import hotloop


@pytest.mark.parametrize("kinds", ["biu", "f"])
def test_every_ufunc(gpu, kinds):
    """On arrays of one length, so that they can share a kernel."""
    dtypes = [dtype for dtype in DTYPES if dtype.kind in kinds]
    calls = [(list(applicable(dtype)), *(np.resize(a, 1000) for a in pairs(dtype))) for dtype in dtypes]
    results = gpu.stencil(lambda calls: [apply_all(*call) for call in calls])(calls)
    for call, found in zip(calls, results, strict=True):
        assert_ufuncs_agree(*call, found)


def test_integers_wrap_where_a_compiler_could_assume_that_they_do_not(gpu):
    def overflows(arrays):
        return [
            (a + 1 > a, a - 1 < a, a * a >= 0, a * 2 // 2, (-a < 0) & (a < 0), abs(a) < 0, a << 1 > a) for a in arrays
        ]

    check(gpu.stencil(overflows), [np.resize(special(dtype), 16) for dtype in DTYPES if dtype.kind in "iu"])


@pytest.fixture
def by_default(gpu, monkeypatch):
    """Makes the GPU the default target."""
    monkeypatch.setattr(hotloop, "stencil", partial(hotloop.stencil, target=gpu.target))


@pytest.mark.usefixtures("by_default")
@pytest.mark.parametrize(
    "test",
    [
        test_ufuncs.test_casts,
        test_ufuncs.test_loop_variables_beyond_the_dtype,
        test_ufuncs.test_numpy_booleans_from_numbers_alone,
        test_traps.test_overlap_within_a_statement,
        test_traps.test_empty_slices,
        test_traps.test_a_swapped_array_that_an_outer_loop_still_holds,
        test_language.test_return_values,
    ],
    ids=lambda test: test.__name__.removeprefix("test_"),
)
def test_as_on_the_processor(test):
    test()


@on("cuda")
@pytest.mark.parametrize("program", test_language.PROGRAMS, ids=lambda program: program[0].__name__)
def test_program(gpu, program):
    function, *arguments = program
    check(gpu.stencil(function), *arguments)
