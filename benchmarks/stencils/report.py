"""Results as progress lines, Markdown tables and JSON records."""

from dataclasses import asdict
from statistics import geometric_mean

from benchmarks.isolation import Failure
from benchmarks.markdown import markdown_table
from benchmarks.stencils.contenders import CONTENDERS, Contender
from benchmarks.stencils.latency import Cost
from benchmarks.stencils.throughput import Result
from benchmarks.stencils.workloads import TIME_STEPPING, Case

Row = dict[Contender, Result]


def result_line(result: Result) -> str:
    variants = "; ".join(
        f"{variant} {outcome if isinstance(outcome, Failure) else _figure(result.case, outcome)}"
        for variant, outcome in result.variants.items()
    )
    return f"{result.case.name:<13}{result.case.size:<24}{result.contender.title:<18}{variants}"


def cost_line(cost: Cost) -> str:
    return f"{cost.workload:<11}{cost.name:<32}{_cost_figure(cost)}"


def result_record(result: Result) -> dict:
    return {
        "workload": result.case.name,
        "shape": result.case.shape,
        "steps": result.case.steps,
        "contender": result.contender.name,
        "seconds": result.seconds,
        "billion_updates_per_second": result.seconds and _rate(result.case, result.seconds),
        "variants": {name: asdict(o) if isinstance(o, Failure) else o for name, o in result.variants.items()},
    }


def rows_by_case(results: list[Result]) -> dict[Case, Row]:
    rows: dict[Case, Row] = {}
    for result in results:
        rows.setdefault(result.case, {})[result.contender] = result
    return rows


def results_table(
    results: list[Result], averaged: tuple[str, ...] = TIME_STEPPING, averaged_label: str = "time-stepping"
) -> str:
    rows = rows_by_case(results)
    contenders = sorted(dict.fromkeys(result.contender for result in results), key=lambda c: c.is_peer)
    ours = [contender for contender in contenders if not contender.is_peer]

    lines = [["Workload", "Size", *(c.title for c in contenders), "Best peer", *(f"{c.name} / best" for c in ours)]]
    for case, row in rows.items():
        best = _best_peer(row)
        figures = [_cell(row.get(contender)) for contender in contenders]
        ratios = [_times(speedup(row, contender)) for contender in ours]
        lines.append([case.name, case.size, *figures, best.contender.title if best else "", *ratios])
    in_mean = [row for case, row in rows.items() if case.name in averaged]
    means = [_times(_mean_speedup(in_mean, contender)) for contender in ours]
    if any(means):
        lines.append(["Geometric mean", f"{len(in_mean)} {averaged_label}", *[""] * (len(contenders) + 1), *means])

    return markdown_table(lines)


def failure_notes(results: list[Result]) -> str:
    return "\n".join(
        f"- {result.contender.title} ({variant}) on {result.case.name}, {result.case.size}: {failure}"
        for result in results
        for variant, failure in result.failures.items()
    )


def costs_table(costs: list[Cost]) -> str:
    by_name = sorted(costs, key=lambda cost: [other.name for other in costs].index(cost.name))
    return markdown_table([["Cost", "Workload", "Measured"], *([c.name, c.workload, _cost_figure(c)] for c in by_name)])


def _best_peer(row: Row) -> Result | None:
    timed = [result for result in row.values() if result.contender.is_peer and result.seconds]
    return min(timed, key=lambda result: result.seconds, default=None)


def speedup(row: Row, contender: Contender) -> float | None:
    best, result = _best_peer(row), row.get(contender)
    return best.seconds / result.seconds if best and result and result.seconds else None


def _mean_speedup(rows: list[Row], contender: Contender) -> float | None:
    """None if any figure is lacking, since a mean over the rest would flatter."""
    speedups = []
    for row in rows:
        case = next(iter(row.values())).case
        only_form = contender.in_place and not case.workload.in_place_program  # FDTD is in place as it stands.
        speedups.append(speedup(row, CONTENDERS["exact"] if only_form else contender))
    return geometric_mean(speedups) if speedups and all(speedups) else None


def _rate(case: Case, seconds: float) -> float:
    return case.updates / seconds / 1e9


def _figure(case: Case, seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if case.times_a_call else f"{_rate(case, seconds):.2f}"


def _cell(result: Result | None) -> str:
    if result is None:
        return ""
    return _figure(result.case, result.seconds) if result.seconds else next(iter(result.failures.values())).status


def _cost_figure(cost: Cost) -> str:
    return str(cost.value) if isinstance(cost.value, Failure) else f"{cost.value:.3f} {cost.unit}"


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""
