"""Runs one rank's share of a call."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hotloop.kernel.evaluation import evaluator
from hotloop.kernel.expr import all_of, substitute, variables
from hotloop.kernel.python.host import Host, Source
from hotloop.stencils.explanation import box
from hotloop.stencils.plans import MISMATCH, Call, Plan
from hotloop.stencils.program import Buffer, statements
from hotloop.stencils.ranks.results import Outcome, result_builder
from hotloop.stencils.ranks.share import Share
from hotloop.stencils.reader.given import layout_of
from hotloop.stencils.reader.reading import Reading
from hotloop.stencils.reader.recorder import Recorder
from hotloop.stencils.reader.results import Result
from hotloop.targets.arrays import may_overlap
from hotloop.targets.distributed import DistributedArray

if TYPE_CHECKING:
    from hotloop.stencils.explanation import Explanation
    from hotloop.stencils.options import Options

_LONGEST_COMPARED = 1 << 16  # bytes of a NumPy array, which must be the same on every rank


class Executable:
    """The rank's own plan takes the arrays in storage, the caller's NumPy arrays, the numbers, and the messages."""

    def __init__(self, plan: Plan, call: Call, share: Share, options: Options) -> None:
        self.plan, self.share, self.ranks = plan, share, share.messages.ranks
        given = plan.recorder.given
        self._plain = {buffer: source for buffer, source in given.items() if buffer not in share.stored}
        self._inputs = {v: source for v, source in plan.recorder.inputs.items() if v not in share.constants}
        self._replay = plan.replay(call, [*given.values(), *plan.recorder.inputs.values()])
        guard = substitute(all_of([*plan.open_guards, *call.assumptions.guards]), call.sizes)
        self._holds, self._guarded = evaluator(guard), {v: plan.recorder.inputs[v] for v in variables(guard)}
        self._messages = share.messages.arrays()
        self._result = result_builder(plan.result, lambda buffer: buffer in share.local)
        self._outline = zlib.crc32(repr([s.place[1] for s in statements(plan.program.body)]).encode())
        self._outline = zlib.crc32(repr([*share.stored.values()]).encode(), self._outline)

        self._working = self._storage(call.values)
        arguments = self._arguments(call.values, self._working)
        local = Plan(plan.name, self._reading(arguments))
        local_call = local.match(arguments)
        assert local_call is not None
        self._backend = options.backend(local, local_call)
        self._moved = [
            b.name for b, array in self._working.items() if b in given and array is not call.values[given[b]]
        ]
        self._execute: Callable[[Any], Any]

    def _reading(self, arguments: Sequence[Any]) -> Reading:
        share, sources = self.share, [Source(argument) for argument in arguments]
        recorder = Recorder(Host(sources), lambda: ("", 0), None)
        recorder.program, recorder.assumptions = share.program, share.program.assumptions
        arrays = [*map(share.local.__getitem__, share.stored), *self._plain, *self._messages]
        recorder.given = dict(zip(arrays, sources, strict=False))
        recorder.inputs = dict(zip(self._inputs, sources[len(arrays) :], strict=True))
        recorder.inputs |= {symbol: Source(value.attr) for symbol, value in share.constants.items()}
        recorder.assumptions.sizes = {*recorder.assumptions.sizes, *share.constants}
        for buffer in arrays:
            recorder.host.pin(layout_of(recorder, buffer))
        return Reading(recorder, Result(lambda *results: results, share.program.results))

    def _storage(self, values: dict[Source, Any]) -> dict[Buffer, DistributedArray]:
        """The caller's own arrays where they are cut as needed, and have room for the halos. Otherwise new ones."""
        found = {}
        for buffer, blocks in self.share.stored.items():
            own: Any = values[self.plan.recorder.given[buffer]] if buffer in self.plan.recorder.given else None
            is_fit = own is not None and own.blocks == blocks and own.order == buffer.order
            found[buffer] = (
                own if is_fit else DistributedArray.zeros(self.ranks, blocks, buffer.order, buffer.type.dtype)
            )
        return found

    def _arguments(self, values: dict[Source, Any], storage: dict[Buffer, DistributedArray]) -> list[Any]:
        arrays = [*(array.storage for array in storage.values()), *map(values.__getitem__, self._plain.values())]
        return [*arrays, *self._messages.values(), *map(values.__getitem__, self._inputs.values())]

    def compile(self) -> None:
        self._execute = self._backend.executable(self._backend.choose())
        del self._backend, self._working  # they hold the call's arrays

    def explain(self) -> Explanation:
        lead, own = self.share.layout.lead, self._backend.explain(self._backend.choose())
        split = dict(zip(lead.axes, lead.parts, strict=True))
        lines = [
            f"rank {self.ranks.rank} of {self.ranks.size}: {box([split.get(a, 1) for a in range(len(lead.shape))])} "
            f"blocks; this one is {box([*map(len, lead.box(self.ranks.rank))])}",
            *[f"copied in each call, to be cut otherwise or have deeper halos: {', '.join(self._moved)}"]
            * bool(self._moved),
        ]
        return replace(own, text="\n".join([*lines, own.text]))

    def __call__(self, arguments: Sequence[Any]) -> Any:
        if (found := self._replay(arguments)) is None:
            return MISMATCH
        values, given = dict(zip(self._replay.sources, found, strict=True)), self.plan.recorder.given
        if not self._holds({symbol: int(values[source]) for symbol, source in self._guarded.items()}) or any(
            may_overlap(values[given[a]], values[given[b]]) for a, b in self.plan.apart
        ):
            return MISMATCH
        with self.ranks.agreeing(lambda: self._description(values), "their numbers, flags or NumPy arrays"):
            storage = self._storage(values)
        callers = {b: values[given[b]] for b, array in storage.items() if b in given and array is not values[given[b]]}
        for buffer, array in callers.items():
            storage[buffer].assign(array)
        self.share.messages.reset()
        results = self._execute(self._arguments(values, storage))
        for buffer in (buffer for buffer in callers if buffer in self.plan.written):
            callers[buffer].assign(storage[buffer])
        holders = {id(array.storage): callers.get(buffer, array) for buffer, array in storage.items()}
        arrays = {b: holders.get(id(array), array) for b, array in zip(self.plan.program.results, results, strict=True)}
        return self._result(Outcome(self.ranks, values, arrays, {}))

    def _description(self, values: dict[Source, Any]) -> object:
        inputs = [values[source] for buffer, source in self._plain.items() if buffer not in self.plan.written]
        digests = [zlib.crc32(array.tobytes()) for array in inputs if array.nbytes <= _LONGEST_COMPARED]
        return self._outline, digests, [values[source] for source in self._inputs.values()]
