"""The mechanisms that the solver's tests share, so that each compiles once."""

import os
import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from solver_oracle import Model

from hotloop import chem

NOON, DAY = 43200.0, 86400.0
DATA = Path(os.environ.get("HOTLOOP_DATA") or "missing").resolve() / "kpp"
SCALE = float(os.environ.get("HOTLOOP_EXAMPLES", "1"))

DECAY = Model("A = B : K", variables={"K": "0.0"})

# Stiff, with a rate of every kind: by temperature, by the clock, from an array, and by a sum of concentrations.
SMOG = Model(
    """
    NO2 = NO + O3 : J(2) * SUN
    O3 + H2O = 2 OH : J(4) * SUN
    NO + O3 = NO2 : 1.4e-12 * exp(-1310.0 / TEMP)
    VOC + OH = RA : KVOC
    RA + NO = NO2 + 0.6 RB + 0.4 RC : 9.0e-12
    RB + NO = NO2 + RD : 8.0e-12
    RC + NO = NO2 + OH : 8.0e-12
    RD + NO = NO2 + OH : 8.0e-12
    RA = 0.5 RB : 2.0e-12 * RO2
    RB = RD : 1.0e-12 * RO2
    RC = : 4.0e-13 * RO2
    2 RD = : 3.0e-12
    OH + NO2 = HNO3 : 1.0e-11 * (TEMP / 300.0)**-2
    """,
    fixed=("H2O",),
    variables={"KVOC": "2.7e-11 * exp(390.0 / TEMP)", "RO2": "C(ind_RA) + C(ind_RB) + C(ind_RC) + C(ind_RD)"},
)
J = np.array([np.nan, 8e-3, np.nan, 1e-23])  # SMOG has no use for two of them


def smog_cells(*shape):
    """Concentrations and inputs, for cells that take unlike numbers of steps."""
    draw = np.random.default_rng(0).uniform
    typical = SMOG.conc(NO2=5e10, NO=1e10, O3=8e11, VOC=5e10, H2O=4e17)
    conc = typical * 10 ** draw(-2, 1, (*shape, len(typical)))
    return conc, {"TEMP": draw(250, 310, shape), "J": J * draw(0.5, 1, (*shape, 1))}


def of_cells(inputs, cells):
    return {name: value[cells] for name, value in inputs.items()}


def load_shared(entry):
    if not (DATA / entry).exists():
        pytest.skip("HOTLOOP_DATA does not name a folder with the KPP mechanisms")
    return chem.load(DATA / entry)


# Each is continuous, bounded and never negative if its arguments are, so that any nesting of them is a fair law.
_FORMS = """
    ({} + {}); {} * {}; {} / (1.0 + {}); exp(-{}); sqrt(1.0 + {}); log(2.0 + {}); log10(2.0 + {}); (1.0 + sin({}));
    (1.0 + cos({})); atan({}); tanh({}); cosh(tanh({})); sinh(tanh({})); (0.5 + {})**tanh({}); (1.0 + {})**-2;
    (1.0 + {})**0.7; max({}, {}); min({}, {}); abs({} - {}); atan2({}, 1.0 + {}); tan(tanh({})); hypot(1.0, {})
"""


@cache
def random_model(seed, species=12, reactions=30, depth=3):
    """No reaction makes more than it uses, so nothing grows without bound. The inputs are P and Q."""
    draw, names = random.Random(seed), [f"S{number}" for number in range(species)]
    forms, fixed = [form.strip() for form in _FORMS.split(";")], tuple(names[: draw.randint(0, 2)])

    def number():
        return f"{draw.uniform(0.1, 2):.3f}"

    def long_sum():
        chosen = draw.sample(names, draw.randint(species // 2, species))
        return " + ".join(f"{draw.choice(['', '', number() + ' * '])}C(ind_{name})" for name in chosen)

    def law(depth):
        if not depth or draw.random() < 0.25:
            return draw.choice([number(), "P", "Q", "TIME", "RO2", "SHARE", f"C(ind_{draw.choice(names)})"])
        return draw.choice(forms).format(law(depth - 1), law(depth - 1))

    def equation(first):
        # Neighbours react with each other and with a few radicals, which keeps a large matrix as sparse as real ones.
        near = [names[(first + draw.randint(1, 6)) % species] for _ in range(draw.randint(0, 3))]
        left = [names[first], *draw.choices([*names[:3], names[first]], k=draw.choice([0, 0, 1, 1, 2]))]
        share = sum(name not in fixed for name in left) / max(len(near), 1) or 0.1
        right = [f"{share * draw.uniform(0.3, 1):.3f} {name}" for name in near]
        return f"{' + '.join(left)} = {' + '.join(right)} : {number()} * {law(depth)}"

    lines = [equation(place % species) for place in range(reactions)] + [f"{names[-1]} = : P * Q"]
    return Model("\n".join(lines), fixed, {"RO2": f"0.1 * ({long_sum()})", "SHARE": f"RO2 / (1.0 + {long_sum()})"})


def smog_box(*shape):
    """Arguments for `integrate`, with something of every kind that goes to a device."""
    conc, inputs = smog_cells(*shape)
    return {
        "conc": conc,
        "start": NOON,
        "end": NOON + 60,
        "inputs": inputs,
        "first_step": inputs["TEMP"] * 1e-4,
        "emissions": {"NO": chem.Series([0, NOON + 20, DAY], [0, 1e7, 0]), "VOC": 1e6},
        "constrain": {"RB": inputs["TEMP"] * 1e5},
    }


def with_arrays(change, arguments):
    """The same arguments, with each array changed."""
    if isinstance(arguments, dict):
        return {name: with_arrays(change, value) for name, value in arguments.items()}
    return change(arguments) if isinstance(arguments, np.ndarray) else arguments
