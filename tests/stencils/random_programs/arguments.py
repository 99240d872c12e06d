"""Random arguments for a random program."""

from dataclasses import dataclass

import numpy as np

from .programs import LONGEST_LOOP

_LONGEST = {1: (300,), 2: (30, 70), 3: (12, 14, 45), 4: (8, 8, 9, 30)}
_GUARD = 3  # elements on each side of an array, which show a stray write


@dataclass(frozen=True)
class Arguments:
    """A recipe, so that the plain function and the compiled one each get their own."""

    shape: tuple
    layouts: tuple  # for each array: C, F, rotated, strided, reversed, window, or (of `b`) same or overlapping
    scalars: tuple
    seed: int
    has_extremes: bool = False  # a few infinities, NaNs, subnormals and signed zeros

    def make(self, program):
        """The arguments, and the blocks of memory that they lie in."""
        generator = np.random.default_rng(self.seed)
        blocks, arrays = [], []

        def block(shape, dtype):
            values = generator.uniform(-1, 1, int(np.prod(shape)) + 2 * _GUARD)
            blocks.append({"f": values, "i": values * 100, "b": values > 0}[dtype[0]].astype(dtype))
            if self.has_extremes and dtype[0] == "f" and len(shape) == len(self.shape) and values.size > 50:
                tiny = np.finfo(dtype).smallest_subnormal
                blocks[-1][generator.integers(values.size, size=6)] = np.inf, -np.inf, np.nan, -0.0, 0.0, 5 * tiny
            return blocks[-1][_GUARD:-_GUARD].reshape(shape)

        for (array, dtype), layout in zip(program.arrays, self.layouts, strict=True):
            shape = [max(n - cut, 0) for n, cut in zip(self.shape, array.cuts, strict=True) if cut is not None]
            if layout in ("same", "overlapping"):
                first = arrays[0]
                shift = (layout == "overlapping") * first.itemsize
                start = first.ctypes.data - blocks[0].ctypes.data + shift
                is_shifted = shift and first.size
                arrays.append(np.ndarray(shape, first.dtype, blocks[0], start, first.strides) if is_shifted else first)
            elif layout == "F":
                arrays.append(block(shape[::-1], dtype).T)
            elif layout == "rotated":
                arrays.append(np.moveaxis(block(shape[1:] + shape[:1], dtype), -1, 0))
            elif layout == "strided":
                arrays.append(block([*shape[:-1], 2 * shape[-1]], dtype)[..., ::2])
            elif layout == "window":
                arrays.append(block([n + 2 for n in shape], dtype)[(slice(1, -1),) * len(shape)])
            else:
                arrays.append(np.flip(block(shape, dtype)) if layout == "reversed" else block(shape, dtype))
        return [*arrays, block([LONGEST_LOOP], "f4"), block([LONGEST_LOOP], "f8"), *self.scalars], blocks


def random_shape(random, rank, least=9):
    return tuple(random.randint(least, max(longest, least + 3)) for longest in _LONGEST[rank])


def tiny_shape(random, rank):
    """Smaller than a vector, and perhaps than the stencil."""
    return tuple(random.choice([0, 1, 2, 3, 3, 4, 4, 5, 6, 7]) for _ in range(rank))


def random_layouts(random, program):
    every = ["C", "F", "rotated", "strided", "reversed", "window"]
    options = random.choice([["C"], ["C"], ["C"], [random.choice(every)], every])
    layouts = [random.choice(options) for _ in program.arrays]
    if len(layouts) > 1 and program.arrays[1][0].name == "b" and random.random() < 0.1:
        layouts[1] = random.choice(["same", "overlapping"])
    return tuple(layouts)


def random_counts(random):
    return random.choice([0, 1, 2, 3, 4, 5, 6, 7, 8, LONGEST_LOOP]), random.choice([0, 1, 2, 3, 3])


def random_arguments(random, program):
    scalars = (random.randint(3, 9), random.randint(1, 3), random.uniform(0.1, 0.4))
    scalars += (random.random() < 0.5, random.randint(1, 2))
    shape = random_shape(random, program.rank)
    has_extremes = random.random() < 0.15 and not program.casts_floats
    return Arguments(shape, random_layouts(random, program), scalars, random.randrange(2**32), has_extremes)
