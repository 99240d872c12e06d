"""Plain CUDA, launched through CuPy: one thread a point, and one sweep through memory a step."""

from pathlib import Path

from benchmarks.gpu.contenders.stepping import stepper

SOURCE = Path(__file__).with_name("kernels.cu")
# Threads along x, y and z, for two and three axes.
BLOCKS = {
    "wide": {2: (256, 1, 1), 3: (128, 2, 1)},
    "square": {2: (32, 8, 1), 3: (32, 8, 1)},
    "deep": {2: (64, 8, 1), 3: (32, 4, 4)},
}


def prepare(case, arrays, variant, device):
    block = BLOCKS[variant][len(case.shape)]
    extents = (*reversed(case.shape), 1)[:3]
    grid = tuple(-(-extent // threads) for extent, threads in zip(extents, block, strict=True))
    names = ("fdtd_electric", "fdtd_magnetic") if case.workload.kind == "fdtd" else (case.workload.kind,)
    kernels = [device.xp.RawKernel(source(case.workload.dtype, extents), name) for name in names]

    def step(*arguments):
        for kernel in kernels:
            kernel(grid, block, arguments)

    return stepper(case, arrays, step)


def source(dtype, extents):
    """The kernels with their sizes as constants, which is how the other contenders compile too."""
    real = {"float32": "float", "float64": "double"}[dtype]
    return "using real = {};\nconstexpr int NX = {}, NY = {}, NZ = {};\n".format(real, *extents) + SOURCE.read_text()
