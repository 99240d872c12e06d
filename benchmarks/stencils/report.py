"""Results as progress lines, Markdown tables and JSON records."""

from dataclasses import asdict
from statistics import geometric_mean

from benchmarks.isolation import Failure
from benchmarks.stencils.contenders import CONTENDERS, Contender
from benchmarks.stencils.latency import Cost
from benchmarks.stencils.throughput import Result
from benchmarks.stencils.workloads import TIME_STEPPING, Case

Row = dict[Contender, Result]


def result_line(result: Result) -> str:
    variants = "; ".join(
        f"{variant} {_explained(outcome) if isinstance(outcome, Failure) else _figure(result.case, outcome)}"
        for variant, outcome in result.variants.items()
    )
    return f"{result.case.name:<11}{result.case.size:<24}{result.contender.title:<18}{variants}"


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


def results_table(results: list[Result]) -> str:
    rows: dict[Case, Row] = {}
    for result in results:
        rows.setdefault(result.case, {})[result.contender] = result
    contenders = [c for c in CONTENDERS.values() if any(c in row for row in rows.values())]
    ours = [contender for contender in contenders if not contender.is_peer]

    lines = [["Workload", "Size", *(c.title for c in contenders), "Best peer", *(f"{c.name} / best" for c in ours)]]
    for case, row in rows.items():
        best = _best_peer(row)
        figures = [_cell(row.get(contender)) for contender in contenders]
        ratios = [_times(_speedup(row, contender)) for contender in ours]
        lines.append([case.name, case.size, *figures, best.contender.title if best else "", *ratios])
    stepping = [row for case, row in rows.items() if case.name in TIME_STEPPING]
    means = [_times(_mean_speedup(stepping, contender)) for contender in ours]
    if any(means):
        lines.append(["Geometric mean", f"{len(stepping)} time-stepping", *[""] * (len(contenders) + 1), *means])

    notes = [
        f"- {result.contender.title} ({variant}) on {result.case.name}, {result.case.size}: {_explained(failure)}"
        for result in results
        for variant, failure in result.failures.items()
    ]
    return "\n".join([_markdown(lines), "", *notes]).rstrip()


def costs_table(costs: list[Cost]) -> str:
    by_name = sorted(costs, key=lambda cost: [other.name for other in costs].index(cost.name))
    return _markdown([["Cost", "Workload", "Measured"], *([c.name, c.workload, _cost_figure(c)] for c in by_name)])


def _best_peer(row: Row) -> Result | None:
    timed = [result for result in row.values() if result.contender.is_peer and result.seconds]
    return min(timed, key=lambda result: result.seconds, default=None)


def _speedup(row: Row, contender: Contender) -> float | None:
    best, result = _best_peer(row), row.get(contender)
    return best.seconds / result.seconds if best and result and result.seconds else None


def _mean_speedup(rows: list[Row], contender: Contender) -> float | None:
    """None if any figure is lacking, since a mean over the rest would flatter."""
    speedups = []
    for row in rows:
        case = next(iter(row.values())).case
        only_form = contender.in_place and not case.workload.in_place_program  # FDTD is in place as it stands.
        speedups.append(_speedup(row, CONTENDERS["exact"] if only_form else contender))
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
    return _explained(cost.value) if isinstance(cost.value, Failure) else f"{cost.value:.3f} {cost.unit}"


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def _explained(failure: Failure) -> str:
    return f"{failure.status} ({' '.join(failure.cause.split())[:300]})"


def _markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
