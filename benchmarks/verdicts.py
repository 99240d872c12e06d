"""The rows of a closing table: what was checked, the figure, and the outcome."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.markdown import markdown_table

# "unproven" is a figure that reaches its target, but against only some of the peers.
Outcome = Literal["passed", "met", "missed", "unproven", "skipped", "failed", "wrong"]


@dataclass(frozen=True)
class Verdict:
    subject: str
    outcome: Outcome
    figure: str = ""
    reason: str = ""


def exit_status(verdicts: list[Verdict]) -> int:
    """A missed target is a finding, not an error."""
    return int(any(verdict.outcome in ("failed", "wrong") for verdict in verdicts))


def verdicts_table(verdicts: list[Verdict]) -> str:
    """Reasons go below the table, where one long message cannot widen every row."""
    lines = [["Check", "Figure", "Outcome"], *([v.subject, v.figure, v.outcome] for v in verdicts)]
    subjects_by_reason: dict[str, list[str]] = {}
    for verdict in verdicts:
        if verdict.reason:
            subjects_by_reason.setdefault(verdict.reason, []).append(verdict.subject)
    notes = [f"- {'; '.join(subjects)}: {reason}" for reason, subjects in subjects_by_reason.items()]
    return "\n".join([markdown_table(lines), "", *notes]).rstrip()
