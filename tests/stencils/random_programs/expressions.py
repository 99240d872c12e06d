"""Writes random expressions. None grows by more than a small factor, so that values stay finite and errors show."""


class Expressions:
    """The part of `Writer` that gives values."""

    def read(self, kind, region, array=None):
        fitting = [array for array in self.fitting(region) if None not in array.cuts]
        array = array or self.pick(*fitting, *fitting[-2:], *(other for other in fitting if other.kind == kind))
        text = self.part(array, region)
        conversions = {
            "fi": f"({text} % 16 * 0.125)",
            "fb": f"({text} * k)",
            "if": f"np.clip({text} * 50, -99, 99).astype(np.int32)",
            "ib": f"{text}.astype(np.int16)",
            "bf": f"({text} > 0.1)",
            "bi": f"({text} % 3 == 0)",
        }
        return conversions.get(kind + array.kind, text)

    def number(self):
        forms = ("(0.03 * {})", "source[{}]", "source[{} % 3]")
        timed = [form.format(t) for t in self.counters for form in forms]
        return self.pick("0.3", "0.7", "(k * k)", *self.numbers, *timed)

    def factor(self, region):
        profiles = [array for array in self.fitting(region) if None in array.cuts]
        return self.part(self.pick(*profiles), region) if profiles and self.chance(0.6) else self.number()

    def value(self, kind, region, depth=2):
        if depth <= 0 or self.chance(0.1):
            return self.read(kind, region)
        forms = {
            "f": [
                *["(0.5 * ({f} + {f}))", "({f} * 0.6 - 0.4 * {f})", "(({f} + {f} + {f}) / 3)"] * 3,
                *["({w} * {f})", "({f} + {w})", "mean({f}, {f})"] * 2,
                "np.where({b}, {f}, {f})",
                "np.where({b}, {f}, 0.25)",
                "({f} / (1 + {f} ** 2))",
                "np.sqrt(abs({f}))",
                "np.maximum({f}, {f} - 0.3)",
                "np.minimum({f}, 0.9)",
                "({f} - np.floor({f}))",
                "(-{f})",
                "{f}.copy()",
            ],
            "i": ["({i} + {i})", "({i} - {i} * 3)", "({i} ^ {i})", "({i} // 3 + {i} % 5)", "np.where({b}, {i}, {i})"],
            "b": ["({b} ^ {b})", "({b} & ~{b})", "({b} | {b})", "({f} < {f})", "({i} >= {i})"],
        }
        first, *pieces = self.pick(*forms[kind]).split("{")
        return first + "".join(
            (self.factor(region) if piece[0] == "w" else self.value(piece[0], region, depth - 1)) + piece[2:]
            for piece in pieces
        )

    def neighbours(self, kind, array, region):
        reads = [self.read(kind, region, array) for _ in range(self.pick(2, 3, 4))]
        total = f"({(' ^ ' if kind == 'b' else ' + ').join([*reads, self.value(kind, region, 1)])})"
        return f"{total} * 0.23" if kind == "f" else total
