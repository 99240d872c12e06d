"""Times hotloop.chem beside KPP's generated Fortran and musica, and ends with each target, met or missed.

Every cell has its own temperature, local time and concentrations, and takes 1200 s by Rodas3 at rtol 1e-3 and atol 1,
with rates held. A warm start is the interval after that, with the step size carried over. Times are the best of several
repeats, and errors are measured against a run at a thousandth of the tolerance. Mechanisms come from kpp/ in the folder
that HOTLOOP_DATA names. What lacks a file or a peer is skipped. The exit status is 1 if Hotloop fails or a result is
wrong. benchmarks/chem/with_kpp.py says what a KPP driver must do. benchmarks.chem.calls times small calls.

sections:
  saprc99  cold and warm starts beside KPP, and cold beside musica
  mcm      MCM isoprene beside KPP
  startup  from file to first result in a new process, with an empty cache and then a filled one
  memory   the peak for a million saprc99 cells

example:
  python -m benchmarks.chem -s saprc99 memory --saprc99-driver kpp/saprc99/driver
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.chem import problems
from benchmarks.chem.memory import run_memory
from benchmarks.chem.speed import run_speed
from benchmarks.chem.startup import run_startup
from benchmarks.chem.throughput import Case
from benchmarks.deadlines import Deadline
from benchmarks.options import Parser
from benchmarks.sections import run_sections
from benchmarks.verdicts import Verdict


def main() -> int:
    return run_sections(SECTIONS, _parse_options())


def _saprc99(options: argparse.Namespace, deadline: Deadline) -> Iterator[Verdict]:
    common = problems.saprc99(), options.cells or 4000, options.saprc99_driver
    return run_speed([Case(*common, with_musica=True), Case(*common, warm=True)], deadline)


def _mcm(options: argparse.Namespace, deadline: Deadline) -> Iterator[Verdict]:
    problem = problems.mcm_isoprene(options.mcm_constants)
    return run_speed([Case(problem, options.cells or 512, options.mcm_driver)], deadline)


def _startup(options: argparse.Namespace, deadline: Deadline) -> Iterator[Verdict]:
    limits = [
        (problems.saprc99(), 4),
        (problems.mcm_isoprene(options.mcm_constants), 15),
        (problems.fullchem(), 15),
        (problems.full_mcm(options.full_mcm), 90),
    ]
    return run_startup(limits, deadline)


def _memory(options: argparse.Namespace, deadline: Deadline) -> Iterator[Verdict]:
    return run_memory(problems.saprc99(), options.cells or 1_000_000, deadline)


SECTIONS = {"saprc99": _saprc99, "mcm": _mcm, "startup": _startup, "memory": _memory}


def _parse_options() -> argparse.Namespace:
    parser = Parser("python -m benchmarks.chem", __doc__)
    parser.add_names("--sections", list(SECTIONS), list(SECTIONS), "default: all")
    for option, note in {
        "--saprc99-driver": "KPP's driver, built for saprc99",
        "--mcm-driver": "KPP's driver, built for MCM isoprene",
        "--mcm-constants": "constants_mcm.f90, from examples/mcm of KPP",
    }.items():
        parser.add_argument(option, type=Path, metavar="FILE", help=note)
    note = "a KPP export of the whole MCM, then the Fortran of its rates; without that, rates are given"
    parser.add_argument("--full-mcm", type=Path, nargs="+", default=[], metavar="FILE", help=note)
    parser.add_argument("--cells", type=int, metavar="N", help="in place of each section's own number, for a quick try")
    parser.add_argument("--seconds", type=float, default=900, help="the time limit (default: %(default)s)")
    options = parser.parse_args()
    if options.cells is not None and options.cells < 1:
        parser.error("--cells must be at least 1")
    return options


if __name__ == "__main__":
    sys.exit(main())
