"""The parts of an evaluation, as plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

from afield.diagnostics.drift import Move
from afield.diagnostics.findings import ModelProblem
from afield.names import name_text
from afield.phrases import quoted
from afield.report.scores import SCORES
from afield.report.text import aligned, point, wrapped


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
