"""What the check runs, in order. To add a section, add a line to `SECTIONS`."""

import pkgutil
from dataclasses import dataclass, field
from typing import Any

from benchmarks.deadlines import Deadline
from benchmarks.isolation import Failure, Worker
from benchmarks.machine import empty_cache
from benchmarks.verdicts import Verdict

REPORTING_SECONDS = 14  # A section is asked to end this long before it is killed, so that it keeps what it has found.


@dataclass(frozen=True)
class Section:
    name: str
    summary: str
    function: str  # "module:name". It takes a `Deadline` and the keywords, prints its progress and returns verdicts.
    keywords: dict[str, Any] = field(default_factory=dict)
    share: float = 1  # Of the time.
    by_default: bool = True

    def run(self, deadline: Deadline) -> list[Verdict]:
        with empty_cache(), Worker(whole_group=True) as worker:
            reply = worker.call(deadline.seconds_left, self._call, deadline.seconds_left - REPORTING_SECONDS)
        return [Verdict(self.name, "failed", reason=str(reply))] if isinstance(reply, Failure) else reply

    def _call(self, seconds: float) -> list[Verdict]:
        deadline = Deadline(seconds)
        return pkgutil.resolve_name(self.function)(deadline, **self.keywords)


_STENCILS = "benchmarks.gpu.suite:run_suite"


def _stencil_extra(name: str, summary: str, size_set: str, *forms: str, share: float) -> Section:
    keywords = {"size_set": size_set, "contenders": ("default", *forms, "kernel")}
    return Section(name, summary, _STENCILS, keywords, share, by_default=False)


SECTIONS = (
    Section("tests", "every test marked gpu", "benchmarks.gpu_check.marked_tests:run_marked_tests", share=3),
    Section("stencils", "stencil speed against the bandwidth bound and the peers", _STENCILS, share=5),
    Section("chem", "saprc99 against the CPU and its speed target", "benchmarks.chem.gpu:run_on_gpu", share=1.5),
    Section("search", "20 queens against their speed target, and a flow shop", "benchmarks.search.gpu:run_on_gpu"),
    Section("fuse", "CUDA programs before and after `hotloop fuse`", "benchmarks.fuse.gpu:run_on_gpu"),
    _stencil_extra("in-place", "stencils written with one array", "standard", "in-place", share=2),
    _stencil_extra("odd", "stencils at odd sizes", "odd", share=2),
    _stencil_extra("latency", "the cost of one small step", "latency", share=1),
    _stencil_extra("tuned", "stencils after `tune`; it needs all the time", "standard", "tuned", share=8),
)
