"""np.dot, np.einsum and their kin, as products and sums. They are for short axes, such as a lattice's directions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from hotloop.errors import InputError, UnsupportedError
from hotloop.stencils.program import MOST_COMPONENTS
from hotloop.stencils.reader.arithmetic import promoted
from hotloop.stencils.reader.reductions import as_array, reduced
from hotloop.stencils.reader.values import Operations, View

Labels = Sequence[Hashable]


def _contract(operations: Operations, arrays: Sequence[View], inputs: Sequence[Labels], output: Labels) -> Any:
    """Multiplies along the axes that share a label, and sums over those that the output leaves out."""
    summed = [label for label in dict.fromkeys(x for labels in inputs for x in labels) if label not in output]
    every, dtype, factors = [*summed, *output], promoted(arrays), []
    for array, labels in zip(arrays, inputs, strict=True):
        in_order = array.transpose([labels.index(label) for label in every if label in labels])
        factors.append(in_order[(*(slice(None) if label in labels else None for label in every), ...)])
    is_matrix_product = all({*output} - {*labels} for labels in inputs)
    terms = reduce(operator.mul, factors[1:], factors[0].astype(dtype, copy=False))
    if is_matrix_product and any(length > MOST_COMPONENTS for length in terms.shape[: len(summed)]):
        raise UnsupportedError(
            f"A product of matrices can be compiled only over an axis of up to {MOST_COMPONENTS}. "
            "Do it outside the compiled function."
        )
    return reduced(np.add, operations, terms, tuple(range(len(summed))), dtype)


def _check_lengths(first: Any, second: Any) -> None:
    if first != second:
        raise InputError(f"Axes of lengths {first} and {second} cannot be multiplied and summed.")


def _tensordot(operations: Operations, a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(operations, a), as_array(operations, b)
    pair = axes if isinstance(axes, tuple | list) else (range(-operator.index(axes), 0), range(operator.index(axes)))
    ours, theirs = (normalize_axis_tuple(each, x.ndim) for each, x in zip(pair, (a, b), strict=True))
    _check_lengths(len(ours), len(theirs))
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for mine, other in zip(ours, theirs, strict=True):
        _check_lengths(a.shape[mine], b.shape[other])
        right[other] = mine
    total = _contract(operations, [a, b], [left, right], [label for label in left + right if label not in ours])
    return as_array(operations, total)


def _dot(operations: Operations, a: Any, b: Any) -> Any:
    a, b = as_array(operations, a), as_array(operations, b)
    total = _tensordot(operations, a, b, (-1, max(b.ndim - 2, 0)) if a.ndim and b.ndim else 0)
    return total if total.ndim else total[()]


def matmul(operations: Operations, a: Any, b: Any) -> Any:
    a, b = as_array(operations, a), as_array(operations, b)
    if not a.ndim or not b.ndim:
        raise InputError("`@` needs arrays, not numbers. Use `*`.")
    if min(a.ndim, b.ndim) == 1:
        return _dot(operations, a, b)
    _check_lengths(a.shape[-1], b.shape[-2])
    return _einsum(operations, "...ij,...jk->...ik", a, b)


def _einsum(operations: Operations, subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise UnsupportedError("np.einsum can be compiled only with its subscripts as a string.")
    arrays = [as_array(operations, operand) for operand in operands]
    np.einsum(subscripts, *(np.ones((1,) * array.ndim) for array in arrays))  # NumPy finds what is wrong with them
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")

    def labels(text: str, rank: int) -> list[Hashable]:
        before, dots, after = text.partition("...")
        return [*before, *range(len(before + after) - rank if dots else 0, 0), *after]

    inputs = [labels(text, array.ndim) for text, array in zip(given.split(","), arrays, strict=True)]
    wanted = wanted if arrow else "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    spread = max(sum(isinstance(label, int) for label in each) for each in inputs)
    output = labels(wanted, len(wanted.replace("...", "")) + spread)
    if any(len({*each}) < len(each) for each in inputs) or (len(inputs) == 1 and len(output) == len(inputs[0])):
        raise UnsupportedError("np.einsum cannot be compiled for a diagonal or a transpose. Use indices or `.T`.")
    return _contract(operations, arrays, inputs, output)


PRODUCTS: dict[Any, Callable[..., Any]] = {
    np.dot: _dot,
    np.tensordot: _tensordot,
    np.matmul: matmul,
    np.einsum: _einsum,
}
