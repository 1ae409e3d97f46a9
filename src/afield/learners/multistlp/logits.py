"""Step 7 and calibration: the slope and the offset that turn a model's scores into logits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar

from afield.arrays import Array
from afield.numerics.counts import count_log_likelihood, share_offset
from afield.numerics.matrices import log_softmax
from afield.totals.groups import Groups

# Standard deviations of the slope's logarithm: about a guess, and in the target about its value in the sources.
GUESS_DOUBT = 1.0
SHIFT_DOUBT = 0.4
# No model predicts a large group's share better than to about this.
SHARE_ERROR = 0.03
# A slope is one number, so samples are enough to find it.
MOST_SOURCE_ROWS = 2000
MOST_GROUPS = 400
MOST_GROUP_ROWS = 100
OFFSET_ENTRIES = 200_000


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A fifth of the source rows and a third of the groups. One fit goes without them, so they can judge it."""

    source_rows: Array  # a mask
    groups: Array  # a mask
    rows: Array  # (n,) a sample of those groups' rows, as positions among the grouped rows
    index: Array  # (n,) each one's position among the held-out groups
    counts: Array  # the sample's, estimated from the groups'
    variance: Array
    shares: Array  # (k,) of all grouped rows

    @classmethod
    def draw(cls, source_count: int, groups: Groups, shares: Array, rng: np.random.Generator) -> Self:
        source_rows = rng.permutation(source_count) < min(source_count // 5, MOST_SOURCE_ROWS)
        index, sizes = groups.index[groups.index >= 0], groups.sizes
        held = rng.permutation(len(sizes)) < min(len(sizes) // 3, MOST_GROUPS)
        rows = rng.permutation(np.flatnonzero(held[index]))
        rows = rows[np.argsort(index[rows], kind="stable")]
        rows = rows[np.arange(len(rows)) - np.searchsorted(index[rows], index[rows]) < MOST_GROUP_ROWS]
        taken = np.minimum(sizes[held], MOST_GROUP_ROWS)[:, None]
        part = taken / sizes[held, None]
        doubt = (taken * (1 - part) + (2 * SHARE_ERROR * taken) ** 2) * shares * (1 - shares)
        counts, variance = part * groups.counts[held], part**2 * groups.variance[held] + doubt
        return cls(source_rows, held, rows, (np.cumsum(held) - 1)[index[rows]], counts, variance, shares)

    def slope(self, source_scores: Array, labels: Array, weights: Array, target_scores: Array, guess: float) -> float:
        """The most probable a in softmax(a scores + offset), first given the source rows and then given the totals.

        Scores have k columns, and come from the fit that went without. All arguments cover all source or grouped rows.
        """
        slope, held = guess, self.source_rows & (weights > 0)
        if len(np.unique(labels[held])) > 1:
            slope = _most_probable(_label_fit(source_scores[held], labels[held], weights[held]), guess, GUESS_DOUBT)
        if not self.groups.any():
            return slope
        scores, sample = target_scores[self.rows], target_scores[:: -(-len(target_scores) // MOST_SOURCE_ROWS)]

        def count_fit(slope: float) -> float:
            log_proba = log_softmax(slope * scores + share_offset(slope * sample, self.shares))
            return count_log_likelihood(log_proba, self.index, self.counts, self.variance)

        return _most_probable(count_fit, slope, SHIFT_DOUBT if held.any() else GUESS_DOUBT)


def _label_fit(scores: Array, labels: Array, weights: Array) -> Callable[[float], float]:
    classes, labels = np.unique(labels, return_inverse=True)
    scores, truth = scores[:, classes], np.eye(len(classes))[labels] * (weights / weights.mean())[:, None]
    shares = np.bincount(labels) / len(labels)
    return lambda slope: float(np.sum(truth * log_softmax(slope * scores + share_offset(slope * scores, shares))))


def _most_probable(log_likelihood: Callable[[float], float], expected: float, doubt: float) -> float:
    def loss(log_ratio: float) -> float:
        return (log_ratio / doubt) ** 2 / 2 - log_likelihood(expected * np.exp(log_ratio))

    return expected * float(np.exp(minimize_scalar(loss, bounds=(-4, 3), method="bounded", options={"xatol": 0.1}).x))


def likely_overall_shares(groups: Groups, source_shares: Array) -> Array:
    """The grouped rows' class shares, with one more row split evenly, so that no class is ruled out."""
    rows = groups.sizes.sum()
    return (rows * groups.overall_shares(source_shares) + 1 / len(source_shares)) / (rows + 1)


def class_columns(scores: Array) -> Array:
    """One column a class. Two classes have one model, whose score is the difference between their columns."""
    return np.concatenate([-scores, scores], axis=-1) / 2 if scores.shape[-1] == 1 else scores


def matched_offset(logits: Array, shares: Array, rule: str) -> Array:
    """The (k,) offset with which these rows meet the shares: in mean probability, by count, or not at all."""
    if rule == "shares":
        return share_offset(logits[:: -(-logits.size // OFFSET_ENTRIES)], shares)
    if rule == "solver":
        return np.zeros(len(shares))
    if len(shares) == 2:
        return class_columns(np.array([_shift(logits[:, 1] - logits[:, 0], shares[1])]))
    return np.array([_shift(column, share) for column, share in zip(logits.T, shares, strict=True)])


def _shift(scores: Array, share: float) -> float:
    """What to add to the scores so that this share of them is positive."""
    below = round((1 - share) * len(scores))
    return -float(np.sort(scores)[below - 1 : below + 1].mean()) if 0 < below < len(scores) else 0.0
