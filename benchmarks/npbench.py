"""Times NPBench's NumPy kernels, compiled unchanged, beside NPBench's own Numba and JAX versions.

Each version runs alone in its own process. A time is the best of up to five calls after the first, on fresh copies of
the inputs; JAX's are on its device already. Hotloop's results must match NumPy's, on NPBench's inputs and on perturbed
ones. A peer that fails or disagrees is left out. The exit status is 1 if Hotloop fails or is wrong.

example:
  python -m benchmarks.npbench npbench --preset S -k adi vadv
"""

import argparse
import copy
import importlib.util
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import hotloop
from benchmarks.isolation import Failure, isolated
from benchmarks.markdown import markdown_table
from benchmarks.options import Parser

KERNELS = [
    *("jacobi_1d", "jacobi_2d", "heat_3d", "fdtd_2d", "hdiff", "vadv"),
    *("adi", "deriche", "seidel_2d", "cavity_flow", "channel_flow"),
]
PEERS = ["numba_n", "numba_np", "jax"]
REPEATS, ENOUGH_SECONDS = 5, 1.0


@dataclass(frozen=True)
class Kernel:
    checkout: Path
    name: str
    preset: str

    @property
    def info(self) -> dict[str, Any]:
        return json.loads((self.checkout / "bench_info" / f"{self.name}.json").read_text())["benchmark"]

    def function(self, version: str, name: str = "") -> Callable[..., Any]:
        stem = "_".join(filter(None, [self.info["module_name"], version]))
        path = self.checkout / "npbench" / "benchmarks" / self.info["relative_path"] / f"{stem}.py"
        spec = importlib.util.spec_from_file_location(stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, name or self.info["func_name"])

    def arguments(self) -> list[Any]:
        values, setup = dict(self.info["parameters"][self.preset]), self.info["init"]
        made = self.function("", setup["func_name"])(*(values[name] for name in setup["input_args"]))
        values.update(zip(setup["output_args"], made if len(setup["output_args"]) > 1 else [made], strict=True))
        return [values[name] for name in self.info["input_args"]]


def _arrays(*values: Any) -> list[np.ndarray]:
    flat = [item for value in values for item in (value if isinstance(value, tuple | list) else [value])]
    return [np.asarray(item) for item in flat if item is not None]


def _outcome(function: Callable[..., Any], arguments: list[Any]) -> list[np.ndarray]:
    arguments = copy.deepcopy(arguments)
    return _arrays(function(*arguments), arguments)


def _as_it_is(value: Any) -> Any:
    return value


def measure(kernel: Kernel, version: str) -> tuple[float, list[np.ndarray]]:
    """The best time, and the arrays that a call leaves."""
    place = finish = _as_it_is
    if version == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        place, finish = jax.device_put, jax.block_until_ready
    function = hotloop.stencil(kernel.function("numpy")) if version == "hotloop" else kernel.function(version)
    inputs, times = kernel.arguments(), []
    while len(times) <= REPEATS and sum(times[version != "numpy" :]) < ENOUGH_SECONDS:
        arguments = finish([place(value.copy()) if isinstance(value, np.ndarray) else value for value in inputs])
        start = time.perf_counter()
        result = finish(function(*arguments))
        times.append(time.perf_counter() - start)
    return min(times), _arrays(result) if version == "jax" else _arrays(result, arguments)


def is_exact_when_perturbed(kernel: Kernel) -> bool:
    """Some of NPBench's inputs are fixed points, which would hide a fault."""
    random = np.random.default_rng(0)
    inputs = [
        value + (1e-3 * random.random(value.shape)).astype(value.dtype) if isinstance(value, np.ndarray) else value
        for value in kernel.arguments()
    ]
    plain = kernel.function("numpy")
    return _are_equal(_outcome(hotloop.stencil(plain), inputs), _outcome(plain, inputs))


def _are_equal(got: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(got, expected, strict=True))


def _are_among(got: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    return all(any(_is_close(a, b) for b in expected) for a in got)


def _share_one(got: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    """JAX's versions return what NumPy's write in place, and some their work arrays too, or only a count."""
    return any(_is_close(a, b) for a in got for b in expected)


def _is_close(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-6)


def _times(kernel: Kernel, peers: list[str]) -> dict[str, float | Failure]:
    reference = isolated(measure, kernel, "numpy")
    if isinstance(reference, Failure):
        sys.exit(f"{kernel.name}: {reference}")
    times: dict[str, float | Failure] = {"numpy": reference[0]}
    for version in ["hotloop", *peers]:
        outcome = isolated(measure, kernel, version)
        agrees = {"hotloop": _are_equal, "jax": _share_one}.get(version, _are_among)
        if isinstance(outcome, Failure):
            times[version] = outcome
        else:
            times[version] = outcome[0] if agrees(outcome[1], reference[1]) else Failure("wrong", "it is not NumPy's")
    if isolated(is_exact_when_perturbed, Kernel(kernel.checkout, kernel.name, "S")) is not True:
        times["hotloop"] = Failure("wrong", "it is not NumPy's on perturbed inputs")
    return times


def main() -> int:
    options = _parse_options()
    lines, ratios = [["Kernel", "numpy", "hotloop", *options.peers, "Over the best"]], []
    for name in options.kernels:
        times = _times(Kernel(options.checkout, name, options.preset), options.peers)
        cells = [each.status if isinstance(each, Failure) else f"{each * 1e3:,.2f} ms" for each in times.values()]
        ours = times.pop("hotloop")
        if isinstance(ours, Failure):
            sys.exit(f"{name}: {ours}")
        ratios.append(min(each for each in times.values() if not isinstance(each, Failure)) / ours)
        lines.append([name, *cells, f"{ratios[-1]:.2f}"])
        print(*lines[-1], sep="  ", flush=True)
    print(f"\n{markdown_table(lines)}\n\nGeometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    return 0


def _parse_options() -> argparse.Namespace:
    parser = Parser("python -m benchmarks.npbench", __doc__)
    parser.add_argument("checkout", type=Path, help="a clone of spcl/npbench")
    parser.add_names("--kernels", KERNELS, KERNELS, "default: all")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="besides NumPy (default: all)")
    parser.add_argument("--preset", choices=["S", "M", "L", "paper"], default="L")
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
