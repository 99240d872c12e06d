"""The shipped simulations give NumPy's bits."""

import runpy
from pathlib import Path

from numpy_oracle import check

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_gray_scott():
    example = runpy.run_path(EXAMPLES / "gray_scott.py")
    u, v = example["seeded"](96)
    assert v.any()
    check(example["react"], u, v, 41, 0.035, 0.06)


def test_wake():
    example = runpy.run_path(EXAMPLES / "wake.py")
    check(example["flow"], *example["channel"](24), 31)


def test_components_written_singly_and_together_are_blocked_in_time():
    example = runpy.run_path(EXAMPLES / "wake.py")
    arguments = (*example["channel"](200), 21)
    assert "steps deep" in example["flow"].explain(*arguments).text
    check(example["flow"], *arguments)
