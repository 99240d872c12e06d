"""Running one measurement of a mechanism in a new process, if its files are there."""

from collections.abc import Callable
from typing import Any

from benchmarks.chem.problems import Problem
from benchmarks.deadlines import Deadline
from benchmarks.isolation import Failure, Worker
from benchmarks.verdicts import Verdict

ABSENT = "absent"


def run_job(
    problem: Problem, deadline: Deadline, function: Callable[..., Any], *arguments: Any, whole_group: bool = True
) -> Any:
    """Returns `function(*arguments)`, or a `Failure`. `whole_group` ends a late job's compiler or driver too."""
    if problem.why_absent:
        return Failure(ABSENT, problem.why_absent)
    with Worker(whole_group) as worker:
        return worker.call(deadline.seconds_left, function, *arguments)


def without_figure(subject: str, failure: Failure) -> Verdict:
    if failure.status == ABSENT:
        return Verdict(subject, "skipped", reason=failure.cause)
    return Verdict(subject, "wrong" if failure.status == "wrong" else "failed", reason=str(failure))
