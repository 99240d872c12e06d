"""What a search tells its caller."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Progress:
    nodes: int
    seconds: float
    share: float  # of all the nodes that there will be; an estimate
    solutions: int | None = None
    objective: float | None = None
    bound: float | None = None


@dataclass(frozen=True)
class Result:
    """It can be read by attribute or by key. Iterating over it gives what `solutions` found."""

    status: str  # "complete", or "stopped" by a limit
    nodes: int
    seconds: float  # without compiling
    solutions: int | None = None
    objective: float | None = None
    bound: float | None = None  # no solution is better than it
    solution: Any = None
    found: Sequence[Any] = field(default=(), repr=False)
    traffic: Mapping[str, int] = field(default_factory=dict, repr=False)  # between ranks

    def as_dict(self) -> dict[str, Any]:
        """The fields of the command's JSON."""
        names = ("objective", "bound", "solution") if self.solutions is None else ("solutions",)
        return {name: getattr(self, name) for name in ("status", "nodes", "seconds", *names)}

    def __getitem__(self, name: str) -> Any:
        return self.as_dict()[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.found)
