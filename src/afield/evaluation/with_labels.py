"""A model's scores on a labelled sample."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.evaluation.metrics import LEAST_PROBABILITY, Predictions, judged_classes, positive_class
from afield.messages import note, warn
from afield.model.decisions import Decision
from afield.names import distinct_names, match_names, name_text
from afield.numerics.intervals import Estimate, averaged, of_auc, of_mean, of_share
from afield.phrases import counted, quoted
from afield.report.scores import SCORES
from afield.report.text import aligned, number, wrapped

SHOWN = ("accuracy", "balanced_accuracy", "recall", "precision", "auc", "average_precision", "brier", "log_loss")


@dataclass(frozen=True)
class ClassScores:
    label: Any
    rows: int
    predicted: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True, repr=False)
class LabelEvaluation:
    """Scores with 95% intervals. One that the sample cannot give, such as the AUC of a single class, is None."""

    rows: int
    positive: Any  # the class of recall, precision, AUC and average precision; None if they are means over classes
    accuracy: Estimate
    balanced_accuracy: Estimate
    recall: Estimate | None
    precision: Estimate | None
    auc: Estimate | None
    average_precision: Estimate | None
    brier: Estimate
    log_loss: Estimate
    commonest_share: float  # the accuracy of always answering with the sample's commonest class
    classes: tuple[ClassScores, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        accuracy = self.accuracy
        opening = (
            f"The model is right on {accuracy.value:.1%} of {counted(self.rows, 'labelled row')}, so probably on "
            f"{accuracy.low:.0%} to {accuracy.high:.0%} of rows like them. Always answering with their commonest class "
            f"would score {self.commonest_share:.1%}."
        )
        scores = [
            [SCORES[name].title, *map(SCORES[name].text, (found.value, found.low, found.high))]
            for name in SHOWN
            if (found := getattr(self, name)) is not None
        ]
        classes = [
            [name_text(one.label), f"{one.rows:,}", f"{one.predicted:,}"]
            + [number(np.nan if share is None else share, ".1%") for share in (one.recall, one.precision)]
            for one in self.classes
        ]
        whose = "means over the classes" if self.positive is None else f"for {quoted(name_text(self.positive))}"
        parts = [
            wrapped(opening),
            aligned(["", "Value", "95% from", "to"], scores),
            aligned(["Class", "Rows", "Predicted", "Recall", "Precision"], classes),
            wrapped(
                f"Recall, precision, AUC and average precision are {whose}.",
                "The Brier score is the squared error of the probabilities, from 0 (best) to 2.",
            ),
        ]
        return "\n\n".join(parts)


def score_on_labels(
    proba: Array, classes: Array, labels: Array, positive: Any, threshold: float | None
) -> LabelEvaluation:
    decision = Decision() if threshold is None else Decision.of(classes, positive, threshold)
    names, truth = _with_unknown_classes(classes, labels)
    proba = np.pad(proba, ((0, 0), (0, len(names) - len(classes))))
    predictions = Predictions.of(truth, proba, decision)
    hits, rows, calls = predictions.counts()
    chosen = positive_class(classes, rows, positive)
    judged = judged_classes(rows, chosen)
    recalls, precisions = hits / np.maximum(rows, 1), hits / np.maximum(calls, 1)
    ranked = [c for c in judged if rows[c] < len(truth)]
    if not ranked:
        note("AUC and average precision need rows of the class and rows of another, so they are left out.")
    aucs = [of_auc(roc_auc_score(truth == c, proba[:, c]), rows[c], len(truth) - rows[c]) for c in ranked]
    # Boyd, Eng and Page (2013) found a binomial interval on the positive rows to suit average precision.
    areas = [of_share(average_precision_score(truth == c, proba[:, c]), rows[c]) for c in ranked]
    return LabelEvaluation(
        rows=len(truth),
        positive=None if chosen is None else names[chosen],
        accuracy=of_share(hits.sum() / len(truth), len(truth)),
        balanced_accuracy=averaged([of_share(recalls[c], rows[c]) for c in np.flatnonzero(rows)]),
        recall=_mean([of_share(recalls[c], rows[c]) for c in judged]),
        precision=_mean([of_share(precisions[c], calls[c]) for c in judged]),
        auc=_mean(aucs),
        average_precision=_mean(areas),
        brier=of_mean(predictions.terms("brier"), most=2),
        log_loss=of_mean(predictions.terms("log_loss"), most=-np.log(LEAST_PROBABILITY)),
        commonest_share=float(rows.max() / len(truth)),
        classes=tuple(
            ClassScores(name, own, called, found / own if own else None, found / called if called else None)
            for name, found, own, called in zip(names, hits.tolist(), rows.tolist(), calls.tolist(), strict=True)
        ),
    )


def _with_unknown_classes(classes: Array, labels: Array) -> tuple[list[Any], Array]:
    """The model's classes, then any others among the labels; and each row's position in those."""
    codes, distinct = distinct_names(labels)
    positions = match_names(distinct, classes.tolist())
    unknown = [name for name, position in zip(distinct, positions, strict=True) if position < 0]
    if len(unknown) == len(distinct):
        raise InputError(
            f"The labels are {listing(unknown)}, but the model's classes are {listing(classes, 12)}. "
            "Name the right column, or write the labels as the model has them."
        )
    if unknown:
        rows = counted(int(np.sum(positions[codes] < 0)), "row")
        warn(f"The model has no class {listing(unknown)}. That makes {rows} wrong, whatever it predicts.")
    positions[positions < 0] = len(classes) + np.arange(len(unknown))
    return [*classes.tolist(), *unknown], positions[codes]


def _mean(estimates: list[Estimate]) -> Estimate | None:
    return averaged(estimates) if estimates else None
