"""Runs the GPU tests and benchmarks from the checkout, and ends with a table of the outcomes.

It needs NumPy and CuPy, uses pytest, JAX and PyTorch if they are there, and installs nothing. The chosen sections share
the time, and what one leaves goes to the next. The speed targets are set for an H100. The exit status is 1 if a test or
Hotloop fails or does not finish, or a result is wrong; a missed target or a skipped peer is only reported.

example:
  make gpu-check ARGS="stencils latency" PYTHON=.venv/bin/python

sections (* only when named):
"""

import argparse
import signal
import sys

from benchmarks.deadlines import Deadline
from benchmarks.gpu_check.sections import SECTIONS
from benchmarks.isolation import Failure
from benchmarks.machine import find_gpu
from benchmarks.options import Parser
from benchmarks.verdicts import Verdict, exit_status, verdicts_table

DEFAULT_SECONDS = 465  # Eight minutes, less the time to start and stop.


def main() -> int:
    options = _parse_options()
    deadline = Deadline(options.seconds)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # Unwinding ends the section's processes too.
    sections = [s for s in SECTIONS if s.name in options.sections or (s.by_default and not options.sections)]
    gpu = find_gpu()
    if isinstance(gpu, Failure):
        verdicts = [Verdict(section.name, "skipped", reason=str(gpu)) for section in sections]
    else:
        verdicts = []
        for section, share in zip(sections, deadline.split([s.share for s in sections]), strict=True):
            print(f"\n## {section.name} on {gpu}, within {share.seconds_left:.0f} s\n", flush=True)
            verdicts += section.run(share)
    where = gpu.status if isinstance(gpu, Failure) else gpu
    print(f"\n## Summary: {where}, {options.seconds - deadline.seconds_left:.0f} s\n\n{verdicts_table(verdicts)}")
    return exit_status(verdicts)


def _parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {s.name + '*' * (not s.by_default):<11}{s.summary}" for s in SECTIONS)
    parser = Parser("python -m benchmarks.gpu_check", __doc__ + listing)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: those without a star")
    parser.add_argument("--seconds", type=float, default=DEFAULT_SECONDS, help="the time limit (default: %(default)s)")
    options = parser.parse_args()
    names = [section.name for section in SECTIONS]
    if unknown := [name for name in options.sections if name not in names]:
        parser.error(f"no section {unknown[0]}; choose from {', '.join(names)}")
    return options


if __name__ == "__main__":
    sys.exit(main())
