"""The handovers in which ranks talk, and the host's arrays that they use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from hotloop.kernel.expr import const
from hotloop.stencils.explanation import counted, in_bytes
from hotloop.stencils.folds import identity
from hotloop.stencils.program import COUNTERS, Buffer, Handover, Kind, Parts, Program, Statement
from hotloop.targets.blocks import Box
from hotloop.targets.ranks import Array, Ranks

_LINE = 64  # bytes


@dataclass(frozen=True)
class Parcel:
    """A box of a rank's own buffer, which goes to another rank or comes from it."""

    rank: int
    buffer: Buffer
    box: Box


class _Tray:
    """The memory for all that leaves, or for all that arrives. Exchanges take turns with it."""

    def __init__(self, program: Program) -> None:
        self.program, self.size = program, 0
        self.offsets: dict[Buffer, int] = {}

    def lay_out(self, parcels: Sequence[Parcel]) -> tuple[list[tuple[Statement, Buffer]], dict[int, slice]]:
        """Gives each parcel's copy into a packed buffer, and the bytes of each rank's message."""
        by_rank = defaultdict(list)
        for parcel in parcels:
            by_rank[parcel.rank].append(parcel)
        copies, messages, used = [], {}, 0
        for rank, own in by_rank.items():
            first = used
            for parcel in own:
                buffer, order = parcel.buffer, parcel.buffer.order
                extents = tuple(const(len(parcel.box[axis])) for axis in order)
                packed = self.program.buffer(f"{buffer.name}_halo", Kind.GIVEN, buffer.type, extents)
                source = buffer.at(COUNTERS[order.index(axis)] + span.start for axis, span in enumerate(parcel.box))
                copies.append((Statement(packed.whole, source, extents), packed))
                self.offsets[packed] = used
                used += -(-prod(map(len, parcel.box)) * buffer.type.size // _LINE) * _LINE
            messages[rank] = slice(first, used)
        self.size = max(self.size, used)
        return copies, messages

    @cached_property
    def memory(self) -> Array:
        return np.zeros(self.size, np.uint8)

    def arrays(self) -> dict[Buffer, Array]:
        return {
            buffer: np.ndarray([extent.attr for extent in buffer.shape], buffer.type.dtype, self.memory, offset)
            for buffer, offset in self.offsets.items()
        }


class Messages:
    def __init__(self, ranks: Ranks, program: Program) -> None:
        self.ranks, self.program = ranks, program
        self._leaving, self._arriving = _Tray(program), _Tray(program)
        self._collected: dict[Buffer, Array] = {}
        self._blanks: list[tuple[Array, Any]] = []
        self._wait: Callable[[], None] = lambda: None

    def arrays(self) -> dict[Buffer, Array]:
        """Once every handover has been made."""
        return self._collected | self._leaving.arrays() | self._arriving.arrays()

    def reset(self) -> None:
        """A call that fails may leave a part half made."""
        for array, blank in self._blanks:
            array[...] = blank

    def collection(self, like: Buffer, shape: Sequence[int], operation: str | None) -> tuple[Buffer, Handover, Buffer]:
        """A rank's part, and what combines the parts into a total. Without an operation, one rank sets each element."""
        buffers = [self.program.buffer(like.name, Kind.GIVEN, like.type, [*map(const, shape)]) for _ in range(2)]
        blank = 0 if operation is None else identity(operation, like.type).attr
        part, total = (np.full(shape, blank, like.type.dtype) for _ in buffers)
        self._collected.update(zip(buffers, (part, total), strict=True))
        self._blanks.append((part, blank))
        merged = total.reshape(-1).view(np.uint8) if operation is None else total

        def combine() -> None:
            total[...], part[...] = part, blank
            self.ranks.combine(merged, getattr(np, operation or "bitwise_or"))

        name = f"combine {in_bytes(part.nbytes)} of {like.name or 'a temporary'} from all ranks"
        return buffers[0], Handover(name, combine, shown=buffers[:1], changed=buffers), buffers[1]

    def exchange(
        self, leaving: Sequence[Parcel], arriving: Sequence[Parcel], passes: int, intact: Parts, kept: Parts
    ) -> list[Handover]:
        """Two ranks must list the parcels between them in the same order."""
        if not leaving and not arriving:
            return []
        (packs, sends), (unpacks, receives) = self._leaving.lay_out(leaving), self._arriving.lay_out(arriving)

        def start() -> None:
            self._wait = self.ranks.post(
                {rank: self._leaving.memory[span] for rank, span in sends.items()},
                {rank: self._arriving.memory[span] for rank, span in receives.items()},
            )

        names = ", ".join(dict.fromkeys(parcel.buffer.name or "a temporary" for parcel in (*leaving, *arriving)))
        names += f" for {passes} steps" * (passes > 1)
        size = in_bytes(sum(span.stop - span.start for span in sends.values()))
        return [
            Handover(
                f"send halos of {names}: {size} in {counted(len(sends), 'message')}",
                start,
                before=[copy for copy, _ in packs],
                shown=[packed for _, packed in packs],
            ),
            Handover(
                "wait for the halos",
                lambda: self._wait(),
                changed=[packed for _, packed in unpacks],
                after=[Statement(copy.value, copy.target, copy.extents) for copy, _ in unpacks],
                intact=intact,
                kept=kept,
            ),
        ]
