"""Times stencils on MPI ranks of one thread each, beside one process with as many threads.

The two take turns, and their results are compared bit for bit. Memory is the peak beyond that of the interpreter.
"""

import json
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import hotloop
from benchmarks.markdown import markdown_table
from benchmarks.options import Parser
from benchmarks.stencils.workloads import SIZE_SETS, Case
from hotloop.targets.ranks import lasting

NAMES = ("heat3d", "heat3d_f32", "wave3d", "jacobi2d")
CALLS = 5


def _arrays(case: Case, is_distributed: bool) -> list:
    """Filled a plane at a time, so that no rank ever holds the whole."""
    arrays = []
    for seed, scale in [(0, 1), (0, 1), *[(1, 0.08)] * (case.workload.kind == "wave")]:
        array = (hotloop.mpi.zeros if is_distributed else np.zeros)(case.shape, case.workload.dtype)
        block, (planes, *rest) = (array.local, array.region) if is_distributed else (array, [slice(0, case.shape[0])])
        for plane in range(planes.start, planes.stop):
            block[plane - planes.start] = np.random.default_rng([seed, plane]).random(case.shape[1:])[*rest] * scale
        arrays.append(array)
    return arrays


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _measure(case: Case, threads: int) -> None:
    ranks, sent = lasting(), []
    post, idle = ranks.post, _peak_bytes()
    ranks.post = lambda sends, receives: (sent.extend(a.nbytes for a in sends.values()), post(sends, receives))[1]
    arrays, function = _arrays(case, ranks.size > 1), hotloop.stencil(case.workload.program, threads=threads)
    times = []
    for _ in range(1 + CALLS):
        sent.clear()
        ranks.share(None)
        began = time.perf_counter()
        field = function(*arrays, case.steps)
        times.append(time.perf_counter() - began)
    block = getattr(field, "local", field)
    bits = sum(int(plane.view(f"u{block.itemsize}").sum(dtype=np.uint64)) for plane in block)
    reports = ranks.share((times[1:], _peak_bytes() - idle, bits, sum(sent), len(sent)))
    times, memory, bits, sizes, counts = zip(*reports, strict=True)
    if not ranks.rank:
        print(json.dumps([np.max(times, axis=0).min(), max(memory), sum(bits) % 2**64, max(sizes), max(counts)]))


def _run(case: Case, ranks: int, threads: int) -> list:
    mpiexec = shutil.which("mpiexec", path=str(Path(sys.executable).parent)) or "mpiexec"
    job = json.dumps([case.name, case.shape, case.steps, threads])
    command = [*[mpiexec, "-n", str(ranks)] * (ranks > 1), sys.executable, "-m", __spec__.name, "--job", job]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> int:
    parser = Parser("python -m benchmarks.stencils.ranks", __doc__)
    parser.add_names("--sizes", ["standard", "odd", "smoke"], ["standard", "odd"], "default: standard and odd")
    parser.add_names("--workloads", NAMES, NAMES, "default: all")
    parser.add_argument("-n", "--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2, help="turns that each takes (default: 2)")
    parser.add_argument("--job", help="used by the benchmark itself")
    options = parser.parse_args()
    if options.job:
        name, shape, steps, threads = json.loads(options.job)
        _measure(Case(name, tuple(shape), steps), threads)
        return 0
    count = options.ranks
    lines = [["Workload", "Size", "Threads, s", "Ranks, s", "Speed", "Memory over a share", "MB sent", "Messages"]]
    for case in (case for name in options.sizes for case in SIZE_SETS[name] if case.name in options.workloads):
        rounds = [(_run(case, 1, count), _run(case, count, 1)) for _ in range(options.rounds)]
        (alone, whole, bits, *_), (across, own, own_bits, size, messages) = map(min, zip(*rounds, strict=True))
        if bits != own_bits:
            sys.exit(f"{case.name}: the ranks' result differs")
        figures = f"{alone:.3f} {across:.3f} {alone / across:.0%} {own * count / whole:.2f} {size / 1e6:.0f} {messages}"
        lines.append([case.name, case.size, *figures.split()])
        print(*lines[-1], sep="  ", flush=True)
    print(f"\n{markdown_table(lines)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
