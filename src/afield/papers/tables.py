"""One table of an experiment."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import pandas as pd

from afield.evaluation.comparison.trials import Outcome
from afield.messages import warn
from afield.report.text import wrapped


@dataclass(frozen=True, eq=False)
class PaperTable:
    title: str
    caption: str
    cells: pd.DataFrame  # of text, with the rows' names as its index
    figures: pd.DataFrame  # the same as numbers

    def __str__(self) -> str:
        """In Markdown, padded so that it reads in a terminal too."""
        lines = [["", *self.cells.columns], *([name, *row] for name, row in self.cells.fillna("").iterrows())]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        table = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        return f"### {self.title}\n\n{wrapped(self.caption)}\n\n{table}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "caption": self.caption,
            "results": json.loads(self.figures.to_json(orient="records")),
        }


def published(name: str, index: list[str]) -> pd.DataFrame:
    """A paper's figures, as text."""
    with files("afield.papers").joinpath(name).open() as file:
        return pd.read_csv(file, dtype=str).set_index(index)


def scores_of(outcomes: list[Outcome]) -> pd.DataFrame:
    """A row for each fit. Recall and precision are those of the second class, where there are two."""
    messages = [(one.trial.method, text) for one in outcomes for text in (one.error, *one.warnings) if text]
    for method, text in dict.fromkeys(messages):
        warn(f"{method}: {text}")
    return pd.DataFrame(
        {
            "task": one.fold,
            "method": one.trial.method,
            "seconds": one.seconds,
            **({} if one.predictions is None else one.predictions.scores(1 if one.predictions.classes == 2 else None)),
        }
        for one in outcomes
    ).reindex(columns=["task", "method", "accuracy", "balanced_accuracy", "recall", "precision", "seconds"])
