"""One set of sizes, from the first measurement to the verdicts, printed as it goes."""

from collections.abc import Sequence

from benchmarks.deadlines import Deadline
from benchmarks.gpu import targets
from benchmarks.gpu.cases import AVERAGED, NAMES, SIZE_SETS
from benchmarks.gpu.contenders import CONTENDERS, DEFAULT_CONTENDERS
from benchmarks.gpu.device import Device
from benchmarks.gpu.throughput import merge_variants, run_contenders
from benchmarks.isolation import Failure, Worker
from benchmarks.stencils import report
from benchmarks.verdicts import Verdict

BANDWIDTH_SECONDS = 30


def run_suite(
    deadline: Deadline,
    size_set: str = "standard",
    contenders: Sequence[str] = DEFAULT_CONTENDERS,
    workloads: Sequence[str] = NAMES,
    target: str = "cuda",
) -> list[Verdict]:
    device = Device(target)
    cases = [case for case in SIZE_SETS[size_set] if case.name in workloads or case.times_a_call]
    chosen = [c for c in CONTENDERS.values() if c.name in contenders and (device.is_cuda or c.name != "kernel")]
    has_targets = size_set == "standard" and device.is_cuda and set(DEFAULT_CONTENDERS) <= set(contenders)
    bandwidth = _copy_bandwidth(device, deadline)

    results = []
    for result in run_contenders(chosen, cases, device, deadline):
        print(report.result_line(result), flush=True)
        results.append(result)
    results = merge_variants(results)
    table = report.results_table(results, AVERAGED, "workloads")
    print(f"\n### {size_set}, target {target}, billion updates/s\n\n{table}\n", flush=True)

    verdicts = targets.judge_speed(results, bandwidth) if has_targets else []
    if checked := sum(len(result.variants) - len(result.failures) for result in results):
        verdicts.append(Verdict(f"Results at {size_set} sizes", "passed", f"{checked} checked and timed"))
    return verdicts + targets.judge_failures(results)


def _copy_bandwidth(device: Device, deadline: Deadline) -> float | Failure:
    with Worker() as worker:
        bandwidth = worker.call(min(deadline.seconds_left, BANDWIDTH_SECONDS), device.copy_bandwidth)
    figure = bandwidth if isinstance(bandwidth, Failure) else f"{bandwidth / 1e9:.0f} GB/s, read and written"
    print(f"Copy bandwidth: {figure}", flush=True)
    return bandwidth
