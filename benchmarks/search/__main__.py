"""Times hotloop.search beside m-queens, pbb and a C recursion, and ends with each target, met or missed.

Times are the best of up to three repeats, without compiling, and every answer is checked. For a flow shop from nothing,
both sides' times include finding a first schedule. pbb's settings race for each instance, and each is stopped once it
is slower than the best so far. Flow-shop optima come from search/optima.csv in the folder that HOTLOOP_DATA names.
Build the peers with -O3 -march=native and OpenMP; benchmarks/search/with_pbb.py has a note on pbb's beam search. What
lacks a file or a peer is skipped. The exit status is 1 if a run fails or a result is wrong.

sections:
  queens    N = 16 and 17 beside m-queens, on one thread and on all
  flowshop  six of Taillard's instances beside pbb, from the optimum and from nothing
  knapsack  the tutorial's class beside the same algorithm in C
  scaling   two threads and two ranks against one, with the MPI messages
  startup   the first compile, and then another instance of the same size
  gpu       N = 20 and a flow shop on a CUDA device

example:
  python -m benchmarks.search -s queens flowshop --m-queens m-queens/m-queens --pbb pbb/build/multicore/bb
"""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks.deadlines import Deadline
from benchmarks.isolation import Failure, usable_cores
from benchmarks.machine import find_gpu
from benchmarks.options import Parser
from benchmarks.search.gpu import run_on_gpu
from benchmarks.search.scaling import run_scaling
from benchmarks.search.speed import FLOW_SHOPS, run_flow_shops, run_knapsacks, run_queens
from benchmarks.search.startup import run_startup
from benchmarks.sections import run_sections
from benchmarks.verdicts import Verdict


def main() -> int:
    return run_sections(SECTIONS, _parse_options())


def _queens(options: argparse.Namespace, deadline: Deadline) -> Iterable[Verdict]:
    return run_queens(options.m_queens, sorted({1, options.threads}), deadline)


def _flowshop(options: argparse.Namespace, deadline: Deadline) -> Iterable[Verdict]:
    return run_flow_shops(options.pbb, options.threads, deadline, options.instances, options.every_pbb_setting)


def _gpu(_: argparse.Namespace, deadline: Deadline) -> Iterable[Verdict]:
    gpu = find_gpu()
    return [Verdict("gpu", "skipped", reason=str(gpu))] if isinstance(gpu, Failure) else run_on_gpu(deadline)


SECTIONS = {
    "queens": _queens,
    "flowshop": _flowshop,
    "knapsack": lambda _, deadline: run_knapsacks(deadline),
    "scaling": lambda _, deadline: run_scaling(deadline),
    "startup": lambda _, deadline: run_startup(deadline),
    "gpu": _gpu,
}


def _parse_options() -> argparse.Namespace:
    parser = Parser("python -m benchmarks.search", __doc__)
    parser.add_names("--sections", list(SECTIONS), list(SECTIONS), "default: all")
    parser.add_argument("--m-queens", type=_program, metavar="FILE", help="the program built from m-queens' main.c")
    parser.add_argument("--pbb", type=_program, metavar="FILE", help="pbb's multicore/bb")
    note = "every combination of start, branching and bound, in place of one choice after another"
    parser.add_argument("--every-pbb-setting", action="store_true", help=note)
    note = "in place of the six flow shops, for a quick try"
    parser.add_argument("--instances", nargs="+", default=FLOW_SHOPS, metavar="ta020", help=note)
    note = "for queens and flowshop (default: %(default)s)"
    parser.add_argument("--threads", type=int, default=usable_cores(), metavar="N", help=note)
    parser.add_argument("--seconds", type=float, default=3600, help="the time limit (default: %(default)s)")
    options = parser.parse_args()
    if options.threads < 1:
        parser.error("--threads must be at least 1")
    return options


def _program(text: str) -> Path:
    if not (os.path.isfile(text) and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(text)


if __name__ == "__main__":
    sys.exit(main())
