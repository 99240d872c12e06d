"""Ctrl-C while libclang is calling back into Python."""

import sys
import time
from pathlib import Path

import pytest

from hotloop.fuse import fuse

clang = pytest.importorskip("clang.cindex")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_walk_that_is_cut_short_gives_no_program(monkeypatch, tmp_path, failure):
    path, hook, pending = Path(tmp_path, "in.cu"), sys.unraisablehook, [failure]
    path.write_text("__global__ void k(float *u) { u[0] = 1; }")
    is_null = clang.Cursor.is_null

    def failing_once(cursor):
        if pending and sys._getframe(1).f_code.co_name == "visitor":
            raise pending.pop()
        return is_null(cursor)

    monkeypatch.setattr(clang.Cursor, "is_null", failing_once)
    with pytest.raises(failure):
        fuse(path)
    time.sleep(0.02)  # no second interruption follows
    assert sys.unraisablehook is hook
