"""Time a stencil beside plain NumPy, then heat a generated head phantom and leave a picture in demo-output/."""

import sys
import time
from pathlib import Path

import numpy as np
from phantom import TUMOUR, phantom

import hotloop
from hotloop.bioheat import Focus, Schedule, save, simulate

OUTPUT = Path("demo-output")
TISSUES = Path(__file__).with_name("tissues.csv")


def heat(u, steps, k):
    for _ in range(steps):
        u[1:-1, 1:-1] += k * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def compare_with_numpy(size=2000, steps=100):
    print(f"The heat equation on {size} x {size} points, {steps} steps")
    plain = np.random.default_rng(0).random((size, size))
    compiled = plain.copy()
    fast_heat = hotloop.stencil(heat)
    first_call = timed(fast_heat, plain.copy(), 1, 0.1)
    numpy_time = timed(heat, plain, steps, 0.1)
    hotloop_time = timed(fast_heat, compiled, steps, 0.1)
    print(f"  NumPy    {numpy_time:6.3f} s")
    print(f"  Hotloop  {hotloop_time:6.3f} s, {numpy_time / hotloop_time:.0f}x as fast (first call {first_call:.1f} s)")
    if plain.tobytes() != compiled.tobytes():
        sys.exit("  The results differ.")
    print("  The results are the same, bit for bit.")


def heat_phantom():
    print("Five minutes of focused heating in a head phantom, then three of cooling")
    start = time.perf_counter()
    result = simulate(
        phantom(),
        TISSUES,
        duration=480,
        focus=Focus(TUMOUR, width=18, peak=400),
        schedule=Schedule(times=[0, 300], scales=[1, 0]),
        probes=[TUMOUR, (88, 115, 80)],
    )
    summary = save(result, OUTPUT)
    print(f"  Peak {summary['peak_c']:.1f} C in the {summary['peak_tissue']}; took {time.perf_counter() - start:.1f} s")
    print(f"  The picture is {OUTPUT / 'slices.png'}")


if __name__ == "__main__":
    compare_with_numpy()
    heat_phantom()
