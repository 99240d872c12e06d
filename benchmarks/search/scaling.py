"""Two threads and two ranks against one, with what the ranks send each other."""

from collections.abc import Iterator, Sequence

from benchmarks.deadlines import Deadline
from benchmarks.isolation import usable_cores
from benchmarks.markdown import markdown_table
from benchmarks.search import with_hotloop
from benchmarks.search.cases import Case, FlowShopCase, QueensCase
from benchmarks.search.runs import Run, cell, judge_speedup, run_alone
from benchmarks.verdicts import Verdict

LEAST_SPEEDUP = 1.85
CASES = (QueensCase(17), FlowShopCase("ta028", 2200, from_optimum=True))  # Their trees do not depend on the order.
TRAFFIC = ("rounds", "messages", "bytes")


def run_scaling(deadline: Deadline, cases: Sequence[Case] = CASES) -> Iterator[Verdict]:
    if usable_cores() < 2:
        yield Verdict("scaling", "skipped", reason="it needs two cores")
        return
    lines, verdicts = [["Scaling", "1 thread", "2 threads", "2 ranks", *(f"MPI {name}" for name in TRAFFIC)]], []
    for case in cases:
        alone, threads = (run_alone(deadline, with_hotloop.measure, case, count) for count in (1, 2))
        ranks = run_alone(deadline, with_hotloop.measure_on_ranks, case, 2)
        traffic = [f"{ranks.traffic[name]:,}" if isinstance(ranks, Run) else "" for name in TRAFFIC]
        lines.append([str(case), cell(alone), cell(threads), cell(ranks), *traffic])
        for workers, run in (("threads", threads), ("ranks", ranks)):
            verdicts.append(judge_speedup(f"{case}: 2 {workers} {LEAST_SPEEDUP}x one", run, alone, LEAST_SPEEDUP))
    print(f"\n{markdown_table(lines)}\n", flush=True)
    yield from verdicts
