"""Estimates how stencils scale to many ranks.

This process plays a rank in the middle of the grid. It computes and packs all that such a rank would, and its messages
are counted and dropped. The time on the network is then added from a latency and a bandwidth, with no overlap.
"""

import sys
import timeit
from math import prod

import numpy as np

import hotloop
from benchmarks.markdown import markdown_table
from benchmarks.options import Parser
from benchmarks.stencils.workloads import WORKLOADS, Workload
from hotloop.targets.blocks import Blocks, best_split
from hotloop.targets.distributed import DistributedArray
from hotloop.targets.ranks import Ranks

STEPS = 60
JOBS = ((1024, 64), (2048, 512), (4096, 4096), (2048, 4096))  # the side of the cube, and the ranks


class _Alone(Ranks):
    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size, self.sent = rank, size, []

    def post(self, sends, receives):
        self.sent += [array.nbytes for array in sends.values()]
        return lambda: None


def _seconds(workload: Workload, arrays: list) -> float:
    function = hotloop.stencil(workload.program, threads=1)
    for array, value in zip(arrays, (1, 1, 0.05), strict=False):
        getattr(array, "storage", array)[...] = value
    return min(timeit.repeat(lambda: function(*arrays, STEPS), number=1, repeat=3))


def _row(workload: Workload, side: int, size: int, latency: float, bandwidths: list[float]) -> list[str]:
    split, count = best_split((side,) * 3, range(3), size), 3 if workload.kind == "wave" else 2
    blocks = Blocks.even((side,) * 3, split)
    ranks = _Alone(blocks.rank_at([parts // 2 for parts in blocks.parts]), size)
    shape = [*map(len, blocks.box(ranks.rank))]
    ideal = _seconds(workload, [np.empty(shape, workload.dtype) for _ in range(count)])
    ideal *= prod(n / (n - 2 * workload.radius) for n in shape)
    own = _seconds(workload, [DistributedArray.zeros(ranks, blocks, range(3), workload.dtype) for _ in range(count)])
    sent, messages = sum(ranks.sent) / 3, len(ranks.sent) / 3
    totals = [own, *(own + messages * latency + sent / (bandwidth * 1e9) for bandwidth in bandwidths)]
    figures = [f"{sent / STEPS / 1e6:.1f}", f"{messages / STEPS:.1f}", *(f"{ideal / total:.0%}" for total in totals)]
    return [workload.name, f"{side}^3", str(size), "x".join(map(str, shape)), *figures]


def main() -> int:
    parser = Parser("python -m benchmarks.stencils.many_ranks", __doc__)
    parser.add_argument("--latency", type=float, default=5e-6, help="seconds a message (default: 5e-6)")
    parser.add_argument(
        "--bandwidths", type=float, nargs="+", default=[3, 0.4], help="GB/s for each rank (default: 3 0.4)"
    )
    options = parser.parse_args()
    lines = [["Workload", "Grid", "Ranks", "Block", "MB a step", "Messages a step", "Without network"]]
    lines[0] += [f"At {bandwidth} GB/s" for bandwidth in options.bandwidths]
    for name in ("heat3d", "wave3d"):
        for job in JOBS:
            lines.append(_row(WORKLOADS[name], *job, options.latency, options.bandwidths))
    print(markdown_table(lines))
    return 0


if __name__ == "__main__":
    sys.exit(main())
