"""Brings in what a function takes from outside: arguments, globals, closures and helpers."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.kernel.python.host import Host, Source

_STATIC: tuple[type, ...] = (
    type(None),
    type(...),
    bool,
    np.bool_,
    str,
    slice,
    range,
    np.dtype,
    enum.Enum,
    type,
    ModuleType,
)
_STATIC += (np.ufunc, BuiltinFunctionType)
_LONGEST_SEQUENCE = 4096


class Compiled:
    """A wrapper that stands for its function when other compiled code calls it."""

    __wrapped__: Callable[..., Any]


@dataclass(frozen=True)
class Helper:
    """A Python function from outside, to be read in its turn."""

    source: Source


@dataclass(frozen=True)
class Method:
    function: Helper
    instance: Any


@dataclass(frozen=True)
class Namespace:
    """An object or a module of the user's, whose attributes are fetched on every call."""

    source: Source


def is_library(value: object) -> bool:
    """Whether a module or function is NumPy's, SciPy's or Python's own, and so is neither read nor watched."""
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # unless a file of the user's has taken the name
        return (getattr(sys.modules.get(package), "__file__", None) or sys.base_prefix).startswith(sys.base_prefix)
    return package in ("numpy", "scipy")


class Outside:
    def __init__(self, host: Host, adopt_data: Callable[[Source, str], Any]) -> None:
        """`adopt_data` gives the domain's value for an array or a number."""
        self.host = host
        self._adopt_data = adopt_data
        self._adopted: dict[Source, Any] = {}

    def adopt(self, source: Source, name: str) -> Any:
        if source not in self._adopted:
            self._adopted[source] = self._convert(source, name)
        return self._adopted[source]

    def _convert(self, source: Source, name: str) -> Any:
        host, value = self.host, source.sample
        if isinstance(value, ModuleType) and not is_library(value):
            host.pin(source)
            return Namespace(source)
        if isinstance(value, _STATIC) or (callable(value) and is_library(value)):
            return host.pin(source)
        if isinstance(value, FunctionType):
            host.pin(host.attribute(source, "__code__"))
            return Helper(source)
        if source not in host.arguments:  # whoever calls has sorted the calls by their arguments' types
            host.pin(host.apply(type, source))
        if isinstance(value, np.ndarray | np.generic | int | float | complex):
            return self._adopt_data(source, name)
        if isinstance(value, Compiled):
            return self._part(source, "__wrapped__")
        if isinstance(value, MethodType):
            return Method(self._part(source, "__func__"), self._part(source, "__self__"))
        if isinstance(value, tuple | list | dict):
            if len(value) > _LONGEST_SEQUENCE:
                raise UnsupportedError(f"{name} has more than {_LONGEST_SEQUENCE} items. Make it a NumPy array.")
            if isinstance(value, dict):
                keys = host.pin(host.apply(tuple, source))
                return {key: self.adopt(host.item(source, key), str(key)) for key in keys}
            items = [self.adopt(host.item(source, i), name) for i in range(host.pin(host.apply(len, source)))]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return Namespace(source)

    def _part(self, source: Source, name: str) -> Any:
        return self.adopt(self.host.attribute(source, name), name)
