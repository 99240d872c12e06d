"""Times Hotloop's stencils beside Numba, Devito, pystencils, Halide and JAX.

Figures are billions of point updates a second, the best of several repeats of each contender's best variant. Every
contender runs alone in its own process and is checked against NumPy at the timed size: exact Hotloop bit for bit, the
rest to a tolerance on a sample of points. NumPy's results are kept under build/ for later runs. The exit status is 1
if Hotloop fails or is wrong; a peer that is missing or fails is only reported.

size sets:
  standard  large grids, and the cost of one step on 64x64
  odd       large, odd, non-cubic grids and odd step counts
  cache     grids that fit in cache, beside Numba unless --contenders names others
  latency   importing, the first call beyond a later one, one small step, and extra memory
  exported  exported C beside the call, at the example's size and at an odd one
  smoke     tiny grids, to see that every contender builds and is right

example:
  python -m benchmarks.stencils -w heat3d -c exact --no-check
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.isolation import Failure, limit_threads, usable_cores
from benchmarks.options import Parser
from benchmarks.stencils import exported, report
from benchmarks.stencils.contenders import CONTENDERS
from benchmarks.stencils.latency import Cost, measure_costs
from benchmarks.stencils.measure import Settings
from benchmarks.stencils.throughput import Result, run_case
from benchmarks.stencils.workloads import SIZE_SETS, Case

CACHE_CONTENDERS = ("exact", "fast", "in-place", "numba")


def main() -> int:
    options = _parse_options()
    threads = options.threads or usable_cores()
    limit_threads(threads)
    settings = Settings(options.threads, options.repeats, options.check)
    tables, records, failed = [], {}, False
    for size_set in options.sizes:
        if size_set == "latency":
            costs = _run_latency(options, settings)
            tables.append(f"### latency, {threads} threads\n\n{report.costs_table(costs)}")
            records[size_set] = [asdict(cost) for cost in costs]
            failed |= any(isinstance(cost.value, Failure) for cost in costs if not cost.is_peer)
        elif size_set == "exported":
            pairs = exported.measure_all(options.workloads, settings)
            tables.append(f"### exported, {threads} threads, billion updates/s\n\n{exported.table(pairs)}")
            records[size_set] = [asdict(pair) for pair in pairs]
            failed |= not all(pair.is_same for pair in pairs)
        else:
            results = _run_size_set(size_set, options, settings)
            tables.append(f"### {size_set}, {threads} threads, billion updates/s\n\n{report.results_table(results)}")
            if notes := report.failure_notes(results):
                tables.append(notes)
            records[size_set] = [report.result_record(result) for result in results]
            failed |= any(result.failures for result in results if not result.contender.is_peer)
        if options.json:
            options.json.write_text(json.dumps({"threads": threads, "checked": options.check, **records}, indent=1))
    print("", *tables, sep="\n\n")
    return int(failed)


def _run_size_set(size_set: str, options: argparse.Namespace, settings: Settings) -> list[Result]:
    names = options.contenders or (CACHE_CONTENDERS if size_set == "cache" else CONTENDERS)
    results = []
    for case in _chosen_cases(size_set, options):
        for result in run_case(case, [CONTENDERS[name] for name in names], settings):
            print(report.result_line(result), flush=True)
            results.append(result)
    return results


def _run_latency(options: argparse.Namespace, settings: Settings) -> list[Cost]:
    costs = []
    for cost in measure_costs(_chosen_cases("standard", options), settings):
        print(report.cost_line(cost), flush=True)
        costs.append(cost)
    return costs


def _chosen_cases(size_set: str, options: argparse.Namespace) -> list[Case]:
    return [case for case in SIZE_SETS[size_set] if case.name in options.workloads]


def _parse_options() -> argparse.Namespace:
    parser = Parser("python -m benchmarks.stencils", __doc__)
    parser.add_names("--sizes", [*SIZE_SETS, "latency", "exported"], ["standard"], "default: standard")
    workloads = [case.name for case in SIZE_SETS["standard"]]
    parser.add_names("--workloads", workloads, workloads, "default: all")
    parser.add_names("--contenders", list(CONTENDERS), None, "the first three are Hotloop; default: all")
    parser.add_argument("-t", "--threads", type=int, metavar="N", help="default: the cores this process may use")
    parser.add_argument("-r", "--repeats", type=int, default=3, metavar="N", help="least timed runs (default: 3)")
    parser.add_argument("--no-check", dest="check", action="store_false", help="skip the comparison with NumPy")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every variant's figure to FILE")
    options = parser.parse_args()
    if options.repeats < 1 or (options.threads is not None and options.threads < 1):
        parser.error("--threads and --repeats must be at least 1")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"no folder {options.json.parent} for --json")
    return options


if __name__ == "__main__":
    sys.exit(main())
