"""Compares a compiled function with the plain one. Nothing here depends on the target."""

import numpy as np


def outcome(function, program, arguments):
    """All the memory that the function was given, and what it returned."""
    values, blocks = arguments.make(program)
    with np.errstate(all="ignore"):
        results = function(*values)
    return blocks, [(result, _whereabouts(result, values, blocks, results)) for result in results]


def expected_outcome(program, arguments):
    """None if NumPy refuses, as it does an index beyond a tiny grid, or a single number that its array cannot hold."""
    try:
        return outcome(program.function(), program, arguments)
    except (IndexError, OverflowError, ValueError):
        return None


def _whereabouts(result, values, blocks, results):
    if not isinstance(result, np.ndarray):
        return type(result)
    return {
        "is argument": [result is value for value in values],
        "starts at": [result.ctypes.data - block.ctypes.data for block in blocks if np.shares_memory(result, block)],
        "overlaps result": [np.shares_memory(result, other) for other in results],
    }


def assert_same_outcome(actual, expected):
    for number, (got, wanted) in enumerate(zip(actual[0], expected[0], strict=True)):
        assert_same_bits(got, wanted, f"block {number}")
    for number, (got, wanted) in enumerate(zip(actual[1], expected[1], strict=True)):
        assert_same_bits(got[0], wanted[0], f"result {number}")
        assert got[1] == wanted[1], f"result {number} is {got[1]}, not {wanted[1]}"


def assert_same_bits(actual, expected, label="array"):
    actual, expected = np.asarray(actual), np.asarray(expected)
    forms = [(array.dtype, array.shape) for array in (actual, expected)]
    assert forms[0] == forms[1], f"{label} is {forms[0]}, not {forms[1]}"
    bits = f"u{actual.itemsize}"
    differs = (actual.view(bits) != expected.view(bits)) & ~(np.isnan(actual) & np.isnan(expected))
    assert not differs.any(), (
        f"{label} differs at {differs.sum()} of {differs.size} places, from {np.argwhere(differs)[0]}: "
        f"{actual[differs][:3]}, not {expected[differs][:3]}"
    )
