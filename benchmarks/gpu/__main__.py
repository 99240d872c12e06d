"""Times Hotloop's stencils on a CUDA device beside a hand-written kernel, JAX and torch.compile.

Figures are billions of point updates a second: the median of five warm timings of each contender's best variant, with
the arrays on the device. Hotloop has its default settings, but for math="fast" on the boxes. Hotloop and the
hand-written kernel are checked against NumPy on a small grid, and every contender against that kernel at every point of
the timed grid. The exit status is 1 if Hotloop fails or anyone is wrong; a peer that is missing, fails or runs out of
time is only reported.

size sets:
  standard  8192x8192 and 512x512x512, 24 steps; with the default contenders, judged against the targets for an H100
  odd       odd, non-cubic grids of about that size
  latency   the cost of one step on 64x64
  smoke     tiny grids, to see that every contender builds and is right

examples:
  python -m benchmarks.gpu -w heat3d -c default tuned kernel
  python -m benchmarks.gpu -s smoke --target opencl    # needs no GPU
"""

import argparse
import sys

from benchmarks.deadlines import Deadline
from benchmarks.gpu.cases import NAMES, SIZE_SETS
from benchmarks.gpu.contenders import CONTENDERS, DEFAULT_CONTENDERS
from benchmarks.gpu.suite import run_suite
from benchmarks.isolation import Failure
from benchmarks.machine import empty_cache, find_gpu
from benchmarks.options import Parser
from benchmarks.verdicts import exit_status, verdicts_table


def main() -> int:
    options = _parse_options()
    if options.target == "cuda":
        gpu = find_gpu()
        if isinstance(gpu, Failure):
            sys.exit(f"{gpu}. `-s smoke --target opencl` runs without one.")
        print(gpu, flush=True)
    verdicts = []
    for size_set, share in zip(options.sizes, Deadline(options.seconds).split([1] * len(options.sizes)), strict=True):
        with empty_cache():
            verdicts += run_suite(share, size_set, options.contenders, options.workloads, options.target)
    print(verdicts_table(verdicts))
    return exit_status(verdicts)


def _parse_options() -> argparse.Namespace:
    parser = Parser("python -m benchmarks.gpu", __doc__)
    parser.add_names("--sizes", list(SIZE_SETS), ["standard"], "default: standard")
    parser.add_names("--workloads", list(NAMES), list(NAMES), "default: all")
    note = "the first three are Hotloop; default: all but in-place and tuned"
    parser.add_names("--contenders", list(CONTENDERS), list(DEFAULT_CONTENDERS), note)
    note = "Hotloop's target (default: cuda); with another, the arrays and the peers stay on the host"
    parser.add_argument("--target", choices=["cuda", "opencl", "cpu"], default="cuda", help=note)
    parser.add_argument("--seconds", type=float, default=3600, help="the time for the whole run (default: 3600)")
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
