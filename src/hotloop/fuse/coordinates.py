"""Takes linear indices apart into coordinates, so that elements can be compared axis by axis.

Any way of doing so is right, as long as each coordinate but the last keeps within the length of its row. That is guarded.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from hotloop.fuse.indices import Known, at_least, both, by_varying, divided, exact_ratio, same
from hotloop.fuse.ranges import Obstacle, Range, Ranges, cases, hull
from hotloop.fuse.stages import Access, Store
from hotloop.kernel.expr import ONE, ZERO, Expr, select, substitute

Point = tuple[Expr, ...]


class Grid:
    """The elements of one array, for some of the accesses to it."""

    def __init__(self, accesses: Sequence[Access], ranges: Ranges) -> None:
        self.ranges, self.array = ranges, accesses[0].array
        found = {access: list(cases(access.index, access.path)) for access in accesses}
        scales = {
            scale: None for each in found.values() for index, _ in each for scale in by_varying(index)[0].values()
        }
        self.strides = [ONE]
        for scale in sorted(scales, key=lambda scale: (abs(ranges.sample(scale)), repr(scale))):
            scale = scale if ranges.sample(scale) > 0 else -scale
            ratio = exact_ratio(scale, self.strides[-1])
            if ratio is not None and ratio is not ZERO and not (ratio.op == "const" and ratio.attr <= 2):
                self.strides.append(scale)
        self.lengths = [divided(outer, inner)[0] for inner, outer in pairwise(self.strides)]
        self._cases = {access: [(self._point(*case), case[1]) for case in each] for access, each in found.items()}
        self._boxes = {
            access: [[ranges.of(at, path) for at in point] for point, path in each]
            for access, each in self._cases.items()
        }
        for depth, length in enumerate(self.lengths):
            low, high = hull(box[depth] for boxes in self._boxes.values() for box in boxes)  # type: ignore[misc]
            ranges.require(at_least(length, high - low + 1), f"the rows of {self.array} cannot be told apart")

    def _point(self, index: Expr, path: Expr) -> Point:
        moving, rest = by_varying(index)
        point = [ZERO] * len(self.strides)
        for atom, scale in moving.items():
            ratios = [exact_ratio(scale, stride) for stride in self.strides]
            depth = max(depth for depth, ratio in enumerate(ratios) if ratio is not None)
            point[depth] += atom * ratios[depth]  # type: ignore[operator]
        for depth, length in enumerate(self.lengths):
            rest, own = divided(rest, length)
            found = self.ranges.of(point[depth] + own, path)
            assert found
            rows = self.ranges.sample(found.low + found.high) // (2 * self.ranges.sample(length))
            point[depth], rest = point[depth] + own - length * rows, rest + rows
        point[-1] += rest
        return tuple(point)

    def point(self, access: Access) -> Point:
        """It is right where the access is made."""
        *others, (point, _) = self._cases[access]
        known = Known(access.path)
        for option, path in others:
            point = tuple(select(known.simplified(path), a, b) for a, b in zip(option, point, strict=True))
        return point

    def are_disjoint(self, a: Access, b: Access) -> bool:
        def apart(one: Sequence[Range | None], other: Sequence[Range | None]) -> bool:
            return any(p is None or q is None or self.ranges.are_apart(p, q) for p, q in zip(one, other, strict=True))

        guards = dict(self.ranges.guards)
        if all(apart(one, other) for one in self._boxes[a] for other in self._boxes[b]):
            return True
        self.ranges.guards = guards
        return False

    def writer(self, store: Store, axes: Sequence[Expr], element: Point) -> tuple[dict[Expr, Expr], Expr]:
        """The only thread that can store to an element, and the condition, besides its guard, for it to do so."""
        thread: dict[Expr, Expr] = {}
        checks = []
        for own, wanted in zip(self.point(store.access), element, strict=True):
            moving, rest = by_varying(own)
            atom, scale = next(iter(moving.items()), (ZERO, ZERO))
            if len(moving) == 1 and atom in axes and atom not in thread and scale.op == "const":
                thread[atom] = (wanted - rest) * (1 if scale.attr > 0 else -1) // abs(scale.attr)
            checks.append((own, wanted))
        lows, highs = self.ranges.box(store.guard)
        for each in axes:
            if each not in thread:
                if lows[each] is not highs[each]:
                    raise Obstacle(f"it cannot be told which thread writes which element of {self.array}")
                thread[each] = lows[each]
        return thread, both(*(same(substitute(own, thread), wanted) for own, wanted in checks))
