"""Runs the chosen sections of a benchmark, each with an empty cache, and prints their verdicts."""

import argparse
import signal
import sys
from collections.abc import Callable, Iterable, Mapping

from benchmarks.deadlines import Deadline
from benchmarks.machine import empty_cache
from benchmarks.verdicts import Verdict, exit_status, verdicts_table

Section = Callable[[argparse.Namespace, Deadline], Iterable[Verdict]]


def run_sections(sections: Mapping[str, Section], options: argparse.Namespace) -> int:
    """Gives the exit status."""
    deadline = Deadline(options.seconds)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # Unwinding ends the running job too.
    verdicts = []
    for section in options.sections:
        with empty_cache():
            for verdict in sections[section](options, deadline):
                print(f"{verdict.subject}: {verdict.outcome} ({verdict.figure or verdict.reason})", flush=True)
                verdicts.append(verdict)
    print(f"\n## Summary, {options.seconds - deadline.seconds_left:.0f} s\n\n{verdicts_table(verdicts)}")
    return exit_status(verdicts)
