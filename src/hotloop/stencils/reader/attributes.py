"""Assignment to an object's attributes. Each is a variable that goes with every call, and is set after the kernel."""

from __future__ import annotations

import ast
import copy
import inspect
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from hotloop.errors import UnsupportedError
from hotloop.kernel.expr import TRUE
from hotloop.kernel.python.frames import Frame
from hotloop.kernel.python.host import Source
from hotloop.kernel.python.outside import Compiled, Namespace
from hotloop.stencils.program import Buffer
from hotloop.stencils.reader.logs import Joined
from hotloop.stencils.reader.results import Result, result_of
from hotloop.stencils.reader.values import View, is_number

if TYPE_CHECKING:
    from hotloop.stencils.reader.reading import Reader

_MISSING = object()
_FOLLOWED = (FunctionType, Compiled, MemberDescriptorType, property, staticmethod, classmethod)
_PLAIN_SETTERS: tuple[object, ...] = (object.__setattr__, SimpleNamespace.__setattr__)
_PLAIN_GETTERS: tuple[object, ...] = (object.__getattribute__, SimpleNamespace.__getattribute__)


@dataclass(frozen=True)
class Attribute:
    owner: Source
    name: str


class NewAttribute(Exception):
    """Loops must know of an attribute before they meet it, so the function is read again."""

    def __init__(self, attribute: Attribute) -> None:
        self.attribute = attribute


class Attributes:
    def __init__(self, reader: Reader, assigned: Sequence[Attribute]) -> None:
        self.reader = reader
        # No variable of the user's has a blank.
        self.names = {attribute: f"{attribute.name} {number}" for number, attribute in enumerate(assigned)}
        self.first = {variable: self._first(attribute) for attribute, variable in self.names.items()}
        self.last = dict(self.first)  # while no call is open
        self._functions: dict[ast.AST, ast.FunctionDef] = {}

    def _first(self, attribute: Attribute) -> Any:
        host, name = self.reader.host, attribute.name
        if not host.pin(host.apply(hasattr, attribute.owner, Source(name))):
            return _MISSING
        return _checked(self.reader.outside.adopt(host.attribute(attribute.owner, name), name), name)

    @property
    def _scope(self) -> dict[str, Any]:
        return self.reader.frames[-1].variables if self.reader.frames else self.last

    def _variable(self, owner: Namespace, name: str) -> str | None:
        host = self.reader.host
        for attribute, variable in self.names.items():
            if attribute.name == name and (
                attribute.owner is owner.source or host.pin(host.apply(operator.is_, attribute.owner, owner.source))
            ):
                return variable
        return None

    def get(self, owner: Any, name: str) -> tuple[Any] | None:
        """The value, if it is one of those that are assigned."""
        if not self.names or not isinstance(owner, Namespace):
            return None
        if variable := self._variable(owner, name):
            if self._scope[variable] is _MISSING:
                raise AttributeError(f"{type(owner.source.sample).__name__!r} object has no attribute {name!r}")
            return (self._scope[variable],)
        if _is_worked_out(owner.source.sample, name):  # by the host, which sees only the values from before the call
            raise UnsupportedError(f"`.{name}` may depend on attributes that are assigned. Make it a plain property.")
        return None

    def set(self, owner: Any, name: str, value: Any) -> None:
        if not isinstance(owner, Namespace) or not _is_plain(owner.source.sample, name):
            raise UnsupportedError(
                f"`.{name}` cannot be assigned: only an ordinary object's plain attributes can. "
                f"Write into the array (`x.{name}[...] = new`), or return the new value."
            )
        if not (variable := self._variable(owner, name)):
            if isinstance(value, View) and self._holds(owner, name, value):
                return  # the end of an in-place operator
            raise NewAttribute(Attribute(owner.source, name))
        if self.reader.recorder.reached is not TRUE:
            raise UnsupportedError("An attribute cannot be assigned inside a condition. Do it on a line of its own.")
        self._scope[variable] = _checked(value, name)

    def _holds(self, owner: Namespace, name: str, value: View) -> bool:
        instance = owner.source.sample
        is_own = name in getattr(instance, "__dict__", [name]) and hasattr(instance, name)
        return is_own and self.reader.outside.attribute(owner, name) is value

    @contextmanager
    def lent_to(self, frame: Frame) -> Iterator[None]:
        """Moves the variables into a call, where its loops and branches carry them as they do its own."""
        names, outer = list(self.names.values()), self._scope
        if names and isinstance(function := frame.function, ast.FunctionDef):
            if function not in self._functions:
                self._functions[function] = _assigning(function, names)
            frame.function = self._functions[function]
            frame.live_at_loops = {node: live.union(names) for node, live in frame.live_at_loops.items()}
        frame.variables |= {name: outer.pop(name) for name in names}
        try:
            yield
        finally:
            outer |= {name: frame.variables.pop(name) for name in names if name in frame.variables}

    def result(self, value: Any) -> Buffer | Source | Result:
        reader = self.reader
        changed = {a: self.last[name] for a, name in self.names.items() if self.last[name] is not self.first[name]}
        logs = reader.lists.callers
        if not changed and not logs:
            return result_of(reader.recorder, reader.outside, value)
        added = [Joined(reader, log, list) for log in logs.values()]
        values = result_of(reader.recorder, reader.outside, (value, [*changed.values()], added))
        names, owners = [attribute.name for attribute in changed], [attribute.owner for attribute in changed]
        return Result(lambda *parts: partial(_finish, names, *parts), [values, *owners, *logs], is_deferred=True)


def _finish(names: Sequence[str], values: Sequence[Any], *owners: Any) -> Any:
    """`owners` are the objects, and then the caller's lists."""
    returned, assigned, added = values
    for owner, name, value in zip(owners[: len(names)], names, assigned, strict=True):
        setattr(owner, name, value)
    for owner, items in zip(owners[len(names) :], added, strict=True):
        owner.extend(items)
    return returned


def _checked(value: Any, name: str) -> Any:
    if value is not None and not is_number(value) and not isinstance(value, View):
        raise UnsupportedError(f"`.{name}` is assigned, so it can hold only an array, a number or None.")
    return value


def _is_plain(instance: Any, name: str) -> bool:
    """Whether setting it would run no code, and succeed."""
    kind = type(instance)
    found = inspect.getattr_static(kind, name, None)
    has_room = isinstance(found, MemberDescriptorType) or (
        hasattr(instance, "__dict__") and not hasattr(type(found), "__get__") and not hasattr(type(found), "__set__")
    )
    is_ordinary = kind.__setattr__ in _PLAIN_SETTERS and kind.__getattribute__ in _PLAIN_GETTERS
    return has_room and is_ordinary and not hasattr(kind, "__getattr__")


def _is_worked_out(instance: Any, name: str) -> bool:
    found = next((vars(kind)[name] for kind in type(instance).__mro__ if name in vars(kind)), _MISSING)
    if found is _MISSING:
        return hasattr(type(instance), "__getattr__")
    return name != "__class__" and not isinstance(found, _FOLLOWED) and hasattr(type(found), "__get__")


def _assigning(function: ast.FunctionDef, names: Sequence[str]) -> ast.FunctionDef:
    """A copy with `name = name` in each loop, and in each branch that might assign an attribute."""
    function = copy.deepcopy(function)

    def mark(block: list[ast.stmt]) -> None:
        same = [ast.Assign([ast.Name(name, ast.Store())], ast.Name(name, ast.Load())) for name in names]
        block[:0] = [ast.copy_location(statement, block[0]) for statement in same]

    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt) and not isinstance(node, ast.FunctionDef):
            pending += ast.iter_child_nodes(node)
        if isinstance(node, ast.For | ast.While):
            mark(node.body)
        elif isinstance(node, ast.If):
            for block in (node.body, node.orelse):
                parts = [part for line in block if not isinstance(line, ast.Raise) for part in ast.walk(line)]
                if any(isinstance(part, ast.Call | ast.Attribute) for part in parts):
                    mark(block)
    return function
