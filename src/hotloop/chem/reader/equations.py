"""Parses equations and families."""

from __future__ import annotations

import math
import re
from collections.abc import Container
from typing import NamedTuple

from hotloop.chem.reader.text import Place, quoted

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_DIGITS = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
NUMBER = rf"(?>{_DIGITS})(?:[eEdD][-+]?[0-9]+)?"
_TERM = re.compile(rf"\s*+([-+]?)\s*+(?:({NUMBER})\s*+\*?)?\s*+({NAME})\s*")
_TERM_WITHOUT_EXPONENT = re.compile(rf"\s*+([-+]?)\s*+({_DIGITS})?\s*+({NAME})\s*")
_TAG = re.compile(r"<[^<>]*>")

Terms = list[tuple[str, float]]  # names as they are spelled, and coefficients


class Equation(NamedTuple):
    reactants: Terms
    products: Terms
    rate: str
    text: str
    place: Place


def number(text: str) -> float:
    return float(text.upper().replace("D", "E"))


def parse_equation(entry: str, place: Place, declared: Container[str]) -> Equation:
    tag = _TAG.match(entry)
    start = tag.end() if tag else 0
    reaction, colon, rate = entry[start:].partition(":")
    left, equals, right = reaction.partition("=")
    if not (equals and colon and rate):
        raise place.error(f"expected `reactants = products : rate ;`, not {quoted(entry)}")
    if ":" in rate and re.search(r"(?<![=<>/])=(?!=)[^()]*:", rate):
        raise place.error(f"expected `;` after the rate of {quoted(reaction)}")
    text = " ".join(entry[: start + len(reaction)].split())
    return Equation(parse_terms(left, place, declared), parse_terms(right, place, declared), rate, text, place)


def parse_terms(side: str, place: Place, declared: Container[str]) -> Terms:
    terms: Terms = []
    position, end = 0, len(side.rstrip())
    while position < end:
        term = _TERM.match(side, position)
        if term and term[2] and term[3].upper() not in declared:
            # KPP reads 2E2O as 200 O. Where there is no such O, it can only mean 2 E2O.
            other = _TERM_WITHOUT_EXPONENT.match(side, position)
            term = other if other and other[3].upper() in declared else term
        if not term or (terms and not term[1]):
            expected = "`+` and a species" if terms else "a species"
            raise place.error(f"expected {expected} at {quoted(side[position:])}")
        sign, digits, name = term.groups()
        coefficient = number(digits) if digits else 1.0
        if coefficient == math.inf:
            raise place.error(f"the coefficient {quoted(digits)} is too large")
        terms.append((name, -coefficient if sign == "-" else coefficient))
        position = term.end()
    return terms
