"""The per-user cache of compiled kernels and tuning results."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_DIGEST_LENGTH = 32


def cache_directory() -> Path:
    if chosen := os.environ.get("HOTLOOP_CACHE"):
        return Path(os.path.expanduser(chosen)).absolute()
    import platformdirs

    return platformdirs.user_cache_path("hotloop")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def store(path: Path, content: bytes) -> None:
    """Writes a file whole or not at all, whatever other processes are writing to it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def keep(path: Path, code: bytes) -> None:
    """Stores compiled code, followed by its digest. A full or read-only cache costs only the next compile."""
    with suppress(OSError):
        store(path, code + digest(code).encode())


def kept(path: Path) -> bytes | None:
    """What `keep` stored, if it is intact. Loading damaged code could crash the process."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    code = content[:-_DIGEST_LENGTH]
    return code if content[-_DIGEST_LENGTH:] == digest(code).encode() else None
