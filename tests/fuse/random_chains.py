"""Seeded chains of CUDA kernels in a time loop. No kernel has a race or leaves its arrays, at any size from 3 up."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence

_AXES, _SIZES = "ijk", ("nx", "ny", "nz")
_BLOCKS = {
    1: [(32,), (7,), (256,)],
    2: [(32, 8), (16, 16), (5, 3), (64, 1)],
    3: [(8, 4, 2), (32, 2, 1), (3, 3, 3)],
}
_USUAL = {1: (300, 700), 2: (20, 70), 3: (12, 36)}

SHARED = """\
struct Weights { float a; double b; int c; };
__constant__ float table[4] = {0.5f, 0.25f, -0.125f, 0.3f};
template <class T> __device__ T blend(T a, T b) { if (a > b) return a * T(0.5); return (a + b) * T(0.3); }
__device__ inline int clamped(int i, int n) { return i < 0 ? 0 : i >= n ? n - 1 : i; }
"""


class Chain:
    """`text` defines `name()`, which runs the chain at a usual size and then at others, and reports each run."""

    def __init__(self, seed: int) -> None:
        self.name, self._random = f"chain{seed}", random.Random(seed)
        pick = self._pick
        self._rank = rank = pick(1, 2, 2, 2, 3)
        self._axes, self._sizes = _AXES[:rank], _SIZES[:rank]
        self._is_constant = self._chance(0.35)
        self._layout = pick("plain", "plain", "padded", "planes", "vectors", *["nested"] * 2 * self._is_constant)
        real = pick("float", "double")
        self._types = dict.fromkeys("abcde"[: pick(2, 3, 4, 5)], real)
        if self._chance(0.3):
            self._types[pick(*self._types)] = pick("int", "unsigned", "float", "double")
        self._usual = [self._random.randint(*_USUAL[rank]) for _ in range(rank)]
        if self._chance(0.15):
            self._usual[self._random.randrange(rank)] = pick(3, 4, 5)
        self._kernels: list[str] = []
        self._last = pick(*self._types)
        kinds: list[Callable[[], list[str]]] = [self._stencil] * 6 + [self._copy, self._whole] * 2
        kinds += [self._boundary, self._boundary, self._colours, self._strided, self._swap]
        kinds += [self._recurrence, self._columns] * (rank > 1)
        self._has_one_block = rank > 1 and self._chance(0.15)
        if self._has_one_block:
            kinds = [self._recurrence, self._recurrence, self._sweep, self._columns]
        elif self._chance(0.3):  # these often become one kernel, with second buffers
            kinds = [self._stencil, self._stencil, self._copy, self._boundary]
        steps = [line for _ in range(pick(2, 2, 3, 3, 4)) for line in pick(*kinds)()]
        text = "\n".join([f"// {self.name}", *self._head(), *self._kernels, *self._host(steps)])
        own = r"k\d+|run" + "|n[xyz]|pitch" * self._is_constant
        self.text = re.sub(rf"\b({own})\b", rf"\1_of{seed}", text)

    def _pick(self, *options):
        return self._random.choice(options)

    def _chance(self, likelihood: float) -> bool:
        return self._random.random() < likelihood

    def _head(self) -> list[str]:
        sizes = [f"const int {name} = {size};" for name, size in zip(self._sizes, self._usual, strict=True)]
        return [*sizes, "const int pitch = nx + 3;"] if self._is_constant else []

    @property
    def _extents(self) -> list[str]:
        return ["pitch" if self._layout == "padded" else "nx", *self._sizes[1:]]

    @property
    def _count(self) -> str:
        return " * ".join([*self._extents, *["2"] * (self._layout in ("planes", "vectors"))])

    def _pointer(self, array: str, name: str) -> str:
        rows = "".join(f"[{size}]" for size in reversed(self._sizes[:-1])) if self._layout == "nested" else ""
        return f"{self._types[array]} (*{name}){rows}" if rows else f"{self._types[array]} *{name}"

    def _at(self, array: str, point: Sequence[str], component: int = 0) -> str:
        if self._layout == "nested":
            return array + "".join(f"[{each}]" for each in reversed(point))
        index = f"({point[-1]})"
        for each, extent in list(zip(point, self._extents, strict=True))[-2::-1]:
            index = f"({index} * {extent} + ({each}))"
        if self._layout == "planes":
            index += f" + {component} * {' * '.join(self._extents)}"
        return f"{array}[{index} * 2 + {component}]" if self._layout == "vectors" else f"{array}[{index}]"

    def _value(self, array: str, loads: Sequence[str]) -> str:
        """It stays small, so that no difference is lost in an infinity."""
        terms = []
        for load in loads:
            other = self._pick(*loads)
            forms = [f"0.2f * {load}"] * 4 + [
                f"{load} * w.a",
                f"w.b * {load}",
                f"table[{self._pick(0, 1, 2)}] * {load}",
            ]
            forms += [f"blend<double>({load}, {other})", f"sqrtf(fabsf((float){load}))", f"0.01f * {self._axes[-1]}"]
            forms += [f"({load} > 1 ? 0.1f * {other} : 0.5f)", f"{load} / (2.0f + {other} * {other})"]
            forms += [f"0.02f * step * {load}"]
            terms.append(self._pick(*forms))
        total = " + ".join(terms) if self._chance(0.7) else f"0.3f * ({' - '.join(terms)})"
        return total if self._types[array] in ("float", "double") else f"((int)(7 * ({total})) + w.c) & 15"

    def _kernel(
        self, lows: Sequence[int], ends: dict[str, str], body: Sequence[str], style: str = "", counter: str = ""
    ) -> list[str]:
        """Runs the body for each point of a box, and gives the launch."""
        style = style or self._pick("grid", "grid", "grid", "grid", "offset", "flat", "loop", "stride", "turned")
        box = [(axis, low, end) for (axis, end), low in zip(ends.items(), lows, strict=True)]
        if style == "loop" and len(box) > 1:
            axis, low, end = box.pop()
            body = [f"for (int {axis} = {low}; {axis} < {end}; {axis}++) {{", *body, "}"]
        box = box[::-1] if style == "turned" else box
        tests = [test for axis, low, end in box for test in [f"{axis} >= {low}"] * (low > 0) + [f"{axis} < {end}"]]
        counts, lines = [end for _, _, end in box], []
        blocks = _BLOCKS[1 if style in ("flat", "stride") else len(box) or 1]
        block = blocks[0] if self._has_one_block or self._chance(0.5) else self._pick(*blocks)
        is_spelled = style != "stride" and self._chance(0.1)
        widths = block if is_spelled else [f"blockDim.{each}" for each in "xyz"]
        numbers = [f"blockIdx.{each} * {width} + threadIdx.{each}" for each, width in zip("xyz", widths, strict=False)]
        is_whole = style in ("grid", "turned") and box and not is_spelled and not self._has_one_block
        alone = (
            self._pick("threadIdx", "blockIdx", *[""] * 8)
            if is_whole and self._rank > 1 and "*" not in counts[0]
            else ""
        )
        if alone:  # one block, or blocks of one thread, along the first axis
            numbers[0], block = f"{alone}.x", (1 if alone == "blockIdx" else 128, *[1] * len(block[1:]))
        if style in ("flat", "stride") and box:
            total, rest = " * ".join(f"({end})" for end in counts), "t"
            for axis, _, end in box:
                lines.append(f"int {axis} = {rest}{f' % ({end})' * (axis != box[-1][0])};")
                rest += f" / ({end})"
            counts = [total if style == "flat" else "90"]
            opening = f"int t = {numbers[0]}; if (t < {total}) {{"
            if style == "stride":
                opening = f"for (int t = {numbers[0]}; t < {total}; t += blockDim.x * gridDim.x) {{"
            lines = [opening, *lines, f"if ({' && '.join(tests)}) {{", *body, "}}"]
        else:
            type = self._pick("int", "int", "int", "const int", "long", "unsigned", "size_t")
            for (axis, low, _), number in zip(box, numbers, strict=False):
                lines.append(f"{type} {axis} = {number}{f' + {low}' * (style == 'offset')};")
            if (
                box and style == "grid" and not is_spelled and not alone and self._chance(0.1)
            ):  # the launch alone bounds them
                tests, block = [test for test in tests if ">=" in test] or ["true"], (1,) * len(block)
            test = " && ".join(tests) or f"{numbers[0]} == 0"
            lines += self._pick(
                [f"if ({test}) {{", *body, "}"],
                [f"if (!({test})) return;", *body],
                [f"if (!({test})) {{}} else {{", *body, "}"],
            )
        grid = [f"({count} + {width - 1}) / {width}" for count, width in zip(counts or ["1"], block, strict=True)]
        name, scalars = (
            f"k{len(self._kernels)}",
            ["step", *([] if self._is_constant else [*self._sizes, "pitch"]), *counter],
        )
        parameters = [*(self._pointer(each, each) for each in self._types), *(f"int {each}" for each in scalars)]
        self._kernels.append(
            "\n  ".join([f"__global__ void {name}({', '.join(parameters)}, Weights w) {{", *lines]) + "\n}"
        )
        shape = f"dim3({', '.join(grid)}), dim3({', '.join(map(str, block))})"
        return [f"{name}<<<{shape}>>>({', '.join([*self._types, *scalars])}, w);"]

    def _inside(self, margin: int) -> tuple[list[int], dict[str, str]]:
        ends = {
            axis: f"{size} - {margin}" if margin else size for axis, size in zip(self._axes, self._sizes, strict=True)
        }
        return [margin] * self._rank, ends

    def _source(self, sources: Sequence[str]) -> str:
        return self._last if self._last in sources and self._chance(0.6) else self._pick(*sources)

    def _neighbour(self, reach: int, edge: str) -> list[str]:
        point = list(self._axes)
        for along in self._random.sample(range(self._rank), self._pick(1, 1, self._rank)):
            axis, size, step = point[along], self._sizes[along], self._random.randint(-reach, reach)
            point[along] = {
                "margin": f"{axis} + {step}",
                "periodic": f"({axis} + {size} + {step}) % {size}",
                "clamped": f"clamped((int){axis} + {step}, {size})",
                "chosen": f"{axis} == 0 ? {size} - 1 : {axis} - 1"
                if step < 0
                else f"{axis} + 1 < {size} ? {axis} + 1 : 0",
            }[edge]
        return point

    def _stencil(self) -> list[str]:
        outputs = self._random.sample(list(self._types), min(self._pick(1, 1, 1, 2), len(self._types) - 1))
        sources = [each for each in self._types if each not in outputs]
        reach, edge = self._pick(0, 1, 1, 1, 2), self._pick(*["margin"] * 4, "periodic", "clamped", "chosen")
        body = []
        for array in outputs:
            for component in self._pick([0], [1], [0, 1]) if self._layout in ("planes", "vectors") else [0]:
                target = self._at(array, self._axes, component)
                loads = [
                    self._at(self._source(sources), self._neighbour(reach, edge), self._pick(0, 1))
                    for _ in range(self._pick(1, 2, 3, 4))
                ]
                loads += [self._at(self._pick(*outputs), self._axes, component)] * self._chance(0.3)
                store, other = (f"{target} = {self._value(array, loads)};" for _ in range(2))
                on_data, on_place = (
                    f"{self._pick(*loads)} > 0.7f",
                    f"{self._pick(*self._axes)} < {self._pick(2, 9, 'step + 2')}",
                )
                test = self._pick(on_data, on_data, on_place, f"{on_place} || {on_data}")
                body.append(self._pick(*[store] * 5, f"if ({test}) {store}", f"if ({test}) {store} else {other}"))
        self._last = outputs[0]
        return self._kernel(*self._inside(reach if edge == "margin" else self._pick(0, 0, 1)), body)

    def _copy(self) -> list[str]:
        source, target = self._last, self._pick(*(each for each in self._types if each != self._last))
        load, self._last = self._at(source, self._axes), target
        load = load if self._types[source] == self._types[target] else self._value(target, [load])
        return self._kernel(*self._inside(self._pick(0, 1, 1)), [f"{self._at(target, self._axes)} = {load};"])

    def _whole(self) -> list[str]:
        """One index for all of an array."""
        if self._layout == "nested":
            return self._copy()
        target = self._pick(*self._types)
        value = self._value(target, [f"{self._source(list(self._types))}[i]", f"{self._pick(*self._types)}[i]"])
        self._last = target
        return self._kernel([0], {"i": self._count}, [f"int j = 1, k = 2; {target}[i] = {value};"])

    def _boundary(self) -> list[str]:
        array, along = self._source(list(self._types)), self._random.randrange(self._rank)
        size, (lows, ends) = self._sizes[along], self._inside(self._pick(0, 0, 1))
        del ends[axis := self._axes[along]]
        inner, body = self._pick(("1", f"{size} - 2"), (f"{size} - 2", "1")), [f"const int {axis} = 1;"]
        for pair in list(zip(("0", f"{size} - 1"), inner, strict=True))[: self._pick(1, 2, 2)]:
            target, load = (self._at(array, [at if each == axis else each for each in self._axes]) for at in pair)
            body.append(f"{target} = {self._pick(load, '1', self._value(array, [load]))};")
        return self._kernel(lows[1:], ends, body)

    def _colours(self) -> list[str]:
        array, launches, is_packed = self._source(list(self._types)), [], self._chance(0.4)
        points = [
            [f"{each} + {step}" if each == axis else each for each in self._axes]
            for axis in self._axes
            for step in (-1, 1)
        ]
        store = f"{self._at(array, self._axes)} = {self._value(array, [self._at(array, each) for each in points])};"
        for colour in (0, 1):
            lows, ends = self._inside(1)
            body = [f"if ((({' + '.join(self._axes)}) {self._pick('% 2', '& 1')}) == {colour}) {store}"]
            if is_packed:
                lows[0], ends = 0, {"h": "(nx + 1) / 2"} | {axis: ends[axis] for axis in self._axes[1:]}
                start = " + ".join([*self._axes[1:], str(colour)])
                body = [f"int i = 2 * h + ({start}) % 2;", f"if (i > 0 && i < nx - 1) {store}"]
            launches += self._kernel(lows, ends, body)
        self._last = array
        return launches

    def _strided(self) -> list[str]:
        source, target = self._random.sample(list(self._types), 2)
        (lows, ends), step = self._inside(0), self._pick(2, 2, 3)
        ends["i"] = f"nx / {step}"
        wide, other = ([f"{step} * i + {self._pick(0, 1)}", *self._axes[1:]] for _ in range(2))
        mirrored = ["nx - 1 - i", *self._axes[1:]]
        value = self._value(target, [self._at(source, self._pick(other, self._axes, mirrored))])
        self._last = target
        return self._kernel(
            lows, ends, [f"{self._at(target, self._pick(wide, wide, self._axes, mirrored))} = {value};"]
        )

    def _recurrence(self) -> list[str]:
        array, (lows, ends) = self._pick(*self._types), self._inside(0)
        axis, end = ends.popitem()
        loop, step = self._pick((f"= 1; {axis} < {end}; {axis}++", -1), (f"= {end} - 2; {axis} >= 0; --{axis}", 1))
        loads = [self._at(array, [*self._axes[:-1], f"{axis} + {step}"]), self._at(self._last, self._axes)]
        carried, self._last = self._chance(0.3), array
        store = (
            f"{self._at(array, self._axes)} = {'kept = ' * carried}{self._value(array, loads + ['kept'] * carried)};"
        )
        return self._kernel(lows[1:], ends, [f"float kept = 0; for (int {axis} {loop}) {store}"], "grid")

    def _sweep(self) -> list[str]:
        """A recurrence whose loop is the host's."""
        array, (lows, ends) = self._pick(*self._types), self._inside(0)
        axis, end = ends.popitem()
        loads = [self._at(array, [*self._axes[:-1], f"{axis} - 1"]), self._at(self._last, self._axes)]
        store, self._last = f"{self._at(array, self._axes)} = {self._value(array, loads)};", array
        return [f"for (int {axis} = 1; {axis} < {end}; {axis}++)", *self._kernel(lows[1:], ends, [store], "grid", axis)]

    def _columns(self) -> list[str]:
        """Two loops in one thread, and a store outside them."""
        (first, second), (lows, ends) = self._random.sample(list(self._types), 2), self._inside(0)
        axis, end = ends.popitem()
        before, edge = ([*self._axes[:-1], at] for at in (self._pick(axis, axis, f"{axis} - 1"), self._pick("0", "1")))
        body = [
            f"for (int {axis} = 1; {axis} < {end} - {self._pick(0, 1)}; {axis} += {self._pick(1, 1, 2)}) "
            f"{self._at(target, self._axes)} = {self._value(target, [self._at(source, before)])};"
            for target, source in ((first, self._last), (second, first))
        ]
        body.insert(self._pick(0, 1, 2), f"{self._at(self._pick(first, second), edge)} = 1;")
        self._last = second
        return self._kernel(lows[1:], ends, body[: self._pick(2, 3, 3)], "grid")

    def _swap(self) -> list[str]:
        a, b = self._random.sample(list(self._types), 2)
        swap = [f"{{ {self._pointer(a, 'held')} = {a}; {a} = {b}; {b} = held; }}"] * (self._types[a] == self._types[b])
        return self._stencil() + swap

    def _host(self, steps: Sequence[str]) -> list[str]:
        sizes = "" if self._is_constant else ", ".join(f"int {size}" for size in self._sizes)
        lines = [f"void run({sizes}) {{", *["int pitch = nx + 3;"] * bool(sizes), "Weights w = {0.3f, -0.15, 3};"]
        for number, (array, type) in enumerate(self._types.items()):
            lines.append(f"{self._pointer(array, array)};")
            lines.append(f"cudaMalloc((void **)&{array}, sizeof({type}) * {self._count});")
            lines.append(f"fill(({type} *){array}, {self._count}, {number});")
        looks = [f"look({array}, sizeof({type}) * {self._count});" for array, type in self._types.items()]
        steps = [*steps, *[f"if (step == 1) {self._pick(*looks)}"] * self._chance(0.2)]
        lines += [f"for (int step = 0; step < {self._pick(1, 3, 4, 5)}; step++) {{", *steps, "}", *looks]
        lines += [f"cudaFree({array});" for array in self._types]
        runs = [self._usual, *([self._pick(3, 4, 5, 9, 33) for _ in self._sizes] for _ in range(2))]
        if not sizes:
            calls = ["run(); report(__func__);"]
        elif self._chance(0.5):
            calls = [f"run({', '.join(f'hidden({size})' for size in run)}); report(__func__);" for run in runs]
        else:  # the source suggests one size, and others follow
            calls = [f"int {size} = {usual};" for size, usual in zip(self._sizes, self._usual, strict=True)]
            changes = " ".join(f"{size} = hidden({size} / 4 + 3);" for size in self._sizes)
            calls += [f"for (int n = 0; n < 3; n++) {{ run({', '.join(self._sizes)}); report(__func__); {changes} }}"]
        return ["\n  ".join(lines), "}", f"void {self.name}() {{", *calls, "}"]
