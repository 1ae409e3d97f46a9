"""Between shares and scores, in both directions.

Inverse calibration turns each group's totals into the mean score that it should have. Calibration
finds the slope and the offset that turn a fitted model's scores into logits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit

from afield.arrays import Array
from afield.messages import note
from afield.numerics.counts import count_log_likelihood, share_offset
from afield.numerics.matrices import group_sums, log_softmax
from afield.numerics.pooling import LEAST_POOLED_ROWS, merge_small
from afield.totals.groups import Groups

# How many standard deviations of a share's noise are added to the tolerance.
NOISE_WIDENING = 0.25
# Standard deviations of the slope's logarithm: about a guess, and in the target about its value in the sources.
GUESS_DEVIATION = 1.0
SHIFT_DEVIATION = 0.4
# No model predicts a large group's share better than to about this.
SHARE_ERROR = 0.03
# A slope is one number, so samples are enough to find it.
SLOPE_ROWS = 2000
SLOPE_GROUPS = 400
SLOPE_ROWS_A_GROUP = 100
OFFSET_ENTRIES = 200_000


@dataclass(frozen=True, eq=False)
class GroupTargets:
    """All are (G, k), with p a class's share of a group."""

    scores: Array  # z = logit(p)
    tubes: Array  # tolerance / (p (1 - p))
    cost_factors: (
        Array  # what the cost of a miss is multiplied by: 1 for an exact count, near 0 for one that says nothing
    )


def pooled_groups(groups: Groups) -> Groups:
    """The groups with the small ones pooled. A model is a sum of groups' means, and a small one's shows its members."""
    pools = merge_small(groups.sizes, LEAST_POOLED_ROWS)
    count = pools.max() + 1
    if count == len(pools):
        return groups
    note(f"Groups of under {LEAST_POOLED_ROWS} rows were pooled, so that the model does not give away their members.")
    index = np.where(groups.index >= 0, pools[groups.index], -1)
    counts = group_sums(groups.counts, pools, count)
    return Groups(tuple(range(count)), index, counts, group_sums(groups.variance, pools, count))


def group_targets(groups: Groups, overall: Array, tolerance: float) -> GroupTargets:
    """p is kept half a row from 0 and 1. A noisy p is its posterior mean, and has a wider tube and a lower cost."""
    sizes = groups.sizes[:, None]
    shares = groups.counts / sizes
    noise = groups.variance / sizes**2
    shrinkage = noise / (_true_variance(shares, noise, overall, sizes) + noise)
    margin = 1 / (2 * (sizes + 1))
    shares = np.clip(shares - shrinkage * (shares - overall), margin, 1 - margin)
    widened = tolerance + NOISE_WIDENING * np.sqrt(noise)
    return GroupTargets(logit(shares), widened / (shares * (1 - shares)), (1 - shrinkage) ** 2)


def _true_variance(shares: Array, noise: Array, overall: Array, sizes: Array) -> Array:
    """How far the true shares stray from the overall ones: as far as random groups' would, or as the totals show."""
    by_chance = overall * (1 - overall) / sizes
    excess = np.average((shares - overall) ** 2 - noise - by_chance, axis=0, weights=(by_chance + noise) ** -2)
    return by_chance + np.maximum(excess, 0)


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
        source_rows = rng.permutation(source_count) < min(source_count // 5, SLOPE_ROWS)
        index = groups.index[groups.index >= 0]
        sizes = groups.sizes
        held = rng.permutation(len(sizes)) < min(len(sizes) // 3, SLOPE_GROUPS)
        rows = rng.permutation(np.flatnonzero(held[index]))
        rows = rows[np.argsort(index[rows], kind="stable")]
        rows = rows[np.arange(len(rows)) - np.searchsorted(index[rows], index[rows]) < SLOPE_ROWS_A_GROUP]
        taken = np.minimum(sizes[held], SLOPE_ROWS_A_GROUP)[:, None]
        part = taken / sizes[held, None]
        extra_variance = (taken * (1 - part) + (2 * SHARE_ERROR * taken) ** 2) * shares * (1 - shares)
        counts = part * groups.counts[held]
        variance = part**2 * groups.variance[held] + extra_variance
        return cls(source_rows, held, rows, (np.cumsum(held) - 1)[index[rows]], counts, variance, shares)

    def slope(self, source_scores: Array, labels: Array, weights: Array, target_scores: Array, guess: float) -> float:
        """The most probable a in softmax(a scores + offset), first given the source rows and then given the totals.

        Scores have k columns, and come from the fit that went without. All arguments cover all source or grouped rows.
        """
        slope = guess
        held = self.source_rows & (weights > 0)
        if len(np.unique(labels[held])) > 1:
            slope = _most_probable(
                _label_log_likelihood(source_scores[held], labels[held], weights[held]), guess, GUESS_DEVIATION
            )
        if not self.groups.any():
            return slope
        scores = target_scores[self.rows]
        sample = target_scores[:: -(-len(target_scores) // SLOPE_ROWS)]

        def log_likelihood(slope: float) -> float:
            log_proba = log_softmax(slope * scores + share_offset(slope * sample, self.shares))
            return count_log_likelihood(log_proba, self.index, self.counts, self.variance)

        return _most_probable(log_likelihood, slope, SHIFT_DEVIATION if held.any() else GUESS_DEVIATION)


def _label_log_likelihood(scores: Array, labels: Array, weights: Array) -> Callable[[float], float]:
    classes, labels = np.unique(labels, return_inverse=True)
    scores = scores[:, classes]
    truth = np.eye(len(classes))[labels] * (weights / weights.mean())[:, None]
    shares = np.bincount(labels) / len(labels)
    return lambda slope: float(np.sum(truth * log_softmax(slope * scores + share_offset(slope * scores, shares))))


def _most_probable(log_likelihood: Callable[[float], float], expected: float, deviation: float) -> float:
    """The slope of highest posterior, under a log-normal prior about `expected`."""

    def loss(log_ratio: float) -> float:
        return (log_ratio / deviation) ** 2 / 2 - log_likelihood(expected * np.exp(log_ratio))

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
