"""Parses Fortran expressions. A literal stands for itself, and every real one is a double."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple, TypeAlias

from hotloop.chem.reader.text import quoted
from hotloop.errors import InputError

Node: TypeAlias = Any

_DEEPEST = 100
_TOKEN = re.compile(
    r"""[A-Z_][A-Z0-9_]*
    | (?:[0-9]+(?:\.(?![A-Z]{2,5}\.)[0-9]*)?|\.[0-9]+)(?:[EDQ][-+]?[0-9]+)?(?:_\w+)?
    | \.[A-Z]+\. | \*\* | // | [=/<>]= | => | \(/ | /\) | '[^']*' | "[^"]*" | \S""",
    re.VERBOSE,
)
_LEVELS = [".EQV. .NEQV.", ".OR.", ".AND.", ".NOT.", "== /= < <= > >= .EQ. .NE. .LT. .LE. .GT. .GE."]
_LEVELS += ["//", "+ -", "* /", "**"]
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS, 1) for operator in operators.split()}
_NEGATION = _PRECEDENCE.pop(".NOT.")
_POWER = _PRECEDENCE["**"]


class Reference(NamedTuple):
    """A variable or a call. A selector is the name of a component, or a list of subscripts or arguments."""

    name: str
    selectors: tuple[str | list[Node], ...] = ()


class Chain(NamedTuple):
    """Operations from left to right. It is flat, so that a long sum needs no recursion."""

    first: Node
    links: list[tuple[str, Node]]


class Prefix(NamedTuple):
    operator: str
    operand: Node


class Keyword(NamedTuple):
    name: str
    value: Node


class Span(NamedTuple):
    start: Node
    end: Node
    step: Node = 1


class Constructor(NamedTuple):
    """An array, or with a counter the implied loop inside one."""

    items: list[Node]
    counter: str = ""
    span: Span | None = None


def parse_expression(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("")
    return node


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = ["", *reversed(_TOKEN.findall(text))]  # the next is the last
        self.depth = 0

    def accept(self, token: str) -> bool:
        if self.tokens[-1] != token:
            return False
        self.tokens.pop()
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(f"`{token}`" if token else "an operator")

    def error(self, expected: str) -> InputError:
        found = f"at {quoted(''.join(reversed(self.tokens[-8:])))} in" if self.tokens[-1] else "at the end of"
        return InputError(f"expected {expected} {found} {quoted(self.text)}")

    def expression(self, lowest: int = 1) -> Node:
        """Takes the operators that bind at least as tightly as `lowest`."""
        self.depth += 1
        if self.depth > _DEEPEST:
            raise InputError(f"an expression nests more than {_DEEPEST} deep")
        tokens = self.tokens
        if tokens[-1] in ("-", "+"):  # also after an operator, as gfortran allows: x**-2*y is (x**(-2))*y
            sign, first = tokens.pop(), self.expression(_POWER)
            if sign == "-":
                first = -first if type(first) in (int, float) else Prefix(sign, first)
        elif tokens[-1] == ".NOT.":
            first = Prefix(tokens.pop(), self.expression(_NEGATION))
        else:
            first = self.primary()
        links = []
        while (level := _PRECEDENCE.get(tokens[-1], 0)) >= lowest:
            links.append((tokens.pop(), self.expression(min(level + 1, _POWER))))
        self.depth -= 1
        return Chain(first, links) if links else first

    def primary(self) -> Node:
        token = self.tokens.pop()
        if "A" <= token[:1] <= "Z" or token[:1] == "_":
            return self.reference(token)
        if "0" <= token.lstrip(".")[:1] <= "9":
            digits = token.partition("_")[0]
            if digits.isdigit() and len(digits) < 19:
                return int(digits)
            if (number := float(digits.replace("D", "E").replace("Q", "E"))) == math.inf:
                raise InputError(f"the number {quoted(token)} is too large")
            return number
        if token == "(":
            return self.bracketed()
        if token in ("(/", "["):
            return Constructor(self.arguments("]" if token == "[" else "/)"))
        if token in (".TRUE.", ".FALSE."):
            return token == ".TRUE."
        if len(token) > 1 and token[0] in "'\"":
            return token[1:-1]
        self.tokens.append(token)
        raise self.error("a number or a name")

    def bracketed(self) -> Node:
        items = [self.expression()]
        while self.accept(","):
            items.append(self.argument())
            if isinstance(counter := items[-1], Keyword):
                self.expect(",")
                end, step, *_ = *self.arguments(")"), 1, 1
                return Constructor(items[:-1], counter.name, Span(counter.value, end, step))
        if len(items) > 1:
            raise self.error("one value between the brackets")
        self.expect(")")
        return items[0]

    def reference(self, name: str) -> Reference:
        selectors: list[str | list[Node]] = []
        while self.tokens[-1] in ("(", "%"):
            if self.tokens.pop() == "(":
                selectors.append(self.arguments(")"))
            elif self.tokens[-1].isidentifier():
                selectors.append(self.tokens.pop())
            else:
                raise self.error("a name")
        return Reference(name, tuple(selectors))

    def arguments(self, closing: str) -> list[Node]:
        if self.accept(closing):
            return []
        items = [self.argument()]
        while self.accept(","):
            items.append(self.argument())
        self.expect(closing)
        return items

    def argument(self) -> Node:
        tokens = self.tokens
        if tokens[-1].isidentifier() and tokens[-2] == "=":
            name, _ = tokens.pop(), tokens.pop()
            return Keyword(name, self.expression())
        start = None if tokens[-1] == ":" else self.expression()
        if not self.accept(":"):
            return start
        end = None if tokens[-1] in (",", ")", ":") else self.expression()
        return Span(start, end, self.expression() if self.accept(":") else 1)
