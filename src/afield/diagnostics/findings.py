"""What is wrong with a column, or with a model on some rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from afield.errors import listing
from afield.messages import warn

Kind: TypeAlias = Literal["units", "codes", "blank", "leading zeros", "unknown categories", "gives label away"]

MOST_WARNINGS = 5


@dataclass(frozen=True)
class ColumnFinding:
    column: str
    kind: Kind
    text: str  # for the user. It quotes no cell, so it may be saved
    is_recoded: bool = False  # so plainly that what the source teaches of the column cannot apply


@dataclass(frozen=True)
class ModelProblem:
    """A reason to doubt a model on some rows."""

    kind: Literal["stale", "unexplained totals", "unexplained labels", "drift", "column"]
    text: str
    column: str | None = None


def warn_of(findings: Iterable[ColumnFinding]) -> None:
    """A warning for each of the first few, and one for the rest. Each warning has its own as `findings`."""
    findings = tuple(findings)
    for finding in findings[:MOST_WARNINGS]:
        warn(finding.text, findings=(finding,))
    if rest := findings[MOST_WARNINGS:]:
        warn(f"Check these columns too: {listing(finding.column for finding in rest)}.", findings=rest)
