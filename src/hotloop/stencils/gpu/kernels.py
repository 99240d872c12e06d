"""What every kernel has: its place among the blocks, and the scalars, which lie in device memory between kernels."""

from __future__ import annotations

from collections.abc import Sequence

from hotloop.kernel import ir
from hotloop.kernel.expr import ONE, ZERO, Expr, binary, cast, load, var
from hotloop.kernel.types import INDEX, U32
from hotloop.stencils.memory import Memory, stored_type
from hotloop.stencils.program import Buffer

THREAD, BLOCK = var("thread", U32), var("block", U32)


def cell(scalar: Buffer) -> Expr:
    return var(f"{scalar!r}_cell", stored_type(scalar.type).pointer)


class Kernels:
    """Makes the launches of one program. Kernels that an unrolled loop repeats are compiled once."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._made: dict[object, ir.DeviceFunction] = {}
        self._scalars = {scalar.variable: scalar for scalar in memory.scalars}

    def launch(
        self,
        name: str,
        body: ir.Block,
        blocks: Expr,
        threads: int,
        resident: int = 1,
        comment: str = "",
        key: object = None,
    ) -> ir.Launch:
        """Kernels with the same `key` are the same."""
        if key is None or key not in self._made:
            free = ir.free_variables(body)
            head: list[ir.Statement] = [ir.Intrinsic(v.attr, (), v) for v in (THREAD, BLOCK) if v in free]
            head += [
                ir.Declare(v, cast(load(cell(self._scalars[v]), ZERO), v.type)) for v in free if v in self._scalars
            ]
            key = object() if key is None else key
            self._made[key] = ir.on_device(f"{name}{len(self._made)}", [*head, *body], comment, threads, resident)
        return ir.Launch(self._made[key], blocks)

    def on_one_thread(self, body: ir.Block) -> ir.Launch:
        assigned = {target for s in ir.statements(body) if isinstance(s, ir.Assign) for target in s.targets}
        places = {v: load(cell(scalar), ZERO) for v, scalar in self._scalars.items() if v in assigned}
        stores = [ir.assign(place, cast(variable, place.type)) for variable, place in places.items()]
        return self.launch("points", [*body, *stores], ONE, 1)


def block_position(counts: Sequence[Expr]) -> list[Expr]:
    """Where this block lies among so many along each axis, the last the fastest. Division in 32 bits is far cheaper."""
    rest, position = BLOCK, []
    for count in reversed(counts[1:]):
        position.append(cast(binary("rem", rest, cast(count, U32)), INDEX))
        rest = rest / cast(count, U32)
    return [cast(rest, INDEX), *reversed(position)]
