"""The numbers that an export returns, and what they mean."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from hotloop.kernel import ir
from hotloop.kernel.expr import ZERO, Expr, const, load

_FIRST_CONDITION = -10


class Code(enum.IntEnum):
    SUCCESS = 0
    BAD_SHAPE = -1
    OVERLAP = -2
    NO_MEMORY = -3
    DEVICE_FAILED = -4


def conclude(code: int | Expr) -> ir.Statement:
    return ir.assign(load(ir.STATUS, ZERO), code if isinstance(code, Expr) else const(code))


def refuse_unless(condition: Expr, code: int) -> list[ir.Statement]:
    return ir.when(~condition, [conclude(code), ir.Return()])


class Statuses:
    def __init__(self, faults: Sequence[Exception]) -> None:
        self.conditions: dict[str, int] = {}
        self._others = {
            Code.SUCCESS.value: "Success",
            Code.BAD_SHAPE.value: "An array is missing, or its shape is wrong",
            Code.OVERLAP.value: "An array that is written overlaps another",
            Code.NO_MEMORY.value: "There is too little memory",
            Code.DEVICE_FAILED.value: "A CUDA call failed",
            **{n: f"{type(fault).__name__}: {' '.join(str(fault).split())}" for n, fault in enumerate(faults, 1)},
        }

    def require(self, condition: Expr, text: str) -> list[ir.Statement]:
        if condition.op == "const" and condition.attr:
            return []
        return refuse_unless(condition, self.conditions.setdefault(text, _FIRST_CONDITION - len(self.conditions)))

    @property
    def messages(self) -> dict[int, str]:
        return self._others | {code: f"This export needs {text}" for text, code in self.conditions.items()}
