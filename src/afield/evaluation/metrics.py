"""Scores of predictions against true labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from afield.arrays import Array
from afield.model.decisions import Decision

METRICS = ("accuracy", "balanced_accuracy", "recall", "precision", "brier")


@dataclass(frozen=True, eq=False)
class Marks:
    """How each of n rows was predicted. Classes are positions in range(classes)."""

    truth: Array
    predicted: Array
    squared_error: Array  # of the probabilities, summed over the classes
    classes: int

    @classmethod
    def of(cls, truth: Array, proba: Array, decision: Decision | None = None) -> Self:
        error = np.einsum("nk,nk->n", proba, proba) - 2 * proba[np.arange(len(truth)), truth] + 1
        return cls(truth, (decision or Decision()).choose(proba), np.maximum(error, 0), proba.shape[1])

    def counts(self) -> tuple[Array, Array, Array]:
        """For each class: its rows that were found, all its rows, and the rows predicted to be of it."""
        found = self.truth[self.truth == self.predicted]
        hits, rows, calls = (np.bincount(v, minlength=self.classes) for v in (found, self.truth, self.predicted))
        return hits, rows, calls

    def credit(self, metric: str) -> Array:
        """Each row's part in "accuracy" or "balanced_accuracy", which is their mean."""
        is_right = (self.truth == self.predicted).astype(float)
        if metric == "accuracy":
            return is_right
        rows = np.bincount(self.truth)
        return is_right * len(is_right) / (rows[self.truth] * np.count_nonzero(rows))

    def scores(self, positive: int | None) -> dict[str, float]:
        """Each of METRICS. Recall and precision are the positive class's, or means over the classes that have rows.

        They are NaN if it has none. A class that is never predicted has a precision of 0.
        """
        hits, rows, calls = self.counts()
        judged = judged_classes(rows, positive)
        return {
            "accuracy": float(self.credit("accuracy").mean()),
            "balanced_accuracy": float(self.credit("balanced_accuracy").mean()),
            "recall": float(np.mean(hits[judged] / rows[judged])) if len(judged) else np.nan,
            "precision": float(np.mean(hits[judged] / np.maximum(calls[judged], 1))) if len(judged) else np.nan,
            "brier": float(self.squared_error.mean()),
        }


def judged_classes(rows: Array, positive: int | None) -> Array:
    present = np.flatnonzero(rows)
    return present if positive is None else present[present == positive]


def positive_class(classes: Array, rows: Array, named: Any) -> int | None:
    """The class that was named; else, of two, the larger number or the name with fewer rows; else None."""
    if named is not None:
        return Decision.of(classes, named, 0.5).positive
    if len(classes) != 2:
        return None
    return 0 if isinstance(classes[0], str) and rows[0] <= rows[1] else 1
