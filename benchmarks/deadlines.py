"""Dividing a fixed time among jobs that run one after another."""

import time
from collections.abc import Iterator, Sequence


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def split(self, shares: Sequence[float]) -> Iterator["Deadline"]:
        """A deadline for each share, set when it is asked for, so that time left unused goes to the later ones."""
        for index, share in enumerate(shares):
            yield Deadline(self.seconds_left * share / sum(shares[index:]))
