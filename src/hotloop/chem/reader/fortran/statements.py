"""Parses executable Fortran. A statement that cannot be translated is an error only if it is reached."""

from __future__ import annotations

import re
from typing import NamedTuple, TypeAlias

from hotloop.chem.reader.fortran.declarations import split_assignment
from hotloop.chem.reader.fortran.expressions import Chain, Node, Reference, Span, parse_expression
from hotloop.chem.reader.fortran.lines import Line, split_bracket, split_commas
from hotloop.chem.reader.text import Place, quoted
from hotloop.errors import Error, InputError, UnsupportedError

_DEEPEST = 50
_LABELS = re.compile(r"(?:(\d+)\s+)?(?:([A-Z]\w*)\s*:(?!:)\s*)?")
_WITHOUT_EFFECT = re.compile(r"(?:CONTINUE|PRINT|WRITE|FORMAT|FLUSH|OPEN|CLOSE|ALLOCATE|DEALLOCATE|NULLIFY)\b")
_DO = re.compile(r"DO\b\s*(\d*)[\s,]*(.*)")
_END_OF_BLOCK = re.compile(r"END\s*(IF|DO|SELECT)\b")
_NEXT_ARM = re.compile(r"ELSE\s*IF\s*\(|ELSE(?:\s+(?!WHERE)\w+)?$|CASE\b")


class Assignment(NamedTuple):
    place: Place
    target: Reference
    value: Node


class Call(NamedTuple):
    place: Place
    subroutine: Reference


class Choice(NamedTuple):
    """IF or SELECT CASE. The first arm whose condition holds is run."""

    place: Place
    arms: list[tuple[Node, list[Statement]]]


class Loop(NamedTuple):
    """Over a span, or without one for as long as its body lets it."""

    place: Place
    counter: str
    span: Span | None
    body: list[Statement]


class Jump(NamedTuple):
    place: Place
    keyword: str  # CYCLE, EXIT, RETURN or STOP


class Refusal(NamedTuple):
    place: Place
    kind: type[Error]
    cause: str


Statement: TypeAlias = Assignment | Call | Choice | Loop | Jump | Refusal


def parse_statements(lines: list[Line]) -> list[Statement]:
    parser = _Parser(lines)
    body = parser.block()
    if parser.lines:
        raise parser.lines[-1].place.error(f"{quoted(parser.lines[-1].text)} belongs to no IF, DO or SELECT")
    return body


class _Parser:
    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines[::-1]  # the next is the last
        self.label = ""  # of the last statement that was read
        self.loop_names: list[str] = []
        self.depth = 0

    def block(self, last_label: str = "") -> list[Statement]:
        body: list[Statement] = []
        self.depth += 1
        while self.lines:
            text, place = self.lines[-1]
            labels = _LABELS.match(text)
            assert labels
            text = text[labels.end() :]
            try:
                if (_END_OF_BLOCK.match(text) or _NEXT_ARM.match(text)) and not split_assignment(text):
                    self.lines[-1] = Line(text, place)
                    break
                if self.depth > _DEEPEST:
                    raise InputError(f"blocks nest more than {_DEEPEST} deep")
                self.lines.pop()
                self.label = labels[1] or ""
                body += self._statement(text, place, labels[2] or "")
            except InputError as error:
                raise place.locate(error) from None
            if last_label and self.label == last_label:
                break
        self.depth -= 1
        return body

    def _statement(self, text: str, place: Place, name: str) -> list[Statement]:
        if not split_assignment(text):
            if re.match(r"IF\s*\(", text):
                condition, action = split_bracket(text)
                if action == "THEN":
                    return [self._if(condition, place)]
                return [Choice(place, [(parse_expression(condition), self._simple(action, place))])]
            if re.match(r"SELECT\s*CASE\s*\(", text):
                return [self._select(parse_expression(split_bracket(text)[0]), place)]
            if loop := _DO.match(text):
                return [self._loop(loop[1], loop[2], place, name)]
        return self._simple(text, place)

    def _simple(self, text: str, place: Place) -> list[Statement]:
        try:
            if (sides := split_assignment(text)) and sides[1][:1] != ">":
                return [Assignment(place, parse_expression(sides[0]), parse_expression(sides[1]))]
            if re.match(r"CALL\s+[A-Z]", text) and isinstance(called := parse_expression(text[4:]), Reference):
                return [Call(place, called)]
        except InputError as error:
            return [Refusal(place, InputError, str(error))]
        if _WITHOUT_EFFECT.match(text):
            return []
        if re.match(r"(ERROR\s*)?STOP\b", text):
            return [Jump(place, "STOP")]
        keyword, *named = text.split() or [""]
        if text == "RETURN" or (
            keyword in ("CYCLE", "EXIT") and self.loop_names and named in ([], self.loop_names[-1:])
        ):
            return [Jump(place, keyword)]
        return [Refusal(place, UnsupportedError, f"{quoted(text)} cannot be translated")]

    def _arm(self, construct: str, place: Place) -> Line | None:
        """The line that opens the next arm, or None at the end of the construct."""
        line = self.lines.pop() if self.lines else Line("", place)
        if (end := _END_OF_BLOCK.match(line.text)) and end[1] == construct:
            return None
        if (construct, line.text[:4]) not in (("IF", "ELSE"), ("SELECT", "CASE")):
            raise place.error(f"this {construct} has no END {construct}")
        return line

    def _if(self, condition: str, place: Place) -> Choice:
        arms = [(parse_expression(condition), self.block())]
        while line := self._arm("IF", place):
            arms.append((parse_expression(split_bracket(line.text)[0]) if "(" in line.text else True, self.block()))
        return Choice(place, arms)

    def _select(self, subject: Node, place: Place) -> Choice:
        def matches(case: str) -> Node:
            low, colon, high = case.partition(":") if case[0] not in "'\"" else (case, "", "")
            limits = ((">=", low), ("<=", high)) if colon else (("==", case),)
            tests = [Chain(subject, [(op, parse_expression(limit))]) for op, limit in limits if limit.strip()]
            return Chain(True, [(".AND.", test) for test in tests])

        arms: list[tuple[Node, list[Statement]]] = []
        default: list[Statement] = []
        while line := self._arm("SELECT", place):
            if "(" in line.text:
                cases = split_commas(split_bracket(line.text)[0])
                arms.append((Chain(False, [(".OR.", matches(case)) for case in cases]), self.block()))
            else:
                default = self.block()
        return Choice(place, [*arms, (True, default)])

    def _loop(self, label: str, control: str, place: Place, name: str) -> Statement:
        self.loop_names.append(name)
        body = self.block(label)
        self.loop_names.pop()
        if not label or self.label != label:
            self._arm("DO", place)
        if not control:
            return Loop(place, "", None, body)
        if re.match(r"WHILE\s*\(", control):
            test = Choice(place, [(parse_expression(split_bracket(control)[0]), []), (True, [Jump(place, "EXIT")])])
            return Loop(place, "", None, [test, *body])
        counter, _, limits = (part.strip() for part in control.partition("="))
        if not counter.isidentifier() or len(parts := split_commas(limits)) not in (2, 3):
            return Refusal(place, UnsupportedError, f"{quoted(f'DO {control}')} cannot be translated")
        return Loop(place, counter, Span(*map(parse_expression, parts)), body)
