"""Values that Python works out again on every call: arguments, globals, and arithmetic on them alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter
from typing import Any

_FREE = object()


@dataclass(eq=False)
class Source:
    """How to get one value. Without a function it is an argument, or a constant."""

    sample: Any  # its value in the call being read
    function: Callable[..., Any] | None = None
    operands: tuple[Source, ...] = ()


@dataclass
class Host:
    """The sources that a reading has used, and those whose values it has relied on."""

    arguments: list[Source]
    derived: dict[Hashable, Source] = field(default_factory=dict)
    pinned: dict[Source, Any] = field(default_factory=dict)

    def apply(self, function: Callable[..., Any], *operands: Source, key: Hashable = None) -> Source:
        """Calls a pure function. `key` stands for one that is made anew each time."""
        identity = (function if key is None else key, operands)
        if identity not in self.derived:
            self.derived[identity] = Source(function(*(operand.sample for operand in operands)), function, operands)
        return self.derived[identity]

    def attribute(self, source: Source, name: str) -> Source:
        return self.apply(attrgetter(name), source, key=("attribute", name))

    def item(self, source: Source, index: Hashable) -> Source:
        return self.apply(itemgetter(index), source, key=("item", index))

    def pin(self, source: Source) -> Any:
        """The value, which every call that reuses this reading must then have."""
        if source.function is not None or source in self.arguments:
            self.pinned[source] = source.sample
        return source.sample

    def forget_samples(self) -> None:
        """Lets go of the caller's arrays."""
        for source in (*self.arguments, *self.derived.values()):
            source.sample = None


class Replay:
    """Works out the wanted sources from a call's arguments, and checks the pinned ones."""

    def __init__(self, host: Host, wanted: Iterable[Source], pinned: dict[Source, Any]) -> None:
        needed = {*wanted, *pinned}
        constants: dict[Source, None] = {}
        derived = list(host.derived.values())
        for source in reversed(derived):
            if source in needed:
                needed.update(source.operands)
        derived = [source for source in derived if source in needed]
        operands = [operand for source in derived for operand in source.operands]
        for source in (*wanted, *operands):
            if source.function is None and source not in host.arguments:
                constants[source] = None
        self.sources = [*host.arguments, *constants, *derived]
        self.places = {source: place for place, source in enumerate(self.sources)}
        self._constants = [source.sample for source in constants]
        self._pinned_arguments = [
            (self.places[source], pinned[source]) for source in host.arguments if source in pinned
        ]
        self._steps: list[tuple[Any, int, Sequence[int], Any]] = []
        for source in derived:
            first, *rest = (self.places[operand] for operand in source.operands)
            self._steps.append((source.function, first, rest, pinned.get(source, _FREE)))

    def __call__(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The values in the order of `sources`, or None if the call differs from the one that was read."""
        values = [*arguments, *self._constants]
        try:
            for place, expected in self._pinned_arguments:
                if values[place] != expected:
                    return None
            for function, first, rest, expected in self._steps:
                value = function(values[first], *[values[place] for place in rest]) if rest else function(values[first])
                if (
                    expected is not _FREE
                    and value is not expected
                    and (type(value), value) != (type(expected), expected)
                ):
                    return None
                values.append(value)
        except Exception:  # reading the function again raises it, if it is the function's own
            return None
        return values
