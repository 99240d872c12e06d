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
                self.add(depth + 1, self.pick("break", "continue"))
            else:
                self.random.choice([self.branch, self.branch, self.counted, self.conditional])(depth, in_loop)

    def otherwise(self, depth, in_loop, chance):
        if self.random.random() < chance:
            self.add(depth, "else:")
            self.block(depth + 1, in_loop)

    def branch(self, depth, in_loop):
        self.add(depth, f"if {self.test()}:")
        self.block(depth + 1, in_loop)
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
        self.add(1, f"return {', '.join(self.random.sample([*ARRAYS, *REALS, *WHOLES], 4))}")
        return "\n".join(self.lines) + "\n"


def compare(seed, stencil=hotloop.stencil):
    source, name, scope = Writer(seed).source(), f"<control flow {seed}>", {}
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), scope)
    compiled, dtype = stencil(scope["function"]), np.float32 if seed % 3 == 0 else np.float64
    for trial, (n, x) in enumerate([(11, 0.6), (10, 0.3), (0, 0.0)]):
        u, v = (field(LENGTH, dtype=dtype, seed=seed + trial + each) for each in (0, 9))
        try:
            check(compiled, u, v, np.zeros((4, LENGTH), dtype), n, x)
        except Exception as error:
            error.add_note(f"{source}with {dtype.__name__}, n={n}, x={x}")
            raise


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            compare(seed, lambda function: hotloop.stencil(function, target=(*sys.argv[3:], "cpu")[0]))
        except hotloop.UnsupportedError as refusal:
            print(seed, "refused:", refusal, flush=True)
        except Exception:
            print(seed, "failed:", traceback.format_exc(limit=-3), flush=True)
