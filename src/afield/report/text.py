"""Scores, tables and findings as plain text."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from afield.diagnostics.cautions import ModelProblem
from afield.diagnostics.drift import Move
from afield.messages import quoted
from afield.names import name_text

WIDTH = 100


@dataclass(frozen=True)
class ScoreStyle:
    name: str  # inside a sentence
    number_format: str

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    def text(self, value: float | None) -> str:
        return "-" if value is None or value != value else format(value, self.number_format)


SCORES = {
    "accuracy": ScoreStyle("accuracy", ".1%"),
    "balanced_accuracy": ScoreStyle("balanced accuracy", ".1%"),
    "recall": ScoreStyle("recall", ".1%"),
    "precision": ScoreStyle("precision", ".1%"),
    "auc": ScoreStyle("AUC", ".3f"),
    "average_precision": ScoreStyle("average precision", ".3f"),
    "brier": ScoreStyle("Brier score", ".3f"),
    "log_loss": ScoreStyle("log loss", ".3f"),
    "skill": ScoreStyle("skill", ".1%"),
}


def aligned(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """A table whose first `left` columns are set to the left, and the others to the right."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<' if at < left else '>'}{widths[at]}}" for at, cell in enumerate(line)).rstrip()
        for line in lines
    )


def wrapped(*sentences: str) -> str:
    return textwrap.fill(" ".join(filter(None, sentences)), WIDTH, break_on_hyphens=False)


def number(value: float, number_format: str) -> str:
    return "-" if value != value else format(value, number_format)


def point(sentence: str) -> str:
    return "- " + wrapped(sentence).replace("\n", "\n  ")


def scores_text(scores: Mapping[str, Any], heading: str, positive: Any) -> str:
    """Of those entries that are scores, and not None."""
    rows = [
        [style.title, *map(style.text, (found.value, found.low, found.high))]
        for name, style in SCORES.items()
        if (found := scores.get(name)) is not None
    ]
    whose = "means over the classes" if positive is None else f"for {quoted(name_text(positive))}"
    legend = wrapped(
        f"Recall, precision and AUC are {whose}.",
        "The Brier score is the squared error of the probabilities, from 0 (best) to 2.",
    )
    return "\n\n".join([aligned(["", heading, "95% from", "to"], rows), legend])


def moves_text(moves: Sequence[Move] | None) -> str:
    if moves is None:
        return "Whether columns moved is not known: the rows are too few, or the model keeps no record of its own."
    if not moves:
        return "No column has moved from the rows of the fit."
    rows = [
        [move.feature, move.change, f"{move.gap:.2f}", f"{move.importance:.2f}", "yes" if move.matters else "no"]
        for move in moves
    ]
    return aligned(["Moved since the fit", "Now", "Deviations", "Importance", "Matters"], rows, left=2)


def problems_text(problems: Sequence[ModelProblem]) -> str:
    return "\n".join(["Problems:", *(point(each.text) for each in problems)]) if problems else "No problem was found."
