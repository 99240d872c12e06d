"""The speeds that Hotloop aims for on an H100, and whether a run reached them."""

from statistics import geometric_mean

from benchmarks.gpu.cases import AVERAGED
from benchmarks.gpu.contenders import DEFAULT_FORM, PEERS
from benchmarks.isolation import Failure
from benchmarks.stencils.report import Row, rows_by_case, speedup
from benchmarks.stencils.throughput import Result
from benchmarks.verdicts import Verdict

BYTES_A_POINT = 16  # One float64 read and one written: the least for a kernel that takes one step a sweep.
TIMES_THE_BOUND = {"jacobi2d_f64": ("2-D 5-point", 3.0), "heat3d": ("3-D 7-point", 1.5)}
MEAN_SPEEDUP = 2.0


def judge_speed(results: list[Result], bandwidth: float | Failure) -> list[Verdict]:
    rows = {case.name: row for case, row in rows_by_case(results).items()}
    return [*(_against_bound(name, rows.get(name, {}), bandwidth) for name in TIMES_THE_BOUND), *_against_peers(rows)]


def judge_failures(results: list[Result]) -> list[Verdict]:
    """A verdict for each way in which a contender gave no figure. A peer may fail, but nobody may be wrong."""
    groups: dict[tuple, list[tuple[str, Failure]]] = {}
    for result in results:
        for variant, failure in result.failures.items():
            groups.setdefault((result.contender, variant, failure.status), []).append((result.case.name, failure))
    verdicts = []
    for (contender, variant, status), failures in groups.items():
        outcome = "wrong" if status == "wrong" else "skipped" if contender.is_peer else "failed"
        subject = f"{contender.title} ({variant})" if contender.is_peer else contender.title
        reason = f"on {', '.join(name for name, _ in failures)}: {failures[0][1]}"
        verdicts.append(Verdict(subject, outcome, f"{len(failures)} without a figure", reason))
    return verdicts


def _against_bound(name: str, row: Row, bandwidth: float | Failure) -> Verdict:
    title, target = TIMES_THE_BOUND[name]
    subject = f"{title}: {target:g}x the bandwidth bound"
    result = row.get(DEFAULT_FORM)
    if isinstance(bandwidth, Failure):
        return Verdict(subject, "skipped", reason=f"the copy bandwidth: {bandwidth}")
    if not result or not result.seconds:
        return Verdict(subject, "skipped", reason=f"Hotloop has no figure for {name}")
    rate, bound = result.case.updates / result.seconds, bandwidth / BYTES_A_POINT
    figure = f"{rate / bound:.2f}x ({rate / 1e9:.0f} over {bound / 1e9:.0f} billion/s)"
    return Verdict(subject, "met" if rate >= target * bound else "missed", figure)


def _against_peers(rows: dict[str, Row]) -> list[Verdict]:
    subjects = f"Geometric mean: {MEAN_SPEEDUP:g}x the best peer", "None slower than the best peer"
    speedups = {name: speedup(rows.get(name, {}), DEFAULT_FORM) for name in AVERAGED}
    if lacking := [name for name, ratio in speedups.items() if not ratio]:  # A mean over the rest would flatter.
        return [Verdict(subject, "skipped", reason=f"no ratio for {', '.join(lacking)}") for subject in subjects]
    absent = [p.title for p in PEERS if not all(p in rows[name] and rows[name][p].seconds for name in AVERAGED)]

    def verdict(subject: str, reached: bool, figure: str) -> Verdict:
        if reached and absent:  # Another peer could only lower the ratios, so a miss stands.
            return Verdict(subject, "unproven", figure, f"figures are lacking for {', '.join(absent)}")
        return Verdict(subject, "met" if reached else "missed", figure)

    mean, worst = geometric_mean(speedups.values()), min(speedups, key=speedups.get)
    return [
        verdict(subjects[0], mean >= MEAN_SPEEDUP, f"{mean:.2f}x over {len(speedups)} workloads"),
        verdict(subjects[1], speedups[worst] >= 1, f"{speedups[worst]:.2f}x at worst, on {worst}"),
    ]
