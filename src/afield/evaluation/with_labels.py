"""A model's scores on a labelled sample."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from afield.arrays import Array
from afield.diagnostics.cautions import ModelProblem, find_problems
from afield.diagnostics.drift import Move
from afield.diagnostics.expected_scores import positive_classes
from afield.diagnostics.misfit import Misfit, measure_misfit
from afield.diagnostics.moments import effective_rows
from afield.encoding.labels import read_labels
from afield.errors import InputError, listing
from afield.evaluation.applied import AppliedModel
from afield.evaluation.metrics import LEAST_PROBABILITY, Predictions, positive_class
from afield.io.frames import column_cells
from afield.io.table import Column
from afield.messages import counted, note, warn
from afield.model.decisions import Decision
from afield.names import distinct_names, match_names, name_text
from afield.numerics.intervals import Estimate, averaged, of_auc, of_mean, of_share
from afield.problem.roles import given_values
from afield.report.text import aligned, moves_text, number, problems_text, scores_text, wrapped
from afield.totals.groups import Groups


@dataclass(frozen=True)
class ClassScores:
    label: Any
    rows: int
    predicted: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True, repr=False)
class LabelEvaluation:
    """What `afield.evaluate` returns with labels. Print it for a summary.

    Attributes
    ----------
    accuracy, balanced_accuracy, recall, precision, auc, average_precision, brier, log_loss : Estimate or None
        With 95% intervals. One that the sample cannot give, such as the AUC of a single class, is None.
    classes : tuple of ClassScores
        Each class's `rows`, how many were `predicted` to be of it, its `recall` and its `precision`.
    problems : list of ModelProblem
        What casts doubt on the model here, each with a `kind`, a `text` and perhaps a `column`. Empty if nothing does.
    moved : tuple of Move, or None
        The columns that moved most from the rows of the fit; None if that cannot be told.
    """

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
    problems: list[ModelProblem] = field(default_factory=list)
    moved: tuple[Move, ...] | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        accuracy = self.accuracy
        opening = (
            f"The model is right on {accuracy.value:.1%} of {counted(self.rows, 'labelled row')}, so probably on "
            f"{accuracy.low:.0%} to {accuracy.high:.0%} of rows like them. Always answering with their commonest class "
            f"would score {self.commonest_share:.1%}."
        )
        classes = [
            [name_text(one.label), f"{one.rows:,}", f"{one.predicted:,}"]
            + [number(np.nan if share is None else share, ".1%") for share in (one.recall, one.precision)]
            for one in self.classes
        ]
        parts = [
            wrapped(opening),
            scores_text(vars(self), "Value", self.positive),
            aligned(["Class", "Rows", "Predicted", "Recall", "Precision"], classes),
            moves_text(self.moved),
            problems_text(self.problems),
        ]
        return "\n\n".join(parts)


def score_on_labels(
    proba: Array, classes: Array, labels: Array, positive: Any, threshold: float | None, weights: Array | None = None
) -> LabelEvaluation:
    """With weights, an interval is that of as many rows as the weighted ones are worth (Kish)."""
    weights = np.ones(len(labels)) if weights is None else weights
    decision = Decision() if threshold is None else Decision.of(classes, positive, threshold)
    names, truth = _with_unknown_classes(classes, labels)
    proba = np.pad(proba, ((0, 0), (0, len(names) - len(classes))))
    predictions = Predictions.of(truth, proba, decision)
    predicted = predictions.predicted
    hits = np.bincount(truth, weights * (truth == predicted), len(names))
    people = np.bincount(truth, weights, len(names))
    calls = np.bincount(predicted, weights, len(names))
    recalls = hits / np.where(people > 0, people, np.inf)
    precisions = hits / np.where(calls > 0, calls, np.inf)
    chosen = positive_class(classes, people, positive)
    positives = positive_classes(people, chosen)
    ranked = positives if np.count_nonzero(people) > 1 else positives[:0]
    if not len(ranked):
        note("AUC and average precision need rows of the class and rows of another, so they are left out.")

    def sample_size(rows: Array) -> float:
        return effective_rows(weights[rows])

    aucs = []
    areas = []
    for label in ranked:
        is_own = truth == label
        aucs.append(
            of_auc(
                roc_auc_score(is_own, proba[:, label], sample_weight=weights), sample_size(is_own), sample_size(~is_own)
            )
        )
        # Boyd, Eng and Page (2013) found a binomial interval on the positive rows to suit average precision.
        areas.append(
            of_share(average_precision_score(is_own, proba[:, label], sample_weight=weights), sample_size(is_own))
        )
    _, rows, called = predictions.counts()
    return LabelEvaluation(
        rows=len(truth),
        positive=None if chosen is None else names[chosen],
        accuracy=of_share(hits.sum() / people.sum(), effective_rows(weights)),
        balanced_accuracy=averaged([of_share(recalls[c], sample_size(truth == c)) for c in np.flatnonzero(people)]),
        recall=_mean([of_share(recalls[c], sample_size(truth == c)) for c in positives]),
        precision=_mean([of_share(precisions[c], sample_size(predicted == c)) for c in positives]),
        auc=_mean(aucs),
        average_precision=_mean(areas),
        brier=of_mean(predictions.terms("brier"), 2, weights),
        log_loss=of_mean(predictions.terms("log_loss"), -np.log(LEAST_PROBABILITY), weights),
        commonest_share=float(people.max() / people.sum()),
        classes=tuple(
            ClassScores(
                name,
                int(rows[c]),
                int(called[c]),
                float(recalls[c]) if people[c] else None,
                float(precisions[c]) if calls[c] else None,
            )
            for c, name in enumerate(names)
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


def evaluate_with_labels(applied: AppliedModel, label: Any, positive: Any, threshold: float | None) -> LabelEvaluation:
    known = applied.scored.scan.known
    if isinstance(label, str | int):
        column = known.column(label)
    else:
        column = Column("label", column_cells(given_values(label, len(known), "label")), replace(known, untyped=False))
    labels, labelled = read_labels([column])
    if applied.model is not None and len(labels) == applied.model.diagnostics.source_rows:
        warn("The model was fitted on just as many labelled rows. If these are the same rows, the scores flatter it.")
    weights = applied.population.weights[labelled]
    if not weights.any():
        raise InputError("The weights of the labelled rows are all zero, so they stand for nobody.")
    found = score_on_labels(applied.proba[labelled], applied.classes, labels, positive, threshold, weights)
    misfits = _misfit_to_labels(applied.scored.logits[labelled], match_names(labels, applied.classes), weights)
    drift = applied.drift()
    problems = find_problems(applied.classes, applied.reference, misfits, drift, applied.findings, by_labels=True)
    return replace(found, problems=problems, moved=None if drift is None else drift.moves)


def _misfit_to_labels(logits: Array, codes: Array, weights: Array) -> list[Misfit]:
    """Each row is a group of one. Its weight is scaled so that the rows count for what they are worth as a sample."""
    kept = (codes >= 0) & (weights > 0)
    if not kept.any():
        return []
    weights = weights[kept] * weights[kept].sum() / (weights[kept] @ weights[kept])
    counts = weights[:, None] * (codes[kept, None] == np.arange(logits.shape[1]))
    groups = Groups((), np.arange(len(weights)), counts, np.zeros(counts.shape), weights)
    return [measure_misfit(logits[kept], groups, has_effects=False)]
