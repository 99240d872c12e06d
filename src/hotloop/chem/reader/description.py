"""What the sections of a mechanism say: species, equations, initial values and inline code."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from hotloop.chem.reader.equations import NAME, NUMBER, Equation, Terms, number, parse_equation, parse_terms
from hotloop.chem.reader.sections import Section
from hotloop.chem.reader.text import Place, quoted

DECLARATIONS = ("DEFVAR", "DEFRAD", "DEFFIX")
_DUMMIES = ("HV", "PROD")
_CLASSES = {"ALL_SPEC": (False, True), "VAR_SPEC": (False,), "RAD_SPEC": (), "FIX_SPEC": (True,)}  # by `is_fixed`
_MOST_EQUATIONS = 500_000


@dataclass
class Species:
    name: str
    is_fixed: bool
    place: Place
    is_in_equation: bool = False


class Description:
    """Species are looked up by their names in capitals."""

    def __init__(self, sections: list[Section]) -> None:
        self._sections = sections
        self.species: dict[str, Species] = {}
        self.equations: list[Equation] = []
        self.cfactor = 1.0
        self._initial: dict[str, float] = {}
        self._initial_of_class = {False: 0.0, True: 0.0}

        for keyword, entry, place in self._entries(*DECLARATIONS):
            self._declare(entry, keyword == "DEFFIX", place)
        is_declared = any(not species.is_fixed for species in self.species.values())
        for _, entry, place in self._entries("EQUATIONS"):
            if len(self.equations) == _MOST_EQUATIONS:
                raise place.error(f"there are more than {_MOST_EQUATIONS:,} equations")
            equation = parse_equation(entry, place, self.species)
            for side in (equation.reactants, equation.products):
                side[:] = self._resolved(side, place, may_declare=not is_declared)
            self.equations.append(equation)
        for keyword, entry, place in self._entries("SETVAR", "SETRAD", "SETFIX"):
            self._move(entry, keyword == "SETFIX", place)
        for _, entry, place in self._entries("FAMILIES"):
            self._add_family(entry, place)
        if self.is_on("FLUX"):
            for count, equation in enumerate(self.equations, 1):
                equation.products.extend(self._resolved([(f"RR{count}", 1.0)], equation.place, may_declare=True))
        for _, entry, place in self._entries("INITVALUES"):
            self._set_initial(entry, place)

    def is_on(self, option: str) -> bool:
        return [section.text for section in self.sections(option)][-1:] == ["ON"]

    def sections(self, *keywords: str) -> list[Section]:
        return [section for section in self._sections if section.keyword in keywords]

    def initial(self, key: str) -> float:
        return self._initial.get(key, self._initial_of_class[self.species[key].is_fixed]) * self.cfactor

    def _entries(self, *keywords: str) -> Iterator[tuple[str, str, Place]]:
        for section in self.sections(*keywords):
            for entry, place in section.entries():
                yield section.keyword, entry, place

    def _declare(self, entry: str, is_fixed: bool, place: Place) -> None:
        name, _, atoms = (part.strip() for part in entry.partition("="))
        if (not name and atoms.upper() == "IGNORE") or name.upper() == "HV":  # old MCM exports have a nameless one
            return
        if not re.fullmatch(NAME, name) or "=" in atoms:
            raise place.error(f"expected a species such as `NO2 = IGNORE;`, not {quoted(entry)}")
        if earlier := self.species.get(name.upper()):
            raise place.error(f"{name} is declared twice; the first is at {earlier.place}")
        self.species[name.upper()] = Species(name, is_fixed, place)

    def _known(self, name: str, place: Place) -> Species:
        if not (species := self.species.get(name.upper())):
            raise place.error(f"the species {quoted(name)} is not declared in #DEFVAR or #DEFFIX")
        return species

    def _resolved(self, terms: Terms, place: Place, *, may_declare: bool) -> Terms:
        """By key, and without dummies."""
        resolved = []
        for name, coefficient in terms:
            key = name.upper()
            if key not in self.species:
                if key in _DUMMIES:
                    continue
                self.species[key] = Species(name, False, place) if may_declare else self._known(name, place)
            self.species[key].is_in_equation = True
            resolved.append((key, coefficient))
        return resolved

    def _move(self, name: str, is_fixed: bool, place: Place) -> None:
        if (classes := _CLASSES.get(name.upper())) is None:
            self._known(name, place).is_fixed = is_fixed
            return
        for species in self.species.values():
            if species.is_fixed in classes:
                species.is_fixed = is_fixed

    def _add_family(self, entry: str, place: Place) -> None:
        """A family counts the net production (P) or loss (L) of its members, as one more product."""
        name, colon, members = (part.strip() for part in entry.partition(":"))
        if not colon or name[:1].upper() not in ("P", "L"):
            raise place.error(f"expected a family that starts with P or L, as `POx : O3 + 2NO3;`, not {quoted(entry)}")
        weights = defaultdict[str, float](float)
        for member, weight in parse_terms(members, place, self.species):
            weights[self._known(member, place).name.upper()] += weight
        self._declare(name, False, place)
        sign = 1 if name[0].upper() == "P" else -1
        for equation in self.equations:
            made = [weights[key] * count for key, count in equation.products if key in weights and count > 0]
            used = [weights[key] * count for key, count in equation.reactants if key in weights]
            if (made or used) and (net := sign * round(sum(made) - sum(used), 12)) > 0:
                equation.products.extend(self._resolved([(name, net)], place, may_declare=False))

    def _set_initial(self, entry: str, place: Place) -> None:
        found = re.fullmatch(rf"({NAME})\s*=\s*([-+]?{NUMBER})(?:_dp)?", entry, re.IGNORECASE)
        if not found or not math.isfinite(value := number(found[2])):
            raise place.error(f"expected an initial value such as `O3 = 4.0e-8;`, not {quoted(entry)}")
        key = found[1].upper()
        if key == "CFACTOR":
            self.cfactor = value
        elif key in _CLASSES:
            self._initial_of_class |= dict.fromkeys(_CLASSES[key], value)
        else:
            self._initial[self._known(found[1], place).name.upper()] = value
