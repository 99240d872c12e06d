"""Writes time loops with masks, attributes, lists, tables, edges and index arrays at random.

For more seeds than the tests take: `python tests/stencils/random_simulations.py FIRST STOP [TARGET]`.
"""

from types import SimpleNamespace

import numpy as np
from numpy_oracle import check, field
from random_control_flow import Writer, function_of, main

import hotloop

SHAPES = [(9, 14), (33, 37), (30, 8)]
FIELDS = ("u", "v", "s.w")


class SimulationWriter(Writer):
    """Its reductions are exact in any order."""

    def whole(self):
        return self.pick("s.k", "n", "len(log)", *self.counters * 3)

    def element(self):
        return f"{self.pick(*FIELDS)}[{self.pick('0', '-2', 'c[1, 0]', lambda: f'{self.whole()} % 5')}, 3]"

    def mask(self):
        p, q = self.random.sample(FIELDS, 2)
        return self.pick("wall", "~wall", f"{p} > {q}", f"wall & ({p} < x)", f"{p} > 0.5")

    def real(self, depth=1):
        p = self.pick(*FIELDS)
        return self.pick(
            *("a", "x", "s.time", self.element, self.element),
            f"{p}.{self.pick('max', 'min')}()",
            f"{p}[wall].{self.pick('max', 'min')}()",
            f"{p}[rows, columns].max()",
            f"float(np.floor({p}[{self.mask()}] * 4).sum()) / 512",
            f"int(np.count_nonzero({self.mask()})) / 512",
        )

    def test(self, depth=1):
        return self.pick(
            lambda: f"{self.real()} > 0.5",
            lambda: f"({self.mask()})[2].all()",
            *[lambda: f"{self.whole()} % {self.pick(2, 4, 5, '(n // 3 + 1)')} == {self.pick(0, 1)}"] * 3,
            lambda: f"({self.whole()} % 4 == 0 {self.pick('and', 'or')} {self.whole()} == n - 1)",
        )

    def array(self):
        p, q, mode = self.pick(*FIELDS), self.pick(*FIELDS), self.pick("wrap", "edge", "reflect", "constant")
        return self.pick(
            f"({p} + np.roll({q}, {self.pick('1', '-2', 'c[0, 1]', '-c[2, 0]', self.whole)}, {self.pick(0, 1)})) / 2",
            f"np.roll({p}, c[{self.pick(0, 1, 2)}], (0, 1))",
            f"(np.pad({p}, 1, '{mode}')[2:, :-2] + {q}) / 2",
            f"({p} + {q}.{self.pick('max', 'min')}({self.pick(0, 1)}, keepdims=True)) / 2",
            f"np.where({self.mask()}, {p}, {q}[::-1])",
            f"{p}[0][({q} > 0.5) + 2 * wall]",
        )

    def simple(self):
        (p, q), mask = self.random.sample(FIELDS, 2), self.mask()
        item = self.pick(self.real, self.whole, self.array, f"{p}.copy()", f"{p}[1:, 2] * 2", f"(s.time, {p} + 0)")
        return self.pick(
            f"{p}[1:-1, 1:-1] = ({p}[2:, 1:-1] + {self.pick(p, q)}[1:-1, :-2]) / 2",
            f"{p}{self.pick('', '[...]', '[...]')} = {self.array()}",
            f"{p}{self.pick('', '[...]', '[...]')} = {self.array()}",
            self.pick(f"{p}[0] = {p}[-2]", f"{p}[:, -1] = {q}[:, 1]", f"{p}, {q} = {q}, {p}"),
            self.pick(f"{p}[{mask}] = {self.real()}", f"{p}[{mask}] = {q}[{mask}] / 2", f"{p}[:, wall[1]] *= 0.5"),
            self.pick(f"m = {mask}; {p}[m] += {q}[m] / 8", f"m = {mask}; z = {p}[m]; {p} *= 0.5; {q}[m] = z"),
            self.pick(f"{p}[rows, columns] += x / 8", f"np.add.at({p}, (rows, columns), 0.125)"),
            self.pick(f"{p}[rows, 1] = {q}[2, columns]", f"{p}[c[:, 0]] = {q}[c[:, 1]]", "c[1, 0] = c[0, 1]"),
            self.pick("s.time += x / 16", "s.k += 1", f"s.time = float({self.real()})", f"a = {self.real()}"),
            f"log.append({item})",
            f"log.append({item})",
        )

    def returning(self):
        return "return u, v, a, log"

    def block(self, depth, in_loop):
        for _ in range(self.random.randint(1, 3) + (depth == 2)):
            chance = self.random.random()
            if depth > 3 or chance < 0.75:
                self.add(depth, self.simple())
            elif chance < 0.8:
                self.add(depth, f"if {self.test()}: {self.pick('break', 'continue', self.returning)}")
            else:
                self.random.choice([self.branch] * 4 + [self.counted])(depth, in_loop)

    def counted(self, depth, in_loop):
        self.loops += 1
        name = f"i{self.loops}"
        if self.random.random() < 0.75:
            self.add(depth, f"for {name} in range({self.pick('n', 'n', '1, n + 1', '0, n, 2', '3')}):")
        else:
            self.add(depth, f"{name} = 0")
            self.add(depth, f"while {name} < n:")
            self.add(depth + 1, f"{name} += 1")
        self.counters.append(name)
        self.block(depth + 1, True)
        self.counters.pop()

    def source(self):
        self.add(0, "def function(u, v, s, wall, rows, columns, c, n, x):")
        self.add(1, f"a, log = u[0, 0], {self.pick('[]', '[]', '[u.copy()]')}")
        self.counted(1, False)
        self.add(1, self.returning())
        return "\n".join(self.lines) + "\n"


def compare(seed, stencil=hotloop.stencil):
    source = SimulationWriter(seed).source()
    compiled, dtype = stencil(function_of(source, f"<simulation {seed}>")), (np.float32, np.float64)[seed % 2]
    shape, random = SHAPES[seed % 3], np.random.default_rng(seed)
    c = random.integers(-2, 3, (3, 2))
    for trial, n in enumerate([13, 10]):
        u, v, w = (field(*shape, dtype=dtype, seed=seed + trial + each) for each in (0, 9, 20))
        state, places = SimpleNamespace(w=w, k=0, time=0.0), random.integers(-8, 8, (2, 5))
        try:
            check(compiled, u, v, state, random.random(shape) < 0.3, *places, c, n, 0.3 + trial / 4)
        except Exception as error:
            error.add_note(f"{source}with {dtype.__name__}, n={n}")
            raise


if __name__ == "__main__":
    main(compare)
