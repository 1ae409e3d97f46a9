"""A model's estimated scores on rows with no labels, and how its predicted shares miss any totals."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.diagnostics.cautions import ModelProblem, find_problems
from afield.diagnostics.drift import Move
from afield.diagnostics.expected_scores import ExpectedScores
from afield.evaluation.applied import AppliedModel
from afield.evaluation.metrics import positive_class
from afield.messages import counted, warn
from afield.model.decisions import Decision
from afield.names import name_text
from afield.numerics.intervals import Estimate, of_mean
from afield.numerics.matrices import group_sums
from afield.report.text import aligned, moves_text, problems_text, scores_text, wrapped
from afield.totals.groups import Groups

SIMULATED_GROUPS = 5000
MOST_SIMULATED_ROWS = 1_000_000

WITH_TOTALS = (
    "The totals fix how many rows of each group are in each class. Which rows those are rests on the model's own "
    "ranking within each group."
)
WITHOUT_TOTALS = (
    "The model's probabilities are taken to be right on these rows: the columns may have moved, but not how they bear "
    "on the label. Only totals or labels can test that."
)


@dataclass(frozen=True)
class ClassShare:
    label: Any
    predicted: float
    released: float


@dataclass(frozen=True, repr=False)
class TotalsEvaluation:
    """How a model's predicted shares miss the totals of one grouping.

    An error is the share of a group's rows that would have to change class to meet the totals, averaged over rows.

    Attributes
    ----------
    share_error : Estimate
        The model's error, with a 95% interval over groups.
    flat_error : float
        That of giving every group the overall shares of these totals.
    chance_error : float
        What chance and the totals' noise would leave if the model's probabilities were right.
    """

    rows: int
    groups: int
    share_error: Estimate
    flat_error: float
    chance_error: float
    classes: tuple[ClassShare, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        error = self.share_error
        opening = (
            f"In {counted(self.groups, 'group')} with {counted(self.rows, 'row')}, the predicted shares miss the "
            f"totals by {error.value:.1%} of a group's rows on average."
        )
        if self.groups > 1:
            opening += (
                f" The 95% interval is {error.low:.1%} to {error.high:.1%}. Giving every group the overall shares "
                f"would miss by {self.flat_error:.1%}."
            )
        chance = f"Were the model's probabilities exactly right, chance would still leave {self.chance_error:.1%}"
        chance += ", so they are off here, as is usual with real groups." if error.low > self.chance_error else "."
        shares = [[name_text(one.label), f"{one.predicted:.1%}", f"{one.released:.1%}"] for one in self.classes]
        return "\n\n".join([wrapped(opening, chance), aligned(["Class", "Predicted", "Totals"], shares)])


def score_on_totals(proba: Array, classes: Array, groups: Groups) -> TotalsEvaluation:
    is_grouped = groups.index >= 0
    proba = proba[is_grouped]
    index = groups.index[is_grouped]
    weights = np.ones(len(index)) if groups.weights is None else groups.weights[is_grouped]
    sizes = np.maximum(groups.sizes, 1e-12)
    predicted = group_sums(weights[:, None] * proba, index, len(sizes))
    rows = sizes.sum()
    ours = predicted.sum(axis=0) / rows
    theirs = groups.counts.sum(axis=0) / rows
    errors = _misplaced(predicted, groups.counts) / sizes
    return TotalsEvaluation(
        rows=len(index),
        groups=len(sizes),
        share_error=of_mean(errors, most=max(1, errors.max()), weights=sizes),
        flat_error=float(_misplaced(sizes[:, None] * theirs, groups.counts).sum() / rows),
        chance_error=_misplaced_by_chance(proba, index, weights, groups.variance) / float(rows),
        classes=tuple(map(ClassShare, classes.tolist(), ours.tolist(), theirs.tolist())),
    )


def _misplaced(predicted: Array, counts: Array) -> Array:
    return np.abs(predicted - counts).sum(axis=1) / 2


def _misplaced_by_chance(proba: Array, index: Array, weights: Array, variance: Array) -> float:
    """The mean rows misplaced, when labels are drawn from `proba` and their totals are given noise like these."""
    rng = np.random.default_rng(0)
    groups, classes = variance.shape
    # The luck of w people is the root of w times that of one.
    roots = np.sqrt(weights)
    predicted = group_sums(roots[:, None] * proba, index, groups)
    bounds = proba.cumsum(axis=1)[:, :-1]
    misplaced = []
    for _ in range(max(1, min(SIMULATED_GROUPS // groups, MOST_SIMULATED_ROWS // len(index)))):
        drawn = (bounds < rng.random((len(index), 1))).sum(axis=1)
        counts = np.bincount(index * classes + drawn, roots, minlength=groups * classes).reshape(groups, classes)
        noise = rng.laplace(scale=np.sqrt(variance / 2))
        noise = noise[:, :1] * [1, -1] if classes == 2 else noise - noise.mean(axis=1, keepdims=True)
        misplaced.append(_misplaced(predicted, counts + noise).sum())
    return float(np.mean(misplaced))


@dataclass(frozen=True, repr=False)
class EstimatedEvaluation:
    """What `afield.evaluate` returns without labels. Print it for a summary.

    Attributes
    ----------
    accuracy, balanced_accuracy, recall, precision, auc, brier, log_loss : Estimate or None
        With 95% intervals. One that has no meaning here, such as the AUC of a single class, is None.
    assumption : str
        What the estimates rest on.
    problems : list of ModelProblem
        What casts doubt on the model here, each with a `kind`, a `text` and perhaps a `column`. Empty if nothing does.
    moved : tuple of Move, or None
        The columns that moved most from the rows of the fit; None if that cannot be told.
    totals : tuple of TotalsEvaluation
        For each grouping, how the predicted shares miss its totals. The first one's `share_error`, `flat_error`,
        `chance_error`, `groups` and `classes` are attributes of this result too.
    """

    rows: int
    positive: Any  # the class of recall, precision and AUC; None if they are means over classes
    accuracy: Estimate
    balanced_accuracy: Estimate
    brier: Estimate
    log_loss: Estimate
    assumption: str
    problems: list[ModelProblem]
    moved: tuple[Move, ...] | None
    totals: tuple[TotalsEvaluation, ...]
    recall: Estimate | None = None
    precision: Estimate | None = None
    auc: Estimate | None = None

    @property
    def share_error(self) -> Estimate | None:
        return self.totals[0].share_error if self.totals else None

    @property
    def flat_error(self) -> float | None:
        return self.totals[0].flat_error if self.totals else None

    @property
    def chance_error(self) -> float | None:
        return self.totals[0].chance_error if self.totals else None

    @property
    def groups(self) -> int:
        return self.totals[0].groups if self.totals else 0

    @property
    def classes(self) -> tuple[ClassShare, ...]:
        return self.totals[0].classes if self.totals else ()

    def to_dict(self) -> dict[str, Any]:
        return (self.totals[0].to_dict() if self.totals else {}) | asdict(self)

    def __repr__(self) -> str:
        accuracy = self.accuracy
        opening = (
            f"The model is estimated to be right on {accuracy.value:.1%} of {counted(self.rows, 'row')}, and probably "
            f"on {accuracy.low:.1%} to {accuracy.high:.1%}. No label was read, so every score is an estimate."
        )
        parts = [
            wrapped(opening, self.assumption),
            scores_text(vars(self), "Estimate", self.positive),
            *map(str, self.totals),
            moves_text(self.moved),
            problems_text(self.problems),
        ]
        return "\n\n".join(parts)


def evaluate_without_labels(applied: AppliedModel, positive: Any, threshold: float | None) -> EstimatedEvaluation:
    population = applied.population
    proba = applied.proba
    groups = sum(len(each.counts) for each in population.groupings)
    fit = None if applied.model is None else applied.model.diagnostics
    if fit is not None and groups and (len(proba), groups) == (fit.target_rows, fit.groups):
        warn("The model was fitted to just as many rows and groups. If these totals are the same, they flatter it.")
    decision = Decision() if threshold is None else Decision.of(applied.classes, positive, threshold)
    misfits = applied.misfits
    shares = misfits[0].released if misfits else population.weights @ proba
    chosen = positive_class(applied.classes, shares, positive)
    scores = ExpectedScores(population, misfits, applied.deviations).of(proba, decision.choose(proba), chosen)
    drift = applied.drift()
    return EstimatedEvaluation(
        rows=len(proba),
        positive=None if chosen is None else applied.classes.tolist()[chosen],
        assumption=WITH_TOTALS if groups else WITHOUT_TOTALS,
        problems=find_problems(applied.classes, applied.reference, applied.plain_misfits, drift, applied.findings),
        moved=None if drift is None else drift.moves,
        totals=tuple(score_on_totals(proba, applied.classes, each) for each in population.groupings),
        **scores,
    )
