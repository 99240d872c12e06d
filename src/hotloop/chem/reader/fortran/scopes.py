"""Looks up what a Fortran name stands for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from hotloop.chem.reader.fortran.declarations import Declaration, Use
from hotloop.chem.reader.fortran.units import Unit
from hotloop.chem.reader.fortran.variables import Variable


class Procedure(NamedTuple):
    """With several units if the name is generic."""

    units: list[Unit]
    home: Scope


Entity: TypeAlias = Variable | Procedure


@dataclass(eq=False)
class Scope:
    """Its variables are made by `create` when they are first used."""

    unit: Unit
    parent: Scope | None
    create: Callable[[str, Declaration, Scope], Variable]
    module: Callable[[Use], Scope | None]
    names: dict[str, Entity] = field(default_factory=dict)
    fallbacks: list[Scope] = field(default_factory=list)  # searched after the modules that it uses
    absent: set[str] = field(default_factory=set)  # the optional arguments that were left out

    @property
    def is_procedure(self) -> bool:
        return self.unit.category in ("FUNCTION", "SUBROUTINE")

    def find(self, name: str) -> Entity | None:
        found = self.names.get(name) or self._own_or_used(name, set())
        return found or (self.parent.find(name) if self.parent else None)

    def _own_or_used(self, name: str, seen: set[tuple[Scope, str]]) -> Entity | None:
        if (self, name) in seen:
            return None
        seen.add((self, name))
        if found := self.names.get(name) or self._own(name):
            self.names[name] = found
            return found
        for use in self.unit.specification.uses:
            module = self.module(use) if name in use.names or not use.is_only else None
            if module and (found := module._own_or_used(use.names.get(name, name), seen)):
                return found
        return next((found for scope in self.fallbacks if (found := scope._own_or_used(name, seen))), None)

    def _own(self, name: str) -> Entity | None:
        unit = self.unit
        specifics = [unit.inner[specific] for specific in unit.generics.get(name, [name]) if specific in unit.inner]
        if specifics and specifics[0].category != "MODULE":
            return Procedure(specifics, self)
        if not (declaration := unit.specification.declarations.get(name)):
            return None
        if name in unit.specification.shared and self.parent:
            return self.parent.find(name) or self.parent.names.setdefault(name, self.create(name, declaration, self))
        return self.create(name, declaration, self)
