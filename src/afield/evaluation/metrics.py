"""Scores of predictions against true labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from afield.arrays import Array
from afield.diagnostics.expected_scores import LEAST_PROBABILITY, default_positive, positive_classes
from afield.model.decisions import Decision, class_position

METRICS = ("accuracy", "balanced_accuracy", "recall", "precision", "auc", "brier", "log_loss", "skill")
RANKING_METRICS = ("accuracy", "balanced_accuracy", "auc", "log_loss", "skill")  # a comparison may go by these


@dataclass(frozen=True, eq=False)
class Predictions:
    """Of n rows, beside their true classes. Classes are columns of `proba`."""

    truth: Array
    predicted: Array
    proba: Array

    @classmethod
    def of(cls, truth: Array, proba: Array, decision: Decision | None = None) -> Self:
        return cls(truth, (decision or Decision()).choose(proba), proba)

    @property
    def classes(self) -> int:
        return self.proba.shape[1]

    def counts(self) -> tuple[Array, Array, Array]:
        """For each class: its rows that were found, all its rows, and the rows predicted to be of it."""
        found = self.truth[self.truth == self.predicted]
        hits, rows, calls = (np.bincount(v, minlength=self.classes) for v in (found, self.truth, self.predicted))
        return hits, rows, calls

    def terms(self, metric: str, positive: int | None = None) -> Array:
        """One term a row, whose mean is the metric. NaN for AUC and skill where all rows are of one class."""
        own = self.proba[np.arange(len(self.truth)), self.truth]
        shares = np.bincount(self.truth, minlength=self.classes) / len(own)
        match metric:
            case "accuracy":
                return (self.truth == self.predicted).astype(float)
            case "balanced_accuracy":
                return self.terms("accuracy") / (shares[self.truth] * np.count_nonzero(shares))
            case "brier":
                return np.maximum(np.einsum("nk,nk->n", self.proba, self.proba) - 2 * own + 1, 0)
            case "log_loss":
                return -np.log(np.maximum(own, LEAST_PROBABILITY))
            case "skill" if shares.max() < 1:
                flat = 1 - 2 * shares[self.truth] + shares @ shares
                return (flat - self.terms("brier")) / flat.mean()
            case "auc" if shares.max() < 1 and len(positives := positive_classes(shares, positive)):
                return np.mean([_auc_terms(self.proba[:, label], self.truth == label) for label in positives], axis=0)
        return np.full(len(own), np.nan)

    def scores(self, positive: int | None) -> dict[str, float]:
        """Each of METRICS. Recall, precision and AUC are the positive class's, or means over the classes with rows.

        They are NaN if it has none. A class that is never predicted has a precision of 0.
        """
        hits, rows, calls = self.counts()
        positives = positive_classes(rows, positive)
        ratios = {
            "recall": hits[positives] / rows[positives],
            "precision": hits[positives] / np.maximum(calls[positives], 1),
        }
        terms = {name: ratios[name] if name in ratios else self.terms(name, positive) for name in METRICS}
        return {name: float(own.mean()) if len(own) else np.nan for name, own in terms.items()}


def _auc_terms(scores: Array, is_positive: Array) -> Array:
    """The AUC plus each row's influence on it, from the share of the other class that it is ranked rightly against."""
    placements = np.empty(len(scores))
    for side, sign in ((is_positive, 1), (~is_positive, -1)):
        others = np.sort(sign * scores[~side])
        beaten = sum(np.searchsorted(others, sign * scores[side], end) for end in ("left", "right"))
        placements[side] = beaten / (2 * len(others))
    auc = placements[is_positive].mean()
    return auc + (placements - auc) / np.where(is_positive, is_positive.mean(), 1 - is_positive.mean())


def positive_class(classes: Array, rows: Array, named: Any) -> int | None:
    """The class that was named, if one was."""
    if named is not None:
        return class_position(classes, named)
    return default_positive(classes, rows)
