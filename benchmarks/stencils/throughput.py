"""Runs the contenders on one case, one at a time."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from benchmarks.isolation import Failure, isolated
from benchmarks.stencils.contenders import Contender
from benchmarks.stencils.inputs import Inputs, stored_inputs
from benchmarks.stencils.measure import Settings, measure
from benchmarks.stencils.reference import Reference, numpy_reference
from benchmarks.stencils.workloads import Case


@dataclass(frozen=True)
class Result:
    case: Case
    contender: Contender
    variants: dict[str, float | Failure]  # Seconds a run.

    @property
    def seconds(self) -> float | None:
        return min((outcome for outcome in self.variants.values() if isinstance(outcome, float)), default=None)

    @property
    def failures(self) -> dict[str, Failure]:
        return {variant: outcome for variant, outcome in self.variants.items() if isinstance(outcome, Failure)}


def run_case(case: Case, contenders: list[Contender], settings: Settings) -> Iterator[Result]:
    """Yields a `Result` for each contender that has a form of this workload."""
    contenders = [c for c in contenders if case.workload.in_place_program or not c.in_place]
    if not contenders:
        return
    with stored_inputs(case) as inputs:
        references = _references(inputs, contenders) if settings.check else {}
        best_peer = math.inf
        for contender in contenders:
            to_beat = best_peer if contender.is_peer else math.inf
            outcome = isolated(measure, contender, inputs, references.get(contender.in_place), settings, to_beat)
            result = Result(case, contender, {"all": outcome} if isinstance(outcome, Failure) else outcome)
            if contender.is_peer and result.seconds:
                best_peer = min(best_peer, result.seconds)
            yield result


def _references(inputs: Inputs, contenders: list[Contender]) -> dict[bool, Reference]:
    """NumPy's results by `in_place`, computed side by side because NumPy uses one core."""
    forms = list({contender.in_place for contender in contenders})
    with ThreadPoolExecutor() as pool:
        return dict(zip(forms, pool.map(partial(numpy_reference, inputs), forms), strict=True))
