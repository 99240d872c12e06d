"""Writes the statements that reach further than a slice does: round the edges, along an axis, or by index arrays."""

from .programs import Span


class Reaches:
    """A part of `Writer`."""

    def whole(self, array):
        return tuple(map(Span, array.cuts))

    def rolled(self, text):
        axes = self.random.sample(range(self.rank), min(self.rank, self.pick(1, 1, 1, 2)))
        shifts = [self.pick("1", "-1", "1", "-1", "2", "-3", "radius") for _ in axes]
        if self.is_unruly and self.chance(0.1):
            shifts[0] = self.pick("n0 // 2", "50", *self.counters)
        return f"np.roll({text}, ({', '.join(shifts)},), {tuple(axes)})"

    def periodic_update(self):
        array = self.target()
        region = self.region(array, is_dense=True) if self.chance(0.15) else self.whole(array)
        terms = [self.read(array.kind, region, array) for _ in range(2)]
        terms += [self.value(array.kind, region, 1)] * self.chance(0.5)
        terms = [self.rolled(self.rolled(term) if self.chance(0.15) else term) for term in terms]
        value = f"({' + '.join(terms)}) * 0.3" if array.kind == "f" else " ^ ".join(terms)
        if self.chance(0.3):
            self.define("rolled", array.kind, region, value)
        else:
            self.assign(self.pick(*self.twins(array)), region, value)

    def padded(self):
        array = self.target()
        widths = [(self.pick(0, 1, 1, 2), self.pick(0, 1, 1, 2)) for _ in array.cuts]
        mode = self.pick("'wrap'", "'edge'", "'reflect'", "'symmetric'", "'constant'", "constant_values=(1, 0)")
        inner = self.pick(array.name, array.name, self.value(array.kind, self.whole(array), 1))
        region = [Span(cut - sum(pair)) for cut, pair in zip(array.cuts, widths, strict=True)]
        wide = self.define("wide", array.kind, region, f"np.pad({inner}, {widths}, {mode})")
        self.arrays.remove(wide)
        self.assign(array, self.whole(array), self.neighbours(array.kind, wide, self.whole(array)))

    def looked_up(self):
        array = self.target()
        region = self.region(array)
        if array.kind != "f":
            return self.update()
        self.assign(array, region, f"source[{self.value('i', region, 1)} % 5 - 2] * {self.read('f', region)}")

    def index_arrays(self):
        """Five points, with a repeat, and some counted from the end."""
        if not self.weights.keys().isdisjoint({"listed_sources", "listed_probes", "gathered", "scattered"}):
            for axis in range(self.rank):
                first, *others = (self.random.randint(-3, 2) for _ in range(4))
                self.emit(f"at{axis} = np.array({[first, *others, first]})")

    def listed(self):
        return f"({''.join(f'at{axis}, ' for axis in range(self.rank))})"

    def listed_sources(self):
        array = self.target()
        value = self.pick(self.number(), f"source[:5] * {self.number()}") if array.kind == "f" else "True"
        forms = ["{a}[{at}] = {v}", "{a}[{at}] += {v}", "np.add.at({a}, {at}, {v})"]
        self.emit(self.pick(*forms).format(a=array.name, at=self.listed(), v=value))

    def listed_probes(self):
        array = self.target()
        self.emit(f"record[:5] {self.pick('=', '+=')} {array.name}[{self.listed()}]")

    def planes(self, array, axis):
        return f"{array.name}[{':, ' * axis}at{self.random.randrange(self.rank)}]"

    def gathered(self):
        array, axis = self.target(), self.random.randrange(self.rank)
        self.emit(f"{array.name}[{':, ' * axis}:5] = {self.planes(self.pick(*self.twins(array)), axis)}")

    def scattered(self):
        array, axis = self.target(), self.random.randrange(self.rank)
        self.emit(f"{self.planes(array, axis)} = {self.planes(self.pick(*self.twins(array)), axis)}")
        if self.chance(0.3):
            self.emit("at0[:] = at0[::-1]")

    def reduced(self, kind, region, how=""):
        """Only what no order of the terms can change. Zeros of both signs would tie, so they are made alike."""
        value = self.value(kind, region, 1)
        names = {"f": ["max", "min"], "i": ["max", "min", "sum"], "b": ["any", "all"]}[kind]
        return f"np.{self.pick(*names)}({value}{' + 0.0' * (kind == 'f')}{how})"

    def reduced_to_number(self):
        name = self.name("number")
        self.emit(f"{name} = {self.reduced('f', self.region(self.target()))}")
        self.emit(f"{name} = {name} / (1 + abs({name}))")
        self.numbers.append(name)

    def reduced_along_axis(self):
        array = self.target()
        region = self.region(array)
        axes = tuple(self.random.sample(range(self.rank), min(self.rank, self.pick(1, 1, 2))))
        total = self.reduced(array.kind, region, f", axis={axes}, keepdims=True")
        value = self.read(array.kind, region)
        self.assign(array, region, f"0.5 * ({value} - {total})" if array.kind == "f" else f"{value} ^ {total}")
