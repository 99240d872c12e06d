"""Time a stencil beside plain NumPy, then heat a generated head phantom and leave a picture in demo-output/."""

import sys
import time
from pathlib import Path

import numpy as np

import hotloop
from hotloop.bioheat import Focus, Schedule, Tissue, save, simulate

OUTPUT = Path("demo-output")

# Name, labels, kg/m3, J/kg/K, W/m/K, perfusion in 1/s, metabolic heat in W/m3: typical round values.
TISSUES = [
    Tissue("scalp", [1], 1100, 3400, 0.37, 0.002, 1800),
    Tissue("skull", [2], 1900, 1300, 0.32, 0.0003, 300),
    Tissue("fluid", [3], 1000, 4100, 0.57),
    Tissue("brain", [4], 1040, 3650, 0.51, 0.009, 11000),
    Tissue("tumour", [5], 1050, 3700, 0.55, 0.002, 5000),
]
TUMOUR = (88, 100, 80)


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


def phantom():
    """Nested ellipsoids in voxels of 1 mm, with two ventricles and a tumour."""
    x, y, z = np.ogrid[:132, :156, :124]

    def ellipsoid(centre, radii):
        return sum(((axis - c) / r) ** 2 for axis, c, r in zip((x, y, z), centre, radii, strict=True)) <= 1

    labels = np.zeros((x.size, y.size, z.size), np.uint8)
    for label, depth in enumerate([0, 5, 11, 14], start=1):
        labels[ellipsoid((66, 78, 62), (63 - depth, 75 - depth, 59 - depth))] = label
    for side in (57, 75):
        labels[ellipsoid((side, 76, 68), (5, 26, 14))] = 3
    labels[ellipsoid(TUMOUR, (10, 12, 9))] = 5
    return labels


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
