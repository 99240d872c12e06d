"""What timing one contender yields, and how it is run, repeated and judged."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from benchmarks.deadlines import Deadline
from benchmarks.isolation import Failure, Worker
from benchmarks.markdown import markdown_table
from benchmarks.verdicts import Verdict

REPEATS = 3
ENOUGH_SECONDS = 10  # No repeat starts after this long.
ABSENT = "absent"


@dataclass(frozen=True)
class Run:
    seconds: float
    nodes: int | None = None
    setting: str = ""
    traffic: dict[str, int] = field(default_factory=dict)


def fastest(run: Callable[[], Run | Failure]) -> Run | Failure:
    runs, end = [], time.monotonic() + ENOUGH_SECONDS
    while not runs or (len(runs) < REPEATS and time.monotonic() < end):
        runs.append(run())
        if isinstance(runs[-1], Failure):
            return runs[-1]
    return min(runs, key=lambda each: each.seconds)


def run_alone(deadline: Deadline, function: Callable[..., Any], *arguments: Any, whole_group: bool = True) -> Any:
    """Returns `function(*arguments)` from a new process, or a `Failure`. `whole_group` ends what that started too."""
    with Worker(whole_group) as worker:
        return worker.call(deadline.seconds_left, function, *arguments)


def without_figure(subject: str, replies: Iterable[object]) -> Verdict | None:
    """The verdict if any of the replies is a failure. An absent peer hides no other failure."""
    failures = [reply for reply in replies if isinstance(reply, Failure)]
    if not failures:
        return None
    worst = min(failures, key=lambda failure: (failure.status != "wrong", failure.status == ABSENT))
    if worst.status == ABSENT:
        return Verdict(subject, "skipped", reason=worst.cause)
    return Verdict(subject, "wrong" if worst.status == "wrong" else "failed", reason=str(worst))


def judge_speedup(subject: str, ours: Run | Failure, theirs: Run | Failure, least: float) -> Verdict:
    if verdict := without_figure(subject, (ours, theirs)):
        return verdict
    return judge_ratio(subject, theirs.seconds / ours.seconds, least)


def judge_ratio(subject: str, ratio: float, least: float) -> Verdict:
    return Verdict(subject, "met" if ratio >= least else "missed", f"{ratio:.2f}x")


def print_comparison(title: str, peer: str, pairs: dict[str, tuple[Run | Failure, Run | Failure]]) -> None:
    lines = [[title, "Hotloop", peer, "Speed-up"]]
    for name, (ours, theirs) in pairs.items():
        both = isinstance(ours, Run) and isinstance(theirs, Run)
        lines.append([name, cell(ours), cell(theirs), f"{theirs.seconds / ours.seconds:.2f}x" if both else ""])
    print(f"\n{markdown_table(lines)}\n", flush=True)


def cell(run: Run | Failure) -> str:
    if isinstance(run, Failure):
        return run.status
    return ", ".join(filter(None, [f"{run.seconds:.3g} s", run.nodes and f"{run.nodes:,} nodes", run.setting]))


def in_threads(count: int) -> str:
    return f"{count} thread{'s' * (count != 1)}"
