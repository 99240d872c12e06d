"""NumPy's result for a case, kept as a hash and a sample, and the checks against it."""

import hashlib
import inspect
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.stencils import programs
from benchmarks.stencils.inputs import Inputs

# NumPy takes longer than all the repeats of a peer, and always gives the same result.
SAVED_REFERENCES = Path(__file__).parents[2] / "build" / "stencil-references"
SAMPLE_POINTS = 50_000


class WrongResultError(Exception):
    pass


@dataclass(frozen=True)
class Reference:
    digest: str
    sample: np.ndarray
    steps: int

    def check_bits(self, arguments: list) -> None:
        if _digest(arguments) != self.digest:
            raise WrongResultError("the arrays differ from NumPy's bits")

    def check_close(self, field: np.ndarray) -> None:
        check_close(_sample(field), self.sample, self.steps, "NumPy")


def check_close(field: np.ndarray, expected: np.ndarray, steps: int, source: str) -> None:
    """Takes NumPy or CuPy arrays. `source` names who computed `expected`."""
    # Rounding errors add up like a random walk.
    tolerance = 200 * float(np.finfo(expected.dtype).eps) * math.sqrt(steps) * float(abs(expected).max())
    error = float(abs(field - expected).max())
    if not error <= tolerance:
        raise WrongResultError(f"{error:.3g} from the result of {source}, where {tolerance:.3g} is allowed")


def numpy_reference(inputs: Inputs, in_place: bool) -> Reference:
    recipe = (inputs.case, inputs.case.workload.dtype, inputs.case.workload.kind, in_place, np.__version__)
    sources = map(inspect.getsource, (programs, inspect.getmodule(Inputs), inspect.getmodule(Reference)))
    file = SAVED_REFERENCES / f"{hashlib.sha256(repr((*recipe, *sources)).encode()).hexdigest()[:24]}.npz"
    if not file.exists():
        program, arguments = inputs.program_call(in_place)
        sample = _sample(program(*arguments))
        file.parent.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(".part.npz")
        np.savez(unfinished, digest=_digest(arguments), sample=sample)
        unfinished.replace(file)
    with np.load(file) as saved:
        return Reference(str(saved["digest"]), saved["sample"], inputs.case.steps)


def check_normal(field: np.ndarray) -> None:
    """Subnormals and infinities run at other speeds, so a timing that has drifted into them is void."""
    magnitudes = np.abs(_sample(field))
    subnormal = (magnitudes > 0) & (magnitudes < np.finfo(magnitudes.dtype).smallest_normal)
    if subnormal.any() or not np.isfinite(magnitudes).all():
        raise WrongResultError("the repeats drifted into subnormals, infinities or NaN")


def _sample(field: np.ndarray) -> np.ndarray:
    field = np.asarray(field)
    return field[tuple(np.random.default_rng(1).integers(field.shape, size=(SAMPLE_POINTS, field.ndim)).T)]


def _digest(arguments: list) -> str:
    digest = hashlib.sha256()
    for argument in arguments:
        digest.update(np.ascontiguousarray(argument))
    return digest.hexdigest()
