"""Nodes are records: tuples, named tuples and dataclasses, nested at will. Anything else in one is a leaf."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any


def parts(value: Any) -> dict[str, Any] | None:
    """By name. None for a leaf."""
    if isinstance(value, tuple):
        return dict(zip(getattr(value, "_fields", map(str, range(len(value)))), value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if (found := parts(value)) is None:
        yield name, value
    else:
        for key, part in found.items():
            yield from leaves(part, f"{name}.{key}")


def mapped(value: Any, name: str, change: Callable[[str, Any], Any]) -> Any:
    """The same record, with other leaves."""
    if (found := parts(value)) is None:
        return change(name, value)
    changed = {key: mapped(part, f"{name}.{key}", change) for key, part in found.items()}
    if isinstance(value, tuple):
        return tuple.__new__(type(value), changed.values())
    record = object.__new__(type(value))
    for key, part in changed.items():
        object.__setattr__(record, key, part)
    return record
