"""A worker on a GPU. Each block of threads is a crew with a stack of its own, in device memory.

Between two launches the host sees only the stacks' sizes. It pairs empty crews with full ones, and a kernel moves the
nodes. The crews start few and their buffers small, and both grow with the search, within a budget.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hotloop.errors import DeviceMemoryError
from hotloop.kernel import ir
from hotloop.kernel.expr import ZERO, Expr, cast, const, load, offset, var
from hotloop.kernel.types import I64, INDEX, U32, Type
from hotloop.search import kernels
from hotloop.search.kernels import MARGIN, SOLUTION_ROOM, STATE, End, State, Threads
from hotloop.search.layout import Words
from hotloop.search.program import Program
from hotloop.search.protocol import Goal
from hotloop.search.reader.visit import COUNTS, STRIDES
from hotloop.search.worker import MOST_BYTES, Harvest, TooDeepError, Worker
from hotloop.targets.gpu.device import Address, Device, Queue

BLOCK, _RESIDENT = 128, 4  # so that a thread has 128 registers
_CREWS_A_UNIT = 8
_FIRST_CREWS, _CREW_GROWTH = 4, 4
_BATCH_WORDS = 32  # that a thread visits in a turn, so that small nodes share the cost of its barriers
_GIFT_BYTES = 4 << 20  # at most, to another worker
_ROOMY_PART = 64  # of the budget. Past it a crew takes fewer nodes a turn, which needs less memory
_SOURCE, _STEP, _TARGET, _COUNT = range(4)  # a row of a plan of moves
_FULL = {End.TOO_MANY_CHILDREN: "children", End.STACK_FULL: "stack"}
_FEWEST_TURNS = 16  # of a launch, unless so many take longer than a stretch
_TURNS_TO_GROW = 64  # of each crew, before there are more. Wider at once, the search would be slow to reach a solution

Integers = np.ndarray[Any, np.dtype[np.int64]]


def _numbers() -> tuple[ir.Block, Expr, Expr]:
    thread, block = var("thread", U32), var("block", U32)
    return (
        [ir.Intrinsic("thread", (), thread), ir.Intrinsic("block", (), block)],
        cast(thread, INDEX),
        cast(block, INDEX),
    )


def search_function(program: Program) -> ir.DeviceFunction:
    visit, (head, thread, block), crew = program.visit, _numbers(), var("crew")
    pointer = visit.width.word.pointer
    starts = {var(name, pointer): crew * visit.layout.size * stride + MARGIN for name, stride in STRIDES.items()}
    starts[visit.values] = crew * SOLUTION_ROOM
    body = [
        ir.Array(COUNTS, 3, is_shared=True),
        *head,
        ir.Declare(STATE, offset(var("states", STATE.type), block * len(State))),
        ir.Declare(crew, cast(load(STATE, const(State.CREW)), INDEX)),
        *(ir.Declare(own, offset(var(f"all_{own.attr}", own.type), start)) for own, start in starts.items()),
        *kernels.search(visit, program.goal, Threads(BLOCK, thread)),
    ]
    return ir.on_device("search", body, threads=BLOCK, resident=_RESIDENT)


def move_function(word: Type) -> ir.DeviceFunction:
    """A thread moves one word of one row of the plan, from the last node back, so a stack can be thinned in place."""
    (head, thread, block), words, each = _numbers(), var("words"), var("each")
    number = block * BLOCK + thread
    row = [var(name) for name in ("first_source", "step", "first_target", "count")]
    plan = [cast(load(var("plan", I64.pointer), number // words * len(row) + part), INDEX) for part in range(len(row))]
    source = load(var("source", word.pointer), number % words * var("source_stride") + row[_SOURCE] - each * row[_STEP])
    target = load(var("target", word.pointer), number % words * var("target_stride") + row[_TARGET] - each)
    moves: ir.Block = [*map(ir.Declare, row, plan), ir.For(each, ZERO, row[_COUNT], [ir.assign(target, source)])]
    return ir.on_device("move", [*head, ir.If(number < var("rows") * words, moves)], threads=BLOCK)


def _load(program: Program, device: Device) -> Any:
    return device.load([search_function(program), move_function(program.visit.width.word)], False)


class GpuWorker(Worker):
    longest_stretch = 0.03

    def __init__(self, program: Program, device: Device) -> None:
        self.size, self._program, self._device, self._words = 0, program, device, program.layout.size
        loaded = program.compiled(device, lambda: _load(program, device))
        self._kernels = {function.name: (function, kernel) for function, kernel in loaded.items()}
        self._budget = min(MOST_BYTES, device.memory // 4)
        self._most_crews = device.architecture.units * _CREWS_A_UNIT
        self._batch = BLOCK * min(max(_BATCH_WORDS // self._words, 1), 4)
        self._rooms = {"stack": 8 * self._batch, "children": 2 * self._batch}
        self._rooms["solutions"] = 0 if program.goal == Goal.COUNT else 2 * self._batch
        self._sizes, self._turns = np.zeros(0, np.int64), 1
        self._visited, self._fewest_turns = 0, 1
        self._memory: dict[str, Any] = {}  # and the other arguments of the search
        with self._queue() as queue:
            self._data = {
                p.attr: _upload(queue, data) if p.type.is_pointer else data for p, data in program.data.items()
            }

    @contextmanager
    def _queue(self) -> Iterator[Queue]:
        try:
            with self._device.queue([]) as queue:
                yield queue
        except MemoryError as error:
            raise DeviceMemoryError(f"{self._device.name} has no room for the search's stacks.") from error

    def _launch(self, queue: Queue, name: str, blocks: int, values: dict[str, Any]) -> None:
        function, kernel = self._kernels[name]
        arguments = [
            values[p.attr] if p.type.is_pointer else p.type.dtype.type(values[p.attr]) for p in function.parameters
        ]
        queue.launch(kernel, blocks, arguments)

    def _stride(self, buffer: str) -> int:
        room = self._rooms[buffer]
        return (kernels.children_length(room) if buffer == "children" else room) + 2 * MARGIN

    def _column(self, buffer: str, crews: Integers, column: Any) -> Integers:
        """Where it starts, among all the crews' buffers."""
        return crews * self._words * self._stride(buffer) + MARGIN + column  # type: ignore[no-any-return]

    def _bottoms(self, crews: Integers) -> Integers:
        return self._column("stack", crews, self._rooms["stack"] - 1)

    def _move(self, queue: Queue, source: tuple[Address, int], target: tuple[Address, int], *plan: Any) -> None:
        """The buffers come with their strides, and the plan by its columns."""
        rows = np.column_stack(np.broadcast_arrays(*plan)).astype(np.int64)
        values = dict(zip(("source", "source_stride", "target", "target_stride"), (*source, *target), strict=True))
        values |= {"plan": _upload(queue, rows), "rows": len(rows), "words": self._words}
        self._launch(queue, "move", -(-len(rows) * self._words // BLOCK), values)
        queue.mark()()  # the plan's memory is about to be freed

    def _buffer(self, name: str) -> tuple[Address, int]:
        return self._memory[f"all_{name}"], self._stride(name)

    def _fetch(self, queue: Queue, buffer: str, lasts: Integers, counts: Any, step: int = 1) -> Words:
        counts = np.broadcast_to(counts, lasts.shape)
        nodes = np.empty((self._words, counts.sum()), self._program.dtype)
        if nodes.size:
            transit = queue.allocate(nodes.nbytes)
            self._move(queue, self._buffer(buffer), (transit, nodes.shape[1]), lasts, step, counts.cumsum() - 1, counts)
            queue.download(nodes.reshape(-1).view(np.uint8), transit)
        return nodes.astype(np.int64)

    def _deal(self, queue: Queue, nodes: Words, crews: int) -> None:
        """Makes new buffers, for as many of the crews as the budget allows."""
        count, item = nodes.shape[1], self._program.dtype.itemsize
        while True:
            self._rooms["stack"] = max(self._rooms["stack"], 2 * -(-count // crews))
            if crews * self._words * item * sum(map(self._stride, self._rooms)) <= self._budget:
                break
            if crews == 1:
                raise TooDeepError(count, self._budget)
            crews = self._most_crews = crews // 2
        self._memory = {}
        solution_room = 2 * self._batch
        self._memory = {
            **{f"all_{name}": queue.allocate(crews * self._words * self._stride(name) * item) for name in self._rooms},
            **{f"{name}_stride": self._stride(name) for name in self._rooms},
            "all_values": queue.allocate(crews * solution_room * I64.size),
            "states": queue.allocate(crews * len(State) * I64.size),
            "child_room": self._rooms["children"],
            "solution_room": solution_room,
        }
        self._spread(queue, nodes, crews)

    def _spread(self, queue: Queue, nodes: Words, crews: int) -> None:
        ends = -(-np.arange(crews + 1) * nodes.shape[1] // crews)
        self._sizes, self.size = np.diff(ends), nodes.shape[1]
        if self.size:
            source = _upload(queue, nodes.astype(self._program.dtype)), self.size
            self._move(
                queue, source, self._buffer("stack"), ends[1:] - 1, 1, self._bottoms(np.arange(crews)), self._sizes
            )

    def take(self, nodes: Words) -> None:
        crews, count, room = len(self._sizes), nodes.shape[1], self._rooms["stack"]
        with self._queue() as queue:
            if count <= crews * room:
                self._spread(queue, nodes, crews)
            else:  # more crews before longer stacks, which never shrink and would leave no room for more crews
                self._deal(queue, nodes, min(max(2 * count // room + 1, _FIRST_CREWS), self._most_crews))

    def _all_nodes(self, queue: Queue) -> Words:
        return self._fetch(queue, "stack", self._bottoms(np.arange(len(self._sizes))), self._sizes)

    def open_nodes(self) -> Words:
        with self._queue() as queue:
            return self._all_nodes(queue)

    def _fullest(self, least: int) -> Integers:
        order = np.argsort(-self._sizes, kind="stable")
        return order[self._sizes[order] >= least]

    def _thin(self, queue: Queue, crews: Integers) -> None:
        """Drops every other node, from the bottom one on."""
        self._sizes[crews] //= 2
        bottoms, stacks = self._bottoms(crews), self._buffer("stack")
        self._move(queue, stacks, stacks, bottoms - 1, 2, bottoms, self._sizes[crews])

    def give_some(self) -> Words:
        crews = self._fullest(2) if self._sizes.max() > 1 else self._fullest(1)[::2]
        counts = (self._sizes[crews] + 1) // 2
        kept = max(np.count_nonzero(counts.cumsum() * self._words * I64.size <= _GIFT_BYTES), 1)
        with self._queue() as queue:
            nodes = self._fetch(queue, "stack", self._bottoms(crews[:kept]), counts[:kept], step=2)
            self._thin(queue, crews[:kept])
        self.size -= nodes.shape[1]
        return nodes

    def _balance(self, queue: Queue) -> bool:
        """Says whether most crews now have work."""
        idle, donors = np.flatnonzero(self._sizes == 0), self._fullest(2)
        if (
            len(donors) == len(self._sizes) < self._most_crews
            and self._visited > len(donors) * self._batch * _TURNS_TO_GROW
        ):
            self._deal(queue, self._all_nodes(queue), min(len(donors) * _CREW_GROWTH, self._most_crews))
        elif pairs := min(len(idle), len(donors)):
            idle, donors, stacks = idle[:pairs], donors[:pairs], self._buffer("stack")
            self._sizes[idle] = (self._sizes[donors] + 1) // 2
            self._move(queue, stacks, stacks, self._bottoms(donors), 2, self._bottoms(idle), self._sizes[idle])
            self._thin(queue, donors)
        return bool(4 * np.count_nonzero(self._sizes) >= 3 * self._most_crews)

    def advance(self, cutoff: float, turns: int) -> Harvest:
        with self._queue() as queue:
            is_busy = self._balance(queue)
            crews = np.flatnonzero(self._sizes)
            states = np.zeros((len(crews), len(State)), np.int64)
            states[:, State.CREW], states[:, State.SIZE] = crews, self._sizes[crews]
            queue.upload(self._memory["states"], states.reshape(-1).view(np.uint8))
            # Launches are short while many crews wait for work, since only between two can they get it.
            self._turns = max(min(turns, 2 * self._turns if is_busy else self._turns // 2), self._fewest_turns)
            values = {"cutoff": self._program.cutoff(cutoff), "effort": self._turns, "batch": self._batch}
            started = time.perf_counter()
            self._launch(queue, "search", len(crews), self._data | self._memory | values)
            queue.download(states.reshape(-1).view(np.uint8), self._memory["states"])
            affordable = states[:, State.TURNS].max() * self.longest_stretch / (time.perf_counter() - started)
            self._fewest_turns = min(int(affordable) + 1, _FEWEST_TURNS)
            self._sizes[crews] = states[:, State.SIZE]
            self.size = int(self._sizes.sum())
            harvest = self._harvest(queue, crews, states.T)
            self._visited += harvest.nodes
            full = [name for end, name in _FULL.items() if end in states[:, State.END]]
            if full and harvest.suspects is None:
                nodes = self._all_nodes(queue)
                self._rooms |= {name: 2 * self._rooms[name] for name in full}
                if sum(self._rooms.values()) * self._program.node_bytes > self._budget // _ROOMY_PART:
                    self._batch = max(self._batch // 4, 1)
                self._deal(queue, nodes, len(self._sizes))
        return harvest

    def _harvest(self, queue: Queue, crews: Integers, state: Integers) -> Harvest:
        nodes, low, high = (sum(state[part].tolist()) for part in (State.NODES, State.SUM_LOW, State.SUM_HIGH))
        harvest = Harvest(nodes, low + (high << 31), turns=int(state[State.TURNS].max()))
        if len(solved := np.flatnonzero(state[State.SOLUTIONS])):
            lasts, counts = state[State.SOLUTIONS] - 1, state[State.SOLUTIONS]
            if self._program.goal.optimises:
                values = [self._program.value_in(word) for word in state[State.CUTOFF][solved].tolist()]
                harvest.value = min(values)
                solved, lasts, counts = solved[[values.index(harvest.value)]], state[State.BEST], np.ones_like(counts)
            lasts = self._column("solutions", crews[solved], lasts[solved])
            harvest.solutions.append(self._fetch(queue, "solutions", lasts, counts[solved]))
        if len(faulty := crews[state[State.END] == End.FAULT][:1]):
            harvest.suspects = self._fetch(queue, "stack", self._bottoms(faulty), self._sizes[faulty])[:, : self._batch]
        return harvest


def _upload(queue: Queue, array: np.ndarray[Any, Any]) -> Address:
    address = queue.allocate(max(array.nbytes, 1))
    if array.size:
        queue.upload(address, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    return address
