"""Runs a measurement in a process of its own, so that thread pools, caches and crashes cannot reach the next one."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Self

TIME_LIMIT_SECONDS = 900
EXIT_SECONDS = 3  # For a process to tidy up before it is killed.


@dataclass(frozen=True)
class Failure:
    """Why there is no figure: one word for a table, and the cause in full."""

    status: str
    cause: str

    def __str__(self) -> str:
        return f"{self.status} ({' '.join(self.cause.split())[:300]})"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_threads(threads: int) -> None:
    """Holds every process started from now on to this many threads."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "HL_NUM_THREADS"), str(threads)))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Nothing here uses it, and its idle threads spin.
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting: it sizes its pool from the affinity.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


class Worker:
    """A fresh interpreter that serves calls until one fails. The next call then starts another.

    With `whole_group`, every process that the worker has started ends with it.
    """

    def __init__(self, whole_group: bool = False) -> None:
        self._whole_group = whole_group
        self._process: BaseProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._stop(patience=0 if error_type else EXIT_SECONDS)

    def call(self, seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns `function(*arguments)`, or a `Failure`."""
        if seconds <= 0:
            return Failure("late", "its share of the time was used up")
        if self._process is None:
            self._start()
        try:
            self._connection.send((function, arguments))
            answered = self._connection.poll(seconds)
            reply = self._connection.recv() if answered else Failure("late", f"no result in {seconds:.0f} s")
        except (EOFError, ConnectionError):
            self._process.join(EXIT_SECONDS)
            reply = Failure("failed", f"the process ended with code {self._process.exitcode}")
        if isinstance(reply, Failure):
            self._stop(patience=0)  # After a bad access on a GPU, every later call in that process fails too.
        return reply

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._whole_group))
        process.start()
        theirs.close()
        self._process = process

    def _stop(self, patience: float) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        self._connection.close()
        process.join(patience)
        if self._whole_group:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Returns `function(*arguments)` from a fresh interpreter, or a `Failure`."""
    with Worker() as worker:
        return worker.call(TIME_LIMIT_SECONDS, function, *arguments)


def failure_from(error: Exception) -> Failure:
    status = "missing" if isinstance(error, ModuleNotFoundError) else "failed"
    return Failure(status, f"{type(error).__name__}: {error}")


def _serve(connection: Connection, whole_group: bool) -> None:
    if whole_group:
        os.setsid()
    with suppress(EOFError):
        while True:
            function, arguments = connection.recv()
            try:
                connection.send(function(*arguments))
            except Exception as error:
                connection.send(failure_from(error))
