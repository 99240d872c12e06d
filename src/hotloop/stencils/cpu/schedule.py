"""How a group is to run. Any schedule gives the same results."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

from hotloop.stencils.groups import Group

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    N = TypeVar("N", default=int)  # or, in an export, a formula in the sizes
else:
    from typing import TypeVar

    N = TypeVar("N")

_ONE: Any = 1
_ZERO: Any = 0
WHOLE = 1 << 40  # a tile size that spans its axis
MOST_COLUMNS = 256
MOST_THREADS = 256


@dataclass(frozen=True)
class Tiling(Generic[N]):
    """Given to a kernel as it runs, so changing it compiles nothing.

    A task takes `depth` passes of the loop through one of `columns` parts of the second tiled axis. It advances along
    the first axis, and takes each tile of `sizes` through all its passes before the next.
    """

    sizes: tuple[N, ...]
    columns: N = _ONE
    depth: N = _ONE
    workers: N = _ONE


@dataclass(frozen=True)
class Shape:
    """What is compiled in."""

    axes: tuple[int, ...]  # those that are tiled
    rows: int = 1  # computed together, to share what they load
    streams: int = 0  # a statement that reads more rows of memory than this takes several sweeps; 0 for no limit
    joins_rows: bool = False  # whether rows that follow each other in memory may be swept as one
    prefetches: bool = False  # whether to fetch the next plane while computing this one
    bypasses_cache: bool = False  # whether results go straight to memory


@dataclass(frozen=True)
class Schedule(Generic[N]):
    shape: Shape
    single: Tiling[N]  # for one pass
    deep: Tiling[N]  # for more
    solo_passes: N = _ZERO  # up to this many, waking a thread costs more than it saves
    batch: N = _ONE  # passes between checks for Ctrl-C

    def fits(self: Schedule[int], group: Group) -> bool:
        """Whether the group can run by it."""
        shape, axes = self.shape, self.shape.axes
        limits = [(shape.rows, 1, 4), (shape.streams, 0, WHOLE), (self.solo_passes, 0, WHOLE), (self.batch, 1, WHOLE)]
        for tiling in (self.single, self.deep):
            limits += [(tiling.columns, 1, MOST_COLUMNS if axes[1:] else 1), (tiling.workers, 1, MOST_THREADS)]
            limits += [
                (len(tiling.sizes), len(axes), len(axes)),
                *((n, 1, WHOLE) for n in (tiling.depth, *tiling.sizes)),
            ]
        is_tileable = bool(axes) and list(axes) == [axis for axis in group.slants if axis in axes]
        return is_tileable and all(isinstance(value, int) and low <= value <= high for value, low, high in limits)
