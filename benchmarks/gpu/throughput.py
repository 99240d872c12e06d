"""Runs the contenders one after another, each in its own process and its own share of the time."""

from collections.abc import Iterator

from benchmarks.deadlines import Deadline
from benchmarks.gpu.contenders import GpuContender
from benchmarks.gpu.device import Device
from benchmarks.gpu.measure import measure
from benchmarks.isolation import Worker
from benchmarks.stencils.throughput import Result
from benchmarks.stencils.workloads import Case

LONGEST_MEASUREMENT_SECONDS = 75  # So that one that hangs need not take the rest of its contender's share.


def run_contenders(
    contenders: list[GpuContender], cases: list[Case], device: Device, deadline: Deadline
) -> Iterator[Result]:
    """Yields a `Result` for each variant as soon as it is known."""
    for contender, share in zip(contenders, deadline.split([c.share for c in contenders]), strict=True):
        its_cases = [case for case in cases if case.workload.in_place_program or not contender.in_place]
        with Worker() as worker:
            for variant in contender.variants:  # If time runs out, every case has had the likeliest variant.
                for case in its_cases:
                    seconds = min(share.seconds_left, LONGEST_MEASUREMENT_SECONDS)
                    outcome = worker.call(seconds, measure, contender, variant, case, device)
                    yield Result(case, contender, {variant: outcome})


def merge_variants(results: list[Result]) -> list[Result]:
    merged: dict[tuple, Result] = {}
    for result in results:
        key = result.case, result.contender
        merged.setdefault(key, Result(*key, {})).variants.update(result.variants)
    return list(merged.values())
