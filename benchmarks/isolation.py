"""Runs a measurement in a process of its own, so that thread pools, caches and crashes cannot reach the next one."""

import multiprocessing
import os
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

TIME_LIMIT_SECONDS = 900


@dataclass(frozen=True)
class Failure:
    """Why there is no figure: one word for a table, and the cause in full."""

    status: str
    cause: str


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_threads(threads: int) -> None:
    """Holds every process started from now on to this many threads."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "HL_NUM_THREADS"), str(threads)))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Nothing here uses it, and its idle threads spin.
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting: it sizes its pool from the affinity.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Returns `function(*arguments)` from a fresh interpreter, or a `Failure`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_reply, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        if not receiver.poll(TIME_LIMIT_SECONDS):
            return Failure("failed", f"no result in {TIME_LIMIT_SECONDS} s")
        reply = receiver.recv()
        process.join(10)
        return reply
    except EOFError:
        process.join(10)
        return Failure("failed", f"the process ended with code {process.exitcode}")
    finally:
        process.kill()
        process.join()


def failure_from(error: Exception) -> Failure:
    status = "missing" if isinstance(error, ModuleNotFoundError) else "failed"
    return Failure(status, f"{type(error).__name__}: {error}")


def _reply(sender: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    try:
        sender.send(function(*arguments))
    except Exception as error:
        sender.send(failure_from(error))
