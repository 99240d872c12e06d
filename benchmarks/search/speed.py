"""Hotloop beside each peer, on the same threads."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.deadlines import Deadline
from benchmarks.isolation import Failure
from benchmarks.search import with_c, with_hotloop, with_m_queens, with_pbb
from benchmarks.search.cases import FlowShopCase, KnapsackCase, QueensCase, read_optima
from benchmarks.search.runs import (
    ABSENT,
    Run,
    cell,
    in_threads,
    judge_ratio,
    judge_speedup,
    print_comparison,
    run_alone,
    without_figure,
)
from benchmarks.verdicts import Verdict

QUEENS = (QueensCase(16), QueensCase(17))
FLOW_SHOPS = ("ta020", "ta028", "ta029", "ta030", "ta041", "ta042")
KNAPSACKS = (KnapsackCase(100, 5), KnapsackCase(80, 5), KnapsackCase(100, 7))  # 20, 40 and 80 million nodes in C.
LEAST_SPEEDUP = 3  # Over m-queens and pbb.


def run_queens(
    m_queens: Path | None, thread_counts: Sequence[int], deadline: Deadline, cases: Sequence[QueensCase] = QUEENS
) -> Iterator[Verdict]:
    pairs = {
        f"{case}, {in_threads(threads)}": (
            run_alone(deadline, with_hotloop.measure, case, threads),
            _run_peer(deadline, with_m_queens.measure, "--m-queens", m_queens, case, threads),
        )
        for case in cases
        for threads in thread_counts
    }
    print_comparison("Count", "m-queens", pairs)
    for name, pair in pairs.items():
        yield judge_speedup(f"{name}: {LEAST_SPEEDUP}x m-queens", *pair, LEAST_SPEEDUP)


def run_flow_shops(
    pbb: Path | None, threads: int, deadline: Deadline, names: Sequence[str] = FLOW_SHOPS, every_setting: bool = False
) -> Iterator[Verdict]:
    optima = read_optima()
    if verdict := without_figure("flow shop", [optima]):
        yield verdict
        return
    if unknown := [name for name in names if name not in optima]:
        yield Verdict("flow shop", "failed", reason=f"optima.csv has no proved optimum for {', '.join(unknown)}")
        return
    for from_optimum, start in ((True, "the optimum"), (False, "nothing")):
        title, pairs = f"Flow shop from {start}, {in_threads(threads)}", {}
        for name in names:
            case = FlowShopCase(name, optima[name], from_optimum)
            ours = run_alone(deadline, with_hotloop.measure, case, threads)
            theirs = _run_peer(deadline, with_pbb.measure, "--pbb", pbb, case, threads, every_setting)
            print(f"{case}: Hotloop {cell(ours)}; pbb {cell(theirs)}", flush=True)
            pairs[name] = ours, theirs
        print_comparison(title, "pbb at its best", pairs)
        yield judge_flow_shops(f"{title}: {LEAST_SPEEDUP}x pbb", pairs)


def judge_flow_shops(subject: str, pairs: dict[str, tuple[Run | Failure, Run | Failure]]) -> Verdict:
    if verdict := without_figure(subject, [run for pair in pairs.values() for run in pair]):
        return verdict
    mean = statistics.geometric_mean(theirs.seconds / ours.seconds for ours, theirs in pairs.values())
    verdict = judge_ratio(subject, mean, LEAST_SPEEDUP)
    if verdict.outcome == "met" and set(pairs) != set(FLOW_SHOPS):
        return Verdict(subject, "unproven", verdict.figure, f"the target is set for {', '.join(FLOW_SHOPS)}")
    return verdict


def run_knapsacks(deadline: Deadline, cases: Sequence[KnapsackCase] = KNAPSACKS) -> Iterator[Verdict]:
    pairs = {
        str(case): (run_alone(deadline, with_hotloop.measure, case, 1), run_alone(deadline, with_c.measure, case))
        for case in cases
    }
    print_comparison("The tutorial's class, 1 thread", "C recursion", pairs)
    for name, pair in pairs.items():
        yield judge_speedup(f"{name}: no slower than C", *pair, least=1)


def _run_peer(
    deadline: Deadline, measure: Callable[..., Any], option: str, program: Path | None, *arguments: Any
) -> Run | Failure:
    return run_alone(deadline, measure, program, *arguments) if program else Failure(ABSENT, f"{option} was not given")
