"""The scopes of the functions being read, and the binding of their arguments."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from hotloop.kernel.python import liveness
from hotloop.kernel.python.source import FunctionNode


class Unsure(NamedTuple):
    """What a name holds if only the running kernel can tell whether it has been assigned."""

    value: Any
    is_bound: Any  # a domain's flag, whose `require` makes the kernel check it


@dataclass(eq=False)
class Frame:
    """One call, or one comprehension. `outer` looks up the names that are not its own."""

    function: FunctionNode
    filename: str
    outer: Callable[[str], Any]
    own: set[str] = field(default_factory=set)
    variables: dict[str, Any] = field(default_factory=dict)

    def lookup(self, name: str) -> Any:
        if name not in self.variables:
            if name in self.own:
                raise _unbound(name)
            return self.outer(name)
        if not isinstance(found := self.variables[name], Unsure):
            return found
        if found.is_bound is False:
            raise _unbound(name)
        if found.is_bound is not True:
            found.is_bound.require(_unbound(name))
        return found.value

    @property
    def body(self) -> list[ast.stmt]:
        if isinstance(self.function, ast.Lambda):
            return [ast.copy_location(ast.Return(self.function.body), self.function)]
        return self.function.body

    @cached_property
    def live_at_loops(self) -> dict[ast.stmt, set[str]]:
        assert isinstance(self.function, ast.FunctionDef)
        return liveness.live_at_loops(self.function)


@dataclass(eq=False)
class Closure:
    """A function to be read. Its defaults are fetched only if used, since each costs a check on every call."""

    node: FunctionNode
    filename: str
    outer: Callable[[str], Any]
    default: Callable[[str], Any]  # raises LookupError if there is none
    captured: tuple[dict[str, Any], ...] = ()  # the values that it keeps alive

    def frame(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Frame:
        parameters = _parameters(self.node.args)
        variables = dict(inspect.Signature(parameters).bind_partial(*arguments, **keywords).arguments)
        for parameter in parameters:
            if parameter.name not in variables:
                variables[parameter.name] = self._left_out(parameter)
        body = self.node.body if isinstance(self.node, ast.FunctionDef) else []
        return Frame(self.node, self.filename, self.outer, set().union(*map(liveness.assigned, body)), variables)

    def _left_out(self, parameter: inspect.Parameter) -> Any:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return () if parameter.kind is parameter.VAR_POSITIONAL else {}
        try:
            return self.default(parameter.name)
        except LookupError:
            raise TypeError(f"missing a required argument: '{parameter.name}'") from None


def _unbound(name: str) -> UnboundLocalError:
    return UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")


def defaults_of(arguments: ast.arguments) -> dict[str, ast.expr]:
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {argument.arg: default for argument, default in pairs if default is not None}


def _parameters(arguments: ast.arguments) -> list[inspect.Parameter]:
    Parameter = inspect.Parameter
    kinds: list[tuple[Any, Sequence[ast.arg | None]]] = [
        (Parameter.POSITIONAL_ONLY, arguments.posonlyargs),
        (Parameter.POSITIONAL_OR_KEYWORD, arguments.args),
        (Parameter.VAR_POSITIONAL, [arguments.vararg]),
        (Parameter.KEYWORD_ONLY, arguments.kwonlyargs),
        (Parameter.VAR_KEYWORD, [arguments.kwarg]),
    ]
    return [Parameter(argument.arg, kind) for kind, group in kinds for argument in group if argument is not None]
