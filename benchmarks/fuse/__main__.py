"""Fuses programs from PolyBench/GPU and HeCBench, and ends with each target, met or missed.

Without a GPU, each program is made small and runs on the CPU before and after, in both orders of the threads. Every
copy to the host must be the same. Traffic is the distinct bytes that each launch reads plus those that it writes, with
copies within the device, over the whole run. With a GPU, the programs run at full size and their own clocks time them.
There, only what they print is compared, so run with --count too.
srad is only fused and compiled. The checkouts are not changed. It exits with 1 if a step fails or a result differs.

example:
  python -m benchmarks.fuse --polybench polybenchGpu --hecbench HeCBench -p burger che --keep out
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.deadlines import Deadline
from benchmarks.fuse import counting, gpu
from benchmarks.fuse.programs import PROGRAMS, Program, copy_of, find_mpi
from benchmarks.fuse.steps import FUSED, StepError, fuse
from benchmarks.options import Parser
from benchmarks.verdicts import Verdict, exit_status, verdicts_table


class _Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.deadline = options, Deadline(options.seconds)
        self.arch = None if options.count else gpu.find_arch()
        self.counts: list[tuple[counting.Count, counting.Count]] = []
        self.speedups: list[float] = []

    def check(self, program: Program, scratch: Path) -> Iterator[Verdict]:
        checkout = getattr(self.options, program.suite)
        if not checkout or not (checkout / program.folder).is_dir():
            yield Verdict(program.name, "skipped", reason=f"--{program.suite} names no checkout that has it")
        elif program.needs_mpi and not find_mpi():
            yield Verdict(program.name, "skipped", reason="mpi.h was not found")
        else:
            try:
                yield from self._compare(program, checkout, scratch)
            except (StepError, OSError) as error:
                yield Verdict(program.name, "failed", reason=str(error))

    def _compare(self, program: Program, checkout: Path, scratch: Path) -> Iterator[Verdict]:
        copy = copy_of(program, program.full if self.arch else program.small, checkout, scratch)
        before = None
        if program.is_run and not self.arch:
            before = counting.count(copy, program.source, self.deadline)
            print(f"Originally {before}", flush=True)
        print(fuse(copy, self.deadline, self.arch or "sm_90"), flush=True)
        if before:
            after = counting.count(copy, FUSED, self.deadline)
            yield (verdict := counting.judge_results(program.name, before, after))
            if verdict.outcome == "passed":
                self.counts.append((before, after))
        elif program.is_run:
            verdict, speedup = gpu.compare_times(copy, self.arch, self.deadline)
            self.speedups.append(speedup)
            yield verdict
        yield counting.judge_spills(copy, self.deadline)

    def targets(self) -> list[Verdict]:
        if self.arch:
            return gpu.judge_speed(self.speedups)
        return counting.judge_targets(self.counts, sum(program.is_run for program in PROGRAMS))


def main() -> int:
    options = _parse_options()
    run, verdicts = _Run(options), []
    with tempfile.TemporaryDirectory() as scratch:
        for program in PROGRAMS:
            if program.name in options.programs:
                print(f"\n## {program.name}\n", flush=True)
                verdicts += run.check(program, (options.keep or Path(scratch)).resolve() / program.name)
    verdicts += run.targets()
    print(f"\n## Summary, {options.seconds - run.deadline.seconds_left:.0f} s\n\n{verdicts_table(verdicts)}")
    return exit_status(verdicts)


def _parse_options() -> argparse.Namespace:
    parser = Parser("python -m benchmarks.fuse", __doc__)
    parser.add_argument("--polybench", type=Path, metavar="DIR", help="a checkout of PolyBench/GPU")
    parser.add_argument("--hecbench", type=Path, metavar="DIR", help="a checkout of HeCBench")
    names = [program.name for program in PROGRAMS]
    parser.add_names("--programs", names, names, "default: all")
    parser.add_argument("--count", action="store_true", help="count on the CPU even if there is a GPU")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the programs, plans and reports")
    parser.add_argument("--seconds", type=float, default=3600, help="the time limit (default: %(default)s)")
    options = parser.parse_args()
    if not (options.polybench or options.hecbench):
        parser.error("give --polybench, --hecbench or both")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    return options


if __name__ == "__main__":
    sys.exit(main())
