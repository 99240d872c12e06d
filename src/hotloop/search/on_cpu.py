"""A worker on one core."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from hotloop.kernel import ir
from hotloop.kernel.expr import Expr, equal, var
from hotloop.search import columns, kernels, plain
from hotloop.search.kernels import MARGIN, End, Lanes, State
from hotloop.search.layout import Words
from hotloop.search.program import Program, padded
from hotloop.search.protocol import Goal
from hotloop.search.reader.visit import COUNTS, POSITION
from hotloop.search.worker import MOST_BYTES, MOST_NODES, Harvest, TooDeepError, Worker
from hotloop.targets.cpu import mask_registers
from hotloop.targets.cpu.compiler import Kernel
from hotloop.targets.cpu.machine import this_machine

_LARGEST_BATCH = 256
_BATCH_BYTES = 8 << 10  # so that a turn works in the first-level cache
_ROOMY_BYTES = 64 << 20  # past this a stack takes one node a turn, which needs the least memory
_FIRST_TRIAL, _TRIAL_PART, _CLEARLY = 8, 4, 1.15  # stretches before it, its part of one, and what it must gain
_LONGEST_TRIAL = 64  # turns
_SEARCH, _SEARCH_SINGLY, _MEASURE = range(3)


def _compile(program: Program) -> tuple[Kernel, list[Expr]]:
    visit, lanes = program.visit, Lanes(this_machine().vector_bytes, program.visit.width.word.size)
    shapes = {pointer: np.shape(data) for pointer, data in program.data.items()}
    for_lanes = replace(visit, search=columns.with_columns(visit.search, POSITION, shapes))
    jobs = {
        "search": kernels.search(for_lanes, program.goal, replace(lanes, may_pair=True)),
        "search_singly": kernels.search(visit, program.goal, replace(lanes, are_used=False)),
        **({"measure": kernels.measure(visit, lanes)} if program.goal.optimises else {}),
    }
    calls = [ir.outline(name, [ir.Array(COUNTS, 3), *block]) for name, block in jobs.items()]
    entry = ir.outline("entry", [ir.If(equal(var("job"), job), [call]) for job, call in enumerate(calls)]).function
    printer = mask_registers.MaskRegisterPrinter() if lanes.vector_bytes == mask_registers.VECTOR_BYTES else None
    return Kernel.of(entry, entry.parameters, printer), list(entry.parameters)


def _buffer(rows: int, count: int, dtype: Any) -> np.ndarray[Any, Any]:
    """With margins. Rows an odd number of cache lines long spread over the cache."""
    length, item = (-(-count // MARGIN) + 2 | 1) * MARGIN, np.dtype(dtype).itemsize
    memory = np.empty(rows * length + MARGIN, dtype)
    start = -memory.__array_interface__["data"][0] // item % MARGIN
    return memory[start : start + rows * length].reshape(rows, length)


class Stack:
    """A crew's buffers, and the kernels that work on them."""

    def __init__(self, program: Program, most_bytes: int = MOST_BYTES) -> None:
        self.program, self.size = program, 0
        self._most_bytes = min(most_bytes, MOST_NODES * program.node_bytes)
        self._kernel, parameters = program.compiled("cpu", lambda: _compile(program))
        self._places = {parameter.attr: place for place, parameter in enumerate(parameters)}
        self._arguments: list[Any] = [program.data.get(parameter) for parameter in parameters]
        for pointer, table in program.data.items():
            if (name := columns.transposed(pointer).attr) in self._places:
                self._set(**{name: padded(columns.by_columns(table))})
        self._buffers: dict[str, np.ndarray[Any, Any]] = {}
        self._state = np.zeros(len(State), np.int64)
        self._set(state=self._state)
        self._batch_room, self._largest_batch = 0, _LARGEST_BATCH
        self._allocate("stack", 256)
        self._allow_children(256)

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            if name in self._places:
                self._arguments[self._places[name]] = value

    def _allocate(self, name: str, count: int) -> None:
        program = self.program
        if count * program.node_bytes > self._most_bytes:
            raise TooDeepError(max(self.size, count // 2), self._most_bytes)
        whole = _buffer(program.layout.size, count, program.dtype)
        buffer = self._buffers[name] = whole[:, MARGIN:-MARGIN]
        self._set(**{name: buffer, f"{name}_stride": whole.shape[1]})

    def _allow_children(self, room: int) -> None:
        self._child_room = -(-room // MARGIN) * MARGIN
        self._allocate("children", kernels.children_length(self._child_room))
        self._set(child_room=self._child_room)

    def _allow(self, batch: int) -> None:
        if batch > self._batch_room:
            self._batch_room = room = max(2 * batch, 64)
            self._values, self._guides = (
                np.empty(room + MARGIN, self.program.visit.value.dtype),
                np.empty(room + MARGIN),
            )
            self._set(values=self._values, guides=self._guides, solution_room=room)
            self._allocate("solutions", 0 if self.program.goal == Goal.COUNT else room)

    @property
    def nodes(self) -> np.ndarray[Any, Any]:
        """A view, in the kernel's words."""
        stack = self._buffers["stack"]
        return stack[:, stack.shape[1] - self.size :]

    def hold(self, nodes: np.ndarray[Any, Any], room: int = 0) -> None:
        if (needed := max(nodes.shape[1], room)) > self._buffers["stack"].shape[1]:
            self._allocate("stack", needed)
        self.size = nodes.shape[1]
        self.nodes[...] = nodes

    def run(self, cutoff: float, turns: int, wanted: int | None, singly: bool = False) -> Harvest:
        """At least one turn, unless there is a fault. A turn takes up to `wanted` nodes, or else all of them."""
        batch = self.size if wanted is None else min(wanted, self._largest_batch)
        self._allow(batch)
        if batch > self._child_room:
            self._allow_children(2 * batch)
        self._set(
            job=_SEARCH_SINGLY if singly else _SEARCH, effort=turns, batch=batch, cutoff=self.program.cutoff(cutoff)
        )
        self._state[State.SIZE] = self.size
        self._kernel.run(self._arguments)
        self.size, _, nodes, solved, best, low, high, end, taken, value = self._state.tolist()
        harvest = Harvest(nodes, low + (high << 31), turns=taken)
        if solved:
            kept = slice(best, best + 1) if self.program.goal.optimises else slice(solved)
            harvest.solutions.append(self._buffers["solutions"][:, kept].astype(np.int64))
            harvest.value = self.program.value_in(value)
        if end == End.FAULT:
            harvest.suspects = self.nodes[:, :batch].astype(np.int64)
        elif end == End.TOO_MANY_CHILDREN:
            children = self._buffers["children"]
            if wanted and min(batch, self.size) > 1 and 2 * children.nbytes > min(_ROOMY_BYTES, self._most_bytes):
                self._largest_batch = batch // 2
            else:
                self._allow_children(2 * self._child_room)
        elif end == End.STACK_FULL:
            self.hold(self.nodes, 2 * self._buffers["stack"].shape[1])
        return harvest if nodes or end in (End.PAUSE, End.FAULT) else self.run(cutoff, turns, wanted, singly)

    def expand(self, cutoff: float) -> Harvest:
        """Replaces every node by its children."""
        return self.run(cutoff, 1, None)

    def measure(self, cutoff: float) -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]:
        """The nodes' bounds and guides."""
        self._allow(self.size)
        self._set(job=_MEASURE, effort=0, batch=self.size, cutoff=self.program.cutoff(cutoff))
        self._kernel.run(self._arguments)
        return self._values[: self.size], self._guides[: self.size]

    def least_bound(self, nodes: Words, cutoff: float) -> float:
        """It is exact even where the kernel has a fault."""
        self.hold(nodes)
        values, guides = self.measure(cutoff)
        is_faulty, program = np.isnan(guides), self.program
        faulty = program.layout.decode(nodes[:, is_faulty]) if is_faulty.any() else []
        exact = [plain.Tree(program.problem, program.goal).bound(node, cutoff) for node in faulty]
        return min(exact if is_faulty.all() else [*exact, values[~is_faulty].min().item()], default=math.inf)


class CpuWorker(Worker):
    longest_stretch = 0.002

    def __init__(self, program: Program, most_bytes: int) -> None:
        self._stack, self._node_bytes = Stack(program, most_bytes), program.node_bytes
        lanes = this_machine().vector_bytes // program.dtype.itemsize
        pairs = _BATCH_BYTES // self._node_bytes // (2 * lanes)
        self._batch = min(max(2 * pairs, 1) * lanes, _LARGEST_BATCH)
        self._is_single, self._trial_every, self._until_trial = False, _FIRST_TRIAL, _FIRST_TRIAL
        self._is_diving = program.goal.optimises

    @property
    def size(self) -> int:  # type: ignore[override]
        return self._stack.size

    def take(self, nodes: Words) -> None:
        self._stack.hold(nodes)

    def give_some(self) -> Words:
        """Every other node, so that both halves have large and small subtrees, and promising ones."""
        nodes = self.open_nodes()
        self._stack.hold(nodes[:, ::2])
        return nodes[:, 1::2]

    def open_nodes(self) -> Words:
        return self._stack.nodes.astype(np.int64)

    def advance(self, cutoff: float, turns: int) -> Harvest:
        if self._is_diving and cutoff == math.inf:
            # Nothing is pruned before the first solution, so the way down to it is best taken one node wide.
            held, harvest = self.size, self._stack.run(cutoff, turns, 1, singly=True)
            self._is_diving = self.size >= held
            return harvest
        harvest, pace = self._timed(cutoff, turns, self._is_single)
        self._until_trial -= 1
        if self._until_trial > 0 or turns < _TRIAL_PART or not self.size or harvest.suspects is not None:
            return harvest
        # Where lanes part ways often, one node at a time is faster. Only a trial tells.
        turns = min(turns // _TRIAL_PART, _LONGEST_TRIAL)
        trial, other_pace = self._timed(min(cutoff, harvest.value), turns, not self._is_single)
        is_better = other_pace > _CLEARLY * pace
        self._is_single ^= is_better
        self._trial_every = self._until_trial = _FIRST_TRIAL if is_better else 2 * self._trial_every
        return harvest.plus(trial, self._stack.program.goal)

    def _timed(self, cutoff: float, turns: int, singly: bool) -> tuple[Harvest, float]:
        started, is_roomy = time.thread_time(), self.size * self._node_bytes < _ROOMY_BYTES
        harvest = self._stack.run(cutoff, turns, self._batch if is_roomy else 1, singly)
        return harvest, harvest.nodes / max(time.thread_time() - started, 1e-9)
