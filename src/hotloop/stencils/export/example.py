"""The call that an export is planned from, and where each of its values comes from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from hotloop.errors import UnsupportedError
from hotloop.kernel.python.host import Replay, Source
from hotloop.kernel.python.labelled import values_of
from hotloop.stencils.plans import plan_for
from hotloop.stencils.reader.results import sources_of
from hotloop.targets.arrays import is_distributed

_OF_FUNCTIONS = ("__code__", "__globals__", "__closure__", "__defaults__", "__kwdefaults__")


class Route(NamedTuple):
    """The way to an argument, or to a field or an item of one."""

    order: tuple[int, ...]
    name: str


class Example:
    def __init__(self, function: FunctionType, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        given, self.name = [*arguments, *keywords.values()], function.__name__
        self.plan = plan = plan_for(function, given, list(keywords))
        host, recorder = plan.host, plan.recorder
        wanted = [*recorder.inputs.values(), *recorder.given.values(), *sources_of(plan.result)]
        replay = Replay(host, wanted, host.pinned)
        call, values = plan.match(given), replay(given)
        if call is None or values is None:
            raise self.refusal("something that it reads changes each time it is read", "Pass that as an argument.")
        if any(map(is_distributed, values)):
            raise self.refusal("its arrays are spread over ranks", "Export with plain arrays, such as `u.local`.")
        self.call, self.values = call, dict(zip(replay.sources, values, strict=True))

        code = function.__code__
        declared = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        names = [declared[n] if n < code.co_argcount else f"argument{n}" for n in range(len(arguments))]
        self.routes = {
            source: Route((declared.index(name) if name in declared else len(declared), place), name)
            for place, (source, name) in enumerate(zip(host.arguments, [*names, *keywords], strict=True))
        }
        self.varying = set(host.arguments)  # all that depends on an argument
        identities: dict[Any, Source] = host.derived
        self.keys = {source: key for (key, _), source in identities.items()}  # what each applies to its operands
        for source, key in self.keys.items():
            if source in self.values:
                self._trace(source, key)

    def _trace(self, source: Source, key: Any) -> None:
        step, part = key if isinstance(key, tuple) else (None, None)
        if self.varying.isdisjoint(source.operands) or (step == "attribute" and part in _OF_FUNCTIONS):
            return
        self.varying.add(source)
        route, owner = self.routes.get(source.operands[0]), self.values[source.operands[0]]
        if route and key is values_of:
            self.routes[source] = route
        elif route and step in ("attribute", "item"):
            parts = list(owner if isinstance(owner, dict) else getattr(owner, "__dict__", ()))
            place = parts.index(part) if part in parts else part if isinstance(part, int) else len(parts)
            label = owner._fields[part] if step == "item" and hasattr(owner, "_fields") else part
            self.routes[source] = Route((*route.order, place), f"{route.name}_{label}")

    def refusal(self, cause: str, advice: str) -> UnsupportedError:
        return UnsupportedError(f"{self.name} cannot be exported: {cause}. {advice}")
