"""Runs a function plain and compiled, and compares every effect."""

import copy

import numpy as np

import hotloop


def field(*shape, dtype=np.float64, seed=0):
    values = np.random.default_rng([seed, *shape]).random(shape)
    return (values if np.dtype(dtype).kind == "f" else values * 255 if dtype is not bool else values > 0.5).astype(
        dtype
    )


def assert_same(got, expected, label="result", ulps=0):
    """The same types, shapes and bits, but for the sign and payload of a NaN."""
    assert type(got) is type(expected), label
    if isinstance(expected, dict):
        assert list(got) == list(expected), label
        for key in expected:
            assert_same(got[key], expected[key], f"{label}[{key}]", ulps)
    elif isinstance(expected, tuple | list):
        assert_same(dict(enumerate(got)), dict(enumerate(expected)), label, ulps)
    elif isinstance(expected, np.ndarray | np.generic | float):
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), label
        agrees = got == expected
        if expected.dtype.kind == "f":
            with np.errstate(all="ignore"):
                is_near = np.abs(got - expected) <= ulps * np.spacing(np.abs(expected))
            agrees = agrees | is_near if ulps else agrees & (np.signbit(got) == np.signbit(expected))
            agrees = agrees | (np.isnan(got) & np.isnan(expected))
        wrong = np.argwhere(~agrees)[:4].tolist()
        assert agrees.all(), f"{label} at {wrong}: {got[~agrees][:4]}, not {expected[~agrees][:4]}"
    elif hasattr(expected, "__dict__") and not callable(expected):
        assert_same(vars(got), vars(expected), label, ulps)
    elif not callable(expected):
        assert got == expected, label


def check(function, *arguments, ulps=0, **keywords):
    """`function` may be compiled already. The arguments are left as they were."""
    compiled = function if isinstance(function, hotloop.Stencil) else hotloop.stencil(function)
    ours, theirs = (copy.deepcopy((arguments, keywords)) for _ in range(2))
    with np.errstate(all="ignore"):
        expected = compiled.__wrapped__(*theirs[0], **theirs[1])
        got = compiled(*ours[0], **ours[1])
    assert_same(got, expected, ulps=ulps)
    assert_same(ours, theirs, "arguments", ulps)
    return got


def check_views(function, base, views):
    """As `check`, for arguments that `views` takes from one array."""
    compiled = function if isinstance(function, hotloop.Stencil) else hotloop.stencil(function)
    ours, theirs = base.copy(), base.copy()
    assert_same(compiled(*views(ours)), compiled.__wrapped__(*views(theirs)))
    assert_same(ours, theirs, "base")
