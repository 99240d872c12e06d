"""Keeps what Hotloop's own code has worked out, in the cache, for as long as that code is unchanged."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.targets.cache import cache_directory, digest, keep, kept


@cache
def _code_digest(package: str) -> str:
    root = Path(__file__).parents[1]
    files = [path for name in (package, "targets", "kernel") for path in sorted((root / name).rglob("*.py"))]
    return digest(b"".join(path.read_bytes() for path in files))


def path_of(package: str, key: str) -> Path:
    """For a result of one of Hotloop's packages."""
    return cache_directory() / package / digest(f"{_code_digest(package)} {key}".encode())


def put(path: Path, value: Any) -> None:
    """Takes JSON, in which there may be NumPy arrays of one axis. Their bytes follow it."""
    arrays = bytearray()

    def note(array: np.ndarray[Any, Any]) -> dict[str, Any]:
        arrays.extend(array.tobytes())
        return {"dtype": array.dtype.str, "count": array.size, "offset": len(arrays) - array.nbytes}

    keep(path, json.dumps(value, default=note).encode() + b"\0" + arrays)


def fetch(path: Path) -> Any:
    """None if it is absent or damaged."""
    if (content := kept(path)) is None:
        return None
    text, _, arrays = content.partition(b"\0")
    return json.loads(
        text, object_hook=lambda fields: np.frombuffer(arrays, **fields).copy() if "dtype" in fields else fields
    )
