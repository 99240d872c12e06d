"""The processes that share a run: those that mpiexec started, or this one alone."""

from __future__ import annotations

import atexit
import os
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from hotloop.errors import Error, ToolchainError
from hotloop.targets.cpu.machine import usable_cores

Table = np.ndarray[Any, np.dtype[np.int64]]

_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
_NAP = 0.001  # seconds. MPI's own waits spin, and ignore Ctrl-C
_TIME_TO_TIDY = 0.5  # seconds, in which the first rank can remove what it has half written
_INTERRUPTED = 130


class Ranks:
    """A single process. The first rank writes the output, and reports the errors of all."""

    rank, size = 0, 1
    on_machine = 1  # how many share this one's memory

    def threads(self) -> int | None:
        """This rank's share of the cores."""
        return None

    @contextmanager
    def together(self, tell_all: bool = False) -> Iterator[None]:
        """Waits for all the ranks at the end. If any of them raised an error, none goes on.

        The first rank raises it, and the others exit quietly, unless they are told too.
        """
        yield

    def share(self, item: Any) -> list[Any]:
        """Every rank's item."""
        return [item]

    def share_row(self, row: Table, nap: float) -> Table:
        """Every rank's row of numbers, in one small collective. It sleeps `nap` seconds at a time meanwhile."""
        return row[None]

    def send(self, item: Any, rank: int) -> None:
        raise ValueError("there is no other rank")

    def receive(self, rank: int) -> Any:
        raise ValueError("there is no other rank")

    def collect(self, item: Any, take: Callable[[Any], None], tell_all: bool = False) -> None:
        """On the first rank, calls `take` with each rank's item, unless that is None."""
        if item is not None:
            take(item)


class _MpiRanks(Ranks):
    def __init__(self, mpi: Any, world: Any) -> None:
        self._world = world
        self.rank, self.size = self._world.rank, self._world.size
        node = self._world.Split_type(mpi.COMM_TYPE_SHARED)
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(usable_cores()))
        self._threads = share_of_cores(cores, node.allgather(cores))
        self.on_machine = node.size
        node.Free()

    def threads(self) -> int | None:
        return self._threads

    @contextmanager
    def together(self, tell_all: bool = False) -> Iterator[None]:
        own, report = None, None
        try:
            yield
        except Exception as error:
            own, report = error, _portable(error, self.rank)
        if reports := [report for report in self.share(report) if report]:
            # Exiting with 0 leaves the job's code to the first rank, and gives a launcher no cause to kill it early.
            raise SystemExit(0) if self.rank and not tell_all else own or reports[0]

    def share(self, item: Any) -> list[Any]:
        _wait_until(self._world.Ibarrier().Test)
        return list(self._world.allgather(item))

    def share_row(self, row: Table, nap: float) -> Table:
        table = np.empty((self.size, len(row)), row.dtype)
        _wait_until(self._world.Iallgather(row, table).Test, nap)
        return table

    def send(self, item: Any, rank: int) -> None:
        _wait_until(self._world.isend(item, rank).Test)

    def collect(self, item: Any, take: Callable[[Any], None], tell_all: bool = False) -> None:
        with self.together(tell_all):
            if self.rank:
                return self.send(item, 0)
            others = map(self.receive, range(1, self.size))  # one at a time, so that memory stays bounded
            try:
                super().collect(item, take)
                for other in others:
                    super().collect(other, take)
            finally:
                for _ in others:  # whose senders would wait for ever
                    pass

    def receive(self, rank: int) -> Any:
        _wait_until(lambda: self._world.iprobe(rank))
        return self._world.recv(source=rank)


@contextmanager
def launched(comm: Any = None) -> Iterator[Ranks]:
    """Those of a communicator, or else all. mpi4py is imported only if a launcher has started several processes."""
    count = next((int(text) for name in _SIZES if (text := os.environ.get(name, "")).isdecimal()), None)
    if comm.size == 1 if comm is not None else count == 1 or (count is None and "PMIX_RANK" not in os.environ):
        yield Ranks()
        return
    try:
        from mpi4py import MPI, run
    except (ImportError, RuntimeError) as error:
        raise ToolchainError(
            "Several ranks need mpi4py and an MPI library. Install Hotloop with its mpi extra: pip install '.[mpi]'"
        ) from error
    if count not in (None, MPI.COMM_WORLD.size):
        raise ToolchainError("mpi4py uses another MPI library than this mpiexec. Start the job with that library's.")
    _abort_after_a_traceback(run)
    world = (MPI.COMM_WORLD if comm is None else comm).Dup()  # apart from the caller's own messages
    ranks = _MpiRanks(MPI, world)
    try:
        yield ranks
    except KeyboardInterrupt:
        time.sleep(_TIME_TO_TIDY if ranks.rank else 0)
        run.set_abort_status(_INTERRUPTED)  # the others may not have had the signal
        raise
    except Exception:
        world.Free()
        raise
    world.Free()


@cache
def _abort_after_a_traceback(run: Any) -> None:
    """A rank whose script fails would otherwise wait in MPI's finalisation, while the others wait for it."""

    @atexit.register
    def abort() -> None:
        if isinstance(getattr(sys, "last_value", None), Exception) and not hasattr(sys, "ps1"):
            run.set_abort_status(1)


def share_of_cores(own: Collection[int], of_node: Sequence[Collection[int]]) -> int:
    """Each core is divided among the ranks that may use it. `of_node` has the cores of each, this one included."""
    users = Counter(core for cores in of_node for core in cores)
    return max(1, int(sum(1 / users[core] for core in own) + 1e-9))


def _wait_until(is_done: Callable[[], Any], nap: float = _NAP) -> None:
    """Quick replies are common, so the first naps are short."""
    pause = _NAP / 16
    while not is_done():
        time.sleep(pause := min(2 * pause, nap))


def _portable(error: Exception, rank: int) -> Exception:
    """One that can be pickled, and has the same exit code."""
    if isinstance(error, Error | MemoryError):
        kinds = (kind for kind in type(error).__mro__ if kind.__module__ == Error.__module__)
        kind: type[Error] = next(kinds, Error)
        return kind(f"rank {rank}: {str(error) or 'there is not enough memory'}")
    return RuntimeError(f"rank {rank}: {''.join(traceback.format_exception(error))}")
