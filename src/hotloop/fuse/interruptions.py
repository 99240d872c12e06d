"""Keeps Ctrl-C from being lost in libclang, or held up in NVRTC.

libclang's binding walks a tree through callbacks, and Python drops what a callback raises. The walk then ends early,
so the program would be fused without some of its statements.
"""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_PAUSE = 0.005  # seconds, in which the callback returns


@contextmanager
def nothing_dropped() -> Iterator[None]:
    """Raises again what was dropped in the block. The hook is the whole process's, so only one thread may be inside."""
    usual, dropped, timers = sys.unraisablehook, list[BaseException](), list[threading.Timer]()

    def note(report: Any) -> None:
        if not isinstance(report.exc_value, KeyboardInterrupt | MemoryError | RecursionError):
            usual(report)
            return
        dropped.append(report.exc_value)
        if isinstance(report.exc_value, KeyboardInterrupt):
            timers.append(timer := threading.Timer(_PAUSE, _thread.interrupt_main))
            timer.start()

    sys.unraisablehook = note
    try:
        yield
    finally:
        sys.unraisablehook = usual
        for timer in timers:
            timer.cancel()
        if dropped:
            raise dropped[0] from None


def interruptibly(call: Callable[[], T]) -> T:
    """For a long call into a library. It runs on a thread that the process does not wait for, as a pool's would be."""
    outcome = Future[T]()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result()
