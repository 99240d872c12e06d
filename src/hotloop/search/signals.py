"""Puts off SIGINT and SIGTERM until a checkpoint has been written."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_signals(is_wanted: bool) -> Iterator[list[int]]:
    """Gives a list, to which one is added when it comes. It takes effect after the block; a second does at once."""
    caught: list[int] = []
    is_possible = is_wanted and threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_possible}
    usual = {number: handler for number, handler in usual.items() if handler not in (None, signal.SIG_IGN)}

    def note(number: int, _: Any) -> None:
        caught.append(number)
        if number == signal.SIGINT:  # schedulers and launchers may send SIGTERM twice
            signal.signal(number, usual[signal.SIGINT])

    for number in usual:
        signal.signal(number, note)
    try:
        yield caught
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])
