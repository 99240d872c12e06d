"""The workloads' sizes on a GPU."""

from benchmarks.stencils.workloads import ONE_SMALL_STEP, TIME_STEPPING, Case

BOXES = ("box27", "box125")
# jacobi2d_f64 is there for the bound. In the mean it would count the easiest stencil twice.
AVERAGED = (*TIME_STEPPING, "hdiff", *BOXES)
NAMES = ("jacobi2d_f64", *AVERAGED)


def _cases(plane: tuple[int, int], volume: tuple[int, int, int], steps: int) -> list[Case]:
    return [Case(name, plane if "2d" in name else volume, 1 if name == "hdiff" else steps) for name in NAMES]


SIZE_SETS = {
    "standard": _cases((8192, 8192), (512, 512, 512), 24),
    "odd": _cases((8011, 8423), (501, 523, 509), 25),
    "latency": [ONE_SMALL_STEP],
    "smoke": _cases((67, 285), (21, 27, 71), 7),
}


def small_case(case: Case) -> Case:
    """The same workload at a size that NumPy computes at once."""
    return next((small for small in SIZE_SETS["smoke"] if small.name == case.name), case)
