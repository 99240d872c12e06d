"""What each kind of target does with a plan."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from hotloop.stencils.groups import Group
from hotloop.stencils.plans import Call, Plan

if TYPE_CHECKING:
    from hotloop.stencils.explanation import Explanation
    from hotloop.stencils.options import Options

S = TypeVar("S")  # how one group runs: a frozen dataclass that JSON can hold


class Backend(ABC, Generic[S]):
    """Serves one call, and holds its arrays, so nothing that outlives the call may refer to it."""

    def __init__(self, plan: Plan, call: Call, options: Options) -> None:
        self.plan, self.call, self.options = plan, call, options

    @abstractmethod
    def choose(self) -> list[S]:
        """A schedule for each group, from a model of the hardware."""

    @abstractmethod
    def executable(self, schedules: Sequence[S]) -> Callable[[Any], Any]:
        """A function of the arguments that runs the kernels and gives the return value, or else gives `MISMATCH`."""

    @abstractmethod
    def explain(self, schedules: Sequence[S]) -> Explanation: ...

    @abstractmethod
    def stopwatch(self, schedules: Sequence[S]) -> Callable[[], float]:
        """A function that times this call once, on copies of the arrays that it writes."""

    @abstractmethod
    def neighbours(self, schedule: S, group: Group) -> Iterable[S]:
        """What is worth timing beside a schedule, the most promising first."""

    @abstractmethod
    def fits(self, schedule: S, group: Group) -> bool: ...

    @abstractmethod
    def revive(self, **fields: Any) -> S:
        """A schedule from its stored form."""

    @abstractmethod
    def hardware(self) -> list[Any]:
        """What a tuning result depends on, besides the call."""
