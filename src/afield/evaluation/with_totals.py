"""A model's predicted shares against totals that it never saw."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.names import name_text
from afield.numerics.intervals import Estimate, of_mean
from afield.numerics.matrices import group_sums
from afield.phrases import counted
from afield.report.text import aligned, wrapped
from afield.totals.groups import Groups

SIMULATED_GROUPS = 5000
MOST_SIMULATED_ROWS = 1_000_000


@dataclass(frozen=True)
class ClassShare:
    label: Any
    predicted: float
    released: float


@dataclass(frozen=True, repr=False)
class TotalsEvaluation:
    """An error is the share of a group's rows that would have to change class, averaged over rows."""

    rows: int
    groups: int
    share_error: Estimate  # of the model, with a 95% interval over groups
    flat_error: float  # of giving every group the overall shares of these totals
    chance_error: float  # that chance and the totals' noise would leave if the model's probabilities were right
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
    ours, theirs = predicted.sum(axis=0) / rows, groups.counts.sum(axis=0) / rows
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
    rng, (groups, classes) = np.random.default_rng(0), variance.shape
    # The luck of w people is the root of w times that of one.
    roots = np.sqrt(weights)
    predicted = group_sums(roots[:, None] * proba, index, groups)
    bounds, misplaced = proba.cumsum(axis=1)[:, :-1], []
    for _ in range(max(1, min(SIMULATED_GROUPS // groups, MOST_SIMULATED_ROWS // len(index)))):
        drawn = (bounds < rng.random((len(index), 1))).sum(axis=1)
        counts = np.bincount(index * classes + drawn, roots, minlength=groups * classes).reshape(groups, classes)
        noise = rng.laplace(scale=np.sqrt(variance / 2))
        noise = noise[:, :1] * [1, -1] if classes == 2 else noise - noise.mean(axis=1, keepdims=True)
        misplaced.append(_misplaced(predicted, counts + noise).sum())
    return float(np.mean(misplaced))
