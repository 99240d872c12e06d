"""Speed and accuracy beside the peers: the table of each case, and whether it reached the targets."""

from collections.abc import Iterator

from benchmarks.chem.accuracy import LARGEST_ERROR
from benchmarks.chem.jobs import run_job, without_figure
from benchmarks.chem.throughput import ALONE, KPP, MUSICA, ONE_CORE, TWO_CORES, Case, Timings, measure_case
from benchmarks.chem.timing import Timing
from benchmarks.deadlines import Deadline
from benchmarks.isolation import Failure
from benchmarks.markdown import markdown_table
from benchmarks.verdicts import Verdict

RATIO_TARGETS = (  # What is claimed, who is timed, against whom, and the least ratio.
    ("4x KPP on a core", ONE_CORE, KPP, 4.0),
    ("two cores 1.8x one", TWO_CORES, ONE_CORE, 1.8),
    ("one cell no slower than KPP", ALONE, KPP, 1.0),
)
EQUAL_ERRORS = 1.02  # Rounding alone can change which steps a cell takes.


def run_speed(cases: list[Case], deadline: Deadline) -> Iterator[Verdict]:
    for case in cases:
        timings = run_job(case.problem, deadline, measure_case, case)
        if isinstance(timings, Failure):
            yield without_figure(f"{case.title}: speed", timings)
        else:
            print(f"\n### {case.title}, {case.cell_count} cells\n\n{timings_table(timings)}\n", flush=True)
            yield from judge(case.title, timings)


def timings_table(timings: Timings) -> str:
    lines, kpp = [["Contender", "µs a cell", "µs a step", "Steps", "Error / tolerance", "Times KPP"]], timings[KPP]
    for name, timing in timings.items():
        if isinstance(timing, Failure):
            lines.append([name, timing.status, "", "", "", ""])
            continue
        title, microseconds = f"{name} ({timing.variant})" if timing.variant else name, timing.seconds * 1e6
        error = "" if timing.error is None else f"{timing.error:.3g}"
        ratio = f"{kpp.seconds / timing.seconds:.2f}" if isinstance(kpp, Timing) else ""
        per_step = microseconds / timing.steps
        lines.append([title, f"{microseconds:.1f}", f"{per_step:.2f}", f"{timing.steps:.1f}", error, ratio])
    return markdown_table(lines)


def judge(title: str, timings: Timings) -> list[Verdict]:
    errors = {name: t.error for name, t in timings.items() if isinstance(t, Timing) and t.error is not None}
    if wrong := [name for name, error in errors.items() if not error <= LARGEST_ERROR]:  # NaN is wrong too.
        return [Verdict(f"{title}: {name}", "wrong", f"{errors[name]:.3g} tolerances off") for name in wrong]
    targets = [*RATIO_TARGETS, *[("faster than musica", ONE_CORE, MUSICA, 1.0)] * (MUSICA in timings)]
    verdicts = [_judge_ratio(f"{title}: {claim}", timings, *target) for claim, *target in targets]
    return [*verdicts, _judge_accuracy(f"{title}: no less accurate than KPP", timings[ONE_CORE], timings[KPP])]


def _judge_ratio(subject: str, timings: Timings, ours: str, baseline: str, least: float) -> Verdict:
    if ours not in timings:
        return Verdict(subject, "skipped", reason="only one core is at hand")
    if isinstance(timings[baseline], Failure):
        return Verdict(subject, "skipped", reason=str(timings[baseline]))
    ratio = timings[baseline].seconds / timings[ours].seconds
    return Verdict(subject, "met" if ratio >= least else "missed", f"{ratio:.2f}x")


def _judge_accuracy(subject: str, ours: Timing, kpp: Timing | Failure) -> Verdict:
    if isinstance(kpp, Failure):
        return Verdict(subject, "skipped", reason=str(kpp))
    if kpp.error is None:
        figure = f"{ours.steps:.1f} steps against {kpp.steps:.1f}"
        return Verdict(subject, "unproven", figure, "the driver does not write its results to KPP_DUMP")
    outcome = "met" if ours.error <= EQUAL_ERRORS * kpp.error else "missed"
    return Verdict(subject, outcome, f"error {ours.error:.3g} against {kpp.error:.3g}")
