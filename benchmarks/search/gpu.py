"""Queens and a flow shop on a GPU, with their known answers: the `search` section of `make gpu-check`."""

from collections.abc import Sequence

from benchmarks.deadlines import Deadline
from benchmarks.search import with_hotloop
from benchmarks.search.cases import Case, FlowShopCase, QueensCase
from benchmarks.search.runs import cell, run_alone, without_figure
from benchmarks.verdicts import Verdict

# Each with the seconds that it may take on an H100, if it has a target.
CASES = ((FlowShopCase("ta028", 2200), None), (QueensCase(20), 4))


def run_on_gpu(
    deadline: Deadline, target: str = "cuda", cases: Sequence[tuple[Case, float | None]] = CASES
) -> list[Verdict]:
    verdicts = []
    for (case, limit), share in zip(cases, deadline.split([1] * len(cases)), strict=True):
        subject = f"{case} on a GPU" + (f": under {limit} s" if limit else "")
        # The job stays in the section's process group, to end with it.
        run = run_alone(share, with_hotloop.measure, case, None, target, whole_group=False)
        verdict = without_figure(subject, [run]) or Verdict(
            subject, "passed" if not limit else "met" if run.seconds < limit else "missed", cell(run)
        )
        print(subject, verdict.outcome, verdict.figure, sep=", ", flush=True)
        verdicts.append(verdict)
    return verdicts
