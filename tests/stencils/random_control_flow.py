"""Writes functions with branches, jumps and loops at random, and compares each with itself compiled.

For more seeds than the tests take: `python tests/stencils/random_control_flow.py FIRST STOP [TARGET]`.
"""

import linecache
import random
import sys
import traceback

import numpy as np
from numpy_oracle import check, field

import hotloop

LENGTH = 12
ARRAYS, REALS, WHOLES = ("u", "v", "w"), ("a", "b"), ("k", "m")


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.counters, self.loops = [], [], 0

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def whole(self):
        return self.pick(*WHOLES, *self.counters, *self.counters, "n", "2")

    def index(self):
        plain = self.pick("0", "3", "-1", *self.counters, *self.counters, *(f"{i} - 1" for i in self.counters))
        return plain if self.random.random() < 0.8 else f"{self.whole()} % {LENGTH}"

    def element(self):
        return f"{self.pick(*ARRAYS)}[{self.index()}]"

    def real(self, depth=1):
        if not depth or self.random.random() < 0.5:
            return self.pick(*REALS, "x", "0.3", self.element, self.element, self.whole)
        left, right = self.real(depth - 1), self.real(depth - 1)
        forms = ["({} + {})", "({} - {})", "({} * 0.5 + {})", "min({}, {})", "max({}, {})", "abs({} - {})"]
        return self.pick(
            lambda: self.pick(*forms).format(left, right),
            lambda: self.pick(*forms).format(left, right),
            lambda: f"({left} if {self.test(0)} else {right})",
            lambda: f"{self.pick(*ARRAYS)}.max()",
        )

    def test(self, depth=1):
        if depth and self.random.random() < 0.25:
            return f"({self.pick('', 'not ')}{self.test(0)} {self.pick('and', 'or')} {self.test(0)})"
        return self.pick(
            lambda: f"{self.element()} > {self.real(0)}",
            lambda: f"{self.element()} < 0.5",
            lambda: f"{self.pick(*REALS)} < {self.real(0)}",
            lambda: f"{self.whole()} % {self.pick(2, 4, 5)} == {self.pick(0, 1)}",
            lambda: f"{self.whole()} > {self.pick(1, 3)}",
        )

    def simple(self):
        p, q, r = self.random.sample(ARRAYS, 3)
        return self.pick(
            lambda: f"{p}[1:-1] = ({p}[2:] + {self.pick(p, q)}[:-2]) / 2",
            lambda: f"{p}[1:-1] = ({q}[2:] + {q}[:-2]) / 2",
            lambda: f"{p} += {self.real()} / 8",
            lambda: f"{self.element()} = {self.real()}",
            lambda: f"{self.element()} = {self.real()}",
            lambda: f"{self.pick(*REALS)} {self.pick('=', '=', '+=')} {self.real()}",
            lambda: f"{self.pick(*REALS)} = {self.real()}",
            lambda: f"{self.pick(*WHOLES)} {self.pick('=', '+=')} {self.whole()} % 3 + 1",
            lambda: self.pick(f"{p}, {q} = {q}, {p}", f"{p}, {q}, {r} = {q}, {r}, {p}", "a, b = b, a"),
            lambda: self.pick(f"{p} = ({q} + {self.pick(p, r)}) / 2", f"{p} = {q}.copy()"),
            lambda: f"out[{self.whole()} % 4] = {p}",
        )

    def returning(self):
        return f"return {', '.join(self.random.sample(ARRAYS, 2))}, {self.real()}, {self.pick(*REALS)}, {self.whole()}"

    def add(self, depth, line):
        self.lines.append("    " * depth + line)

    def block(self, depth, in_loop):
        for _ in range(self.random.randint(1, 3)):
            chance = self.random.random()
            if depth > 3 or chance < 0.2 * depth:
                self.add(depth, self.simple())
            elif in_loop and chance > 0.88:
                self.add(depth, f"if {self.test()}:")
                if self.random.random() < 0.4:
                    self.add(depth + 1, self.simple())
                self.add(depth + 1, self.pick("break", "break", "continue", "continue", self.returning))
            else:
                self.random.choice([self.branch, self.branch, self.counted, self.conditional])(depth, in_loop)

    def otherwise(self, depth, in_loop, chance):
        if self.random.random() < chance:
            self.add(depth, "else:")
            self.block(depth + 1, in_loop)

    def branch(self, depth, in_loop):
        self.add(depth, f"if {self.test()}:")
        self.block(depth + 1, in_loop)
        if self.random.random() < 0.1:
            self.add(depth + 1, self.returning())
        self.otherwise(depth, in_loop, 0.4)

    def counted(self, depth, in_loop):
        self.loops += 1
        name, outer = f"i{self.loops}", self.pick("k % 4", *self.counters)
        self.add(depth, f"for {name} in range({self.pick('n', 'n', '1, n', 'n - 1, -1, -1', '0, n, 2', '3', outer)}):")
        self.counters.append(name)
        self.block(depth + 1, True)
        self.counters.pop()
        self.otherwise(depth, in_loop, 0.1)

    def conditional(self, depth, in_loop):
        self.loops += 1
        name = f"t{self.loops}"
        self.add(depth, f"{name} = {self.pick('0', '0.0')}")
        self.add(depth, f"while {name} < {self.pick('x', 'n', '2')}{self.pick('', lambda: f' and {self.test(0)}')}:")
        self.add(depth + 1, f"{name} += {self.pick('1', '0.75', 'x + 0.5', lambda: f'0.5 + abs({self.element()})')}")
        self.block(depth + 1, True)
        self.otherwise(depth, in_loop, 0.1)

    def source(self):
        self.add(0, "def function(u, v, out, n, x):")
        self.add(1, f"w, k, m = u + v, 0, {self.pick('1', 'n')}")
        self.add(1, f"a, b = {self.pick('0', '0.1', 'u[1]')}, {self.pick('x', 'v[2]')}")
        self.block(1, False)
        self.add(1, self.returning())
        return "\n".join(self.lines) + "\n"


class NestWriter(Writer):
    """Plain nests over elements, whose passes are often independent, and time loops with a rare branch."""

    def index(self):
        return self.pick("0", "-1", *(f"{i}{self.pick('', '', '', ' - 1', ' + 1')}" for i in self.counters * 4))

    def element(self):
        return self.pick(
            f"{self.pick(*ARRAYS)}[{self.index()}]", f"{self.pick('g', 'h')}[{self.index()}, {self.index()}]"
        )

    def value(self):
        return f"{self.element()} / 2 + {self.pick(self.element, 'x', *self.counters, *self.temporaries * 3)}"

    def own(self):
        if len(self.counters) > 1:
            return f"{self.pick('g', 'h')}[{', '.join(self.random.sample(self.counters, 2))}]"
        return f"{self.pick(*ARRAYS)}[{self.counters[0]}]"

    def nest(self, depth):
        name, temporaries = f"i{depth}", [*self.temporaries]
        self.add(depth, f"for {name} in range({self.pick('n', '1, n', 'n - 1, 0, -1', '1, n, 2', *self.counters)}):")
        self.counters.append(name)
        for _ in range(self.random.randint(1, 3)):
            chance = self.random.random()
            if chance < 0.3 and len(self.counters) < 3:
                self.nest(depth + 1)
            elif chance < 0.45:
                self.add(depth + 1, f"{(temporary := self.pick('a', f'c{depth}', f'c{depth}'))} = {self.value()}")
                self.temporaries.append(temporary)
            elif chance < 0.55:
                self.add(
                    depth + 1, f"g[{name}, 1:] = {self.pick(f'g[{name}, :-1]', f'h[1:, {name}]')} + {self.value()}"
                )
            elif chance < 0.7:
                self.add(depth + 1, f"if {self.element()} > 0.6:")
                self.add(depth + 2, f"{self.pick(self.own, *self.temporaries)} = {self.value()}")
            else:
                self.add(depth + 1, f"{self.pick(self.own, self.own, self.element)} = {self.value()}")
        self.counters.pop()
        self.temporaries = temporaries

    def steps(self):
        self.add(1, f"for t in range({self.pick('3 * n', '2, 2 * n', '-3, n', '2 * n, 0, -1')}):")
        lines = [[self.simple()] for _ in range(2)] + [["u[1:-1] = (u[2:] + u[:-2]) / 2"]]
        test = f"{self.pick('t', '(t + 1)', '(t - n)')} % {self.pick('4', '7', '(n + 1)')} == {self.pick(0, 0, 3, 9)}"
        lines.append([f"if {test}{self.pick('', ' and t > 4', ' or t == 2')}:", f"    {self.simple()}; out[t % 4] = u"])
        self.random.shuffle(lines)
        for line in (line for group in lines for line in group):
            self.add(2, line)

    def source(self):
        self.temporaries = []
        self.add(0, "def function(u, v, out, n, x):")
        self.add(1, "w, k, m, a, b = u + v, 0, 1, u[0], v[0]")
        self.add(1, "g, h = u[:, None] * v, u[:, None] + w")
        if self.random.random() < 0.3:
            self.index, self.element = super().index, super().element
            self.steps()
        else:
            self.nest(1)
        self.add(1, f"return g, h, w, {self.pick('a', 'k')}")
        return "\n".join(self.lines) + "\n"


def function_of(source, name):
    scope = {"np": np}
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), scope)
    return scope["function"]


def compare(seed, stencil=hotloop.stencil):
    source = (NestWriter if seed % 2 else Writer)(seed).source()
    compiled, dtype = stencil(function_of(source, f"<control flow {seed}>")), np.float64 if seed % 3 else np.float32
    for trial, (n, x) in enumerate([(11, 0.6), (10, 0.3), (0, 0.0)]):
        u, v = (field(LENGTH, dtype=dtype, seed=seed + trial + each) for each in (0, 9))
        try:
            check(compiled, u, v, np.zeros((4, LENGTH), dtype), n, x)
        except Exception as error:
            error.add_note(f"{source}with {dtype.__name__}, n={n}, x={x}")
            raise


def main(compare):
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            compare(seed, lambda function: hotloop.stencil(function, target=(*sys.argv[3:], "cpu")[0]))
        except hotloop.UnsupportedError as refusal:
            print(seed, "refused:", refusal, flush=True)
        except Exception:
            print(seed, "failed:", traceback.format_exc(limit=-3), flush=True)


if __name__ == "__main__":
    main(compare)
