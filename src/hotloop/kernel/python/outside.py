"""Brings in what a function takes from outside: arguments, globals, closures and helpers."""

from __future__ import annotations

import builtins
import copy
import enum
import functools
import inspect
import operator
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from hotloop.errors import UnsupportedError
from hotloop.kernel.python.frames import Closure
from hotloop.kernel.python.host import Host, Source
from hotloop.kernel.python.labelled import check_axes, is_labelled, values_of
from hotloop.kernel.python.messages import refuse_name
from hotloop.kernel.python.source import syntax_of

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
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Compiled:
    """A wrapper that stands for its function when other compiled code calls it."""

    __wrapped__: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class _Opaque:
    """Stands for an object. What the object's own operators would give is not known, so they are refused."""

    source: Source
    name: str

    __array_ufunc__ = None
    __hash__ = object.__hash__

    def refuse(self, *operands: object) -> NoReturn:
        kind, advice = type(self.source.sample), "Pass NumPy arrays, numbers, or tuples, lists or dicts of them."
        if kind.__module__.startswith(("xarray.", "pandas.")):  # their operators match labels, not positions
            advice = "Use one of its DataArrays, or its `.values`."
        raise UnsupportedError(
            f"{self.name} is a {kind.__name__}, which cannot be used like this in compiled code. {advice}"
        )


_BINARY = "add sub mul truediv floordiv mod pow and or xor matmul"
_OTHERS = "eq ne lt le gt ge neg pos abs invert getitem setitem iter len contains index float repr"
for _name in (*_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), *_OTHERS.split()):
    setattr(_Opaque, f"__{_name}__", _Opaque.refuse)


class Helper(_Opaque):
    """A Python function from outside, to be read in its turn."""

    def __bool__(self) -> bool:
        return True


class Namespace(_Opaque):
    """An object or a module of the user's, whose attributes are fetched on every call."""

    def __bool__(self) -> bool:
        kind = type(self.source.sample)
        return self.refuse() if hasattr(kind, "__bool__") or hasattr(kind, "__len__") else True


@dataclass(frozen=True, eq=False)
class Partial:
    """A bound method, or a `functools.partial`."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] = field(default_factory=dict)


def is_library(value: object) -> bool:
    """Whether a module or function is NumPy's, SciPy's, xarray's or Python's, and so is neither read nor watched."""
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # unless a file of the user's has taken the name
        path = getattr(sys.modules.get(package), "__file__", None)
        return path is None or path.startswith((_STANDARD_LIBRARY, os.path.join(sys.base_prefix, "DLLs")))
    return package in ("numpy", "scipy", "xarray")


def is_array(value: object) -> bool:
    """Whether it is one of NumPy's, DLPack's or PyOpenCL's arrays."""
    if isinstance(value, np.generic):  # which has DLPack too, from NumPy 2.6
        return False
    return hasattr(type(value), "__dlpack__") or hasattr(type(value), "with_queue")


class Outside:
    def __init__(self, host: Host, adopt_data: Callable[[Source, str], Any]) -> None:
        """`adopt_data` gives the domain's value for a number or an array, of any library."""
        self.host = host
        self._adopt_data = adopt_data
        self.own_list: Callable[[Source], Any] = lambda source: None  # a domain's value in place of a plain list
        self._adopted: dict[Source, Any] = {}
        self._labelled: list[tuple[Any, Source, str]] = []  # each DataArray's stand-in, source and name

    def adopt(self, source: Source, name: str) -> Any:
        if source not in self._adopted:
            self._adopted[source] = self.convert(source, name)
        return self._adopted[source]

    def source_of(self, value: Any) -> Source | None:
        """Where an object, a function or a container came from."""
        if isinstance(value, _Opaque):
            return value.source
        if isinstance(value, tuple | list | dict | Partial):
            return next((source for source, adopted in self._adopted.items() if adopted is value), None)
        return None

    def labelled_source(self, value: Any) -> Source | None:
        return next((source for stand_in, source, _ in self._labelled if stand_in is value), None)

    def is_same(self, left: Any, right: Any) -> bool:
        first, second = self.source_of(left), self.source_of(right)
        if left is right or first is None or second is None:
            return left is right
        return bool(self.host.pin(self.host.apply(operator.is_, first, second)))

    def getter(self, owner: Any, name: str) -> Any:
        """The function behind a property of the user's. It is read, since it may use arrays that the kernel changes."""
        kind = type(owner.source.sample if isinstance(owner, Namespace) else owner)
        found = inspect.getattr_static(kind, name, None)
        if not isinstance(found, property) or is_library(kind):
            return None
        return self._part(self.host.attribute(Source(kind), name), "fget")

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _Opaque):
            return self._part(owner.source, name)
        if source := self.labelled_source(owner):
            return self._part(source, name)
        if isinstance(owner, type) and not is_library(owner):
            return self._part(Source(owner), name)
        if isinstance(owner, dict) and not hasattr(dict, name) and (source := self.source_of(owner)):
            return self._part(source, name)  # a dict whose items are attributes too
        value = getattr(owner, name)
        if isinstance(value, MethodType) and value.__self__ is owner and not is_library(value):
            return Partial(self._part(Source(type(owner)), name), (owner,))
        is_lasting = callable(value) or isinstance(value, (*_STATIC, int, float, complex, type(np.s_)))
        if isinstance(owner, ModuleType) and not is_lasting:
            raise refuse_name(f"{owner.__name__}.{name}", name)
        return value

    def call_method(self, instance: Namespace) -> Partial:
        kind = type(instance.source.sample)
        if not isinstance(kind.__call__, FunctionType) or hasattr(instance.source.sample, "__wrapped__"):
            raise UnsupportedError(
                f"{instance.name} is a {kind.__name__}, which cannot be called from compiled code. "
                "Call a plain Python function instead."
            )
        return Partial(self._part(Source(kind), "__call__"), (instance,))

    def closure_of(self, source: Source) -> Closure:
        host, function = self.host, source.sample
        code = function.__code__

        def outer(name: str) -> Any:
            if name in code.co_freevars:
                cell = host.item(host.attribute(source, "__closure__"), code.co_freevars.index(name))
                return self.adopt(host.attribute(cell, "cell_contents"), name)
            if name in function.__globals__:
                if type(function.__globals__[name]).__name__ == "lazy_import":
                    eval(name, function.__globals__)  # only a use of the name makes Python 3.15 import it
                return self.adopt(host.item(host.attribute(source, "__globals__"), name), name)
            if not hasattr(builtins, name):
                raise NameError(f"name '{name}' is not defined")
            if name != "range":  # `from numpy import *` may come to hide a built-in, but nothing hides this one
                hides = operator.methodcaller("__contains__", name)
                host.pin(host.apply(hides, host.attribute(source, "__globals__"), key=("contains", name)))
            return getattr(builtins, name)

        def default(name: str) -> Any:
            positional = code.co_varnames[: code.co_argcount]
            table = host.attribute(source, "__defaults__" if name in positional else "__kwdefaults__")
            if table.sample is None:
                raise LookupError(name)
            found = host.item(table, positional.index(name) - len(positional) if name in positional else name)
            return self.adopt(found, name)

        return Closure(syntax_of(function), code.co_filename, outer, default)

    def convert(self, source: Source, name: str) -> Any:
        host, value = self.host, source.sample
        is_partial = type(value) is functools.partial
        if isinstance(value, ModuleType) and not is_library(value):
            host.pin(source)
            return Namespace(source, name)
        if isinstance(value, _STATIC) or (callable(value) and is_library(value) and not is_partial):
            return host.pin(source)
        if isinstance(value, FunctionType):
            host.pin(host.attribute(source, "__code__"))
            return Helper(source, name)
        if source not in host.arguments:  # whoever calls has sorted the calls by their arguments' types
            host.pin(host.apply(type, source))
        if isinstance(value, np.generic | int | float | complex) or is_array(value):
            return self._adopt_data(source, name)
        if is_labelled(value):
            return self._adopt_labelled(source, name)
        if isinstance(value, Compiled):
            return self._part(source, "__wrapped__")
        if isinstance(value, MethodType):
            return Partial(self._part(source, "__func__"), (self._part(source, "__self__"),))
        if is_partial:
            return Partial(*(self._part(source, part) for part in ("func", "args", "keywords")))
        if type(value) is list and (own := self.own_list(source)) is not None:
            return own
        if isinstance(value, tuple | list | dict) and not hasattr(value, "__missing__"):
            if len(value) > _LONGEST_SEQUENCE:
                raise UnsupportedError(f"{name} has more than {_LONGEST_SEQUENCE} items. Make it a NumPy array.")
            if isinstance(value, dict):
                keys = host.pin(host.apply(tuple, source))
                return {key: self.adopt(host.item(source, key), str(key)) for key in keys}
            items = [self.adopt(host.item(source, i), name) for i in range(host.pin(host.apply(len, source)))]
            if isinstance(value, list):
                return items
            return tuple.__new__(type(value) if hasattr(value, "_fields") else tuple, items)
        return Namespace(source, name)

    def _adopt_labelled(self, source: Source, name: str) -> Any:
        dims = self.host.pin(self.host.attribute(source, "dims"))
        for _, other, other_name in self._labelled:
            check_axes(name, dims, other_name, other.sample.dims)
        stand_in = copy.copy(self.adopt(self.host.apply(values_of, source), name))  # `.values` is another object
        self._labelled.append((stand_in, source, name))
        return stand_in

    def _part(self, source: Source, name: str) -> Any:
        return self.adopt(self.host.attribute(source, name), name)
