"""Rows' logits, with all that is known of their classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import group_sums
from afield.totals.groups import Groups
from afield.totals.matching import SWEEPS, Matcher

WHOLE_GROUP_ROWS = 200


@dataclass(frozen=True, eq=False)
class Population:
    logits: Array  # (n, k), not yet matched to the totals
    groupings: tuple[Groups, ...]
    weights: Array  # (n,) how many people each row stands for; the groupings have the same
    sweeps: int = SWEEPS  # the most that matching takes

    @classmethod
    def of(cls, logits: Array, groupings: tuple[Groups, ...] = (), weights: Array | None = None) -> Self:
        """Weights that average under 1 can only be relative, so they are scaled to one person a row."""
        if weights is None:
            return cls(logits, groupings, np.ones(len(logits)))
        scale = max(1.0, np.count_nonzero(weights) / weights.sum())
        weights = scale * weights
        scaled = (
            replace(groups, counts=scale * groups.counts, variance=scale**2 * groups.variance, weights=weights)
            for groups in groupings
        )
        return cls(logits, tuple(scaled), weights)

    @cached_property
    def proba(self) -> Array:
        """(n, k) given the totals."""
        return Matcher(self.groupings).match(self.logits, self.sweeps)

    @property
    def has_totals(self) -> Array:
        """(n,) whether some total counts the row."""
        return np.any([np.zeros(len(self.logits), bool), *(groups.index >= 0 for groups in self.groupings)], axis=0)

    def of_rows(self, kept: Array) -> "Population":
        """Some of the rows, with the totals that `proba` gives them."""
        if len(kept) == len(self.logits):
            return self
        proba = self.proba[kept]
        weights = self.weights[kept]
        groupings = []
        for groups in self.groupings:
            index = groups.index[kept]
            counts = group_sums(weights[:, None] * proba, index + 1, len(groups.counts) + 1)[1:]
            part = counts.sum(axis=1) / np.maximum(groups.sizes, 1e-12)
            groupings.append(Groups((), index, counts, groups.variance * part[:, None], weights))
        return Population(self.logits[kept], tuple(groupings), weights, self.sweeps)


def sample_by_groups(count: int, groupings: Sequence[Groups], most: int) -> Array:
    """About `most` positions in range(count), each as likely. Small groups of the finest grouping stay whole."""
    rate = most / count
    if rate >= 1:
        return np.arange(count)
    rng = np.random.default_rng(0)
    draws = rng.random(count)
    if not groupings:
        return np.flatnonzero(draws < rate)
    finest = max(groupings, key=lambda groups: len(groups.counts))
    rows = np.bincount(finest.index + 1, minlength=len(finest.counts) + 1)
    # While there are few groups, all are thinned alike: leaving some out would change the population.
    within = rate if len(rows) * WHOLE_GROUP_ROWS / 4 < most else np.clip(WHOLE_GROUP_ROWS / (rows + 1e-9), rate, 1)
    within = within * np.ones(len(rows))
    within[0] = rate  # of the rows in no group
    is_drawn = rng.random(len(rows)) < rate / within
    return np.flatnonzero(draws < (within * is_drawn)[finest.index + 1])


def totals_of_rows(groups: Groups, rows: Array) -> Groups:
    """The groups that these rows are in, with their totals scaled to the part of each that the rows make up."""
    kept, index = np.unique(np.append(-1, groups.index[rows]), return_inverse=True)
    kept = kept[1:]
    own = Groups((), index[1:] - 1, groups.counts[kept], groups.variance[kept])
    own = replace(own, weights=None if groups.weights is None else groups.weights[rows])
    part = (own.sizes / np.maximum(groups.sizes[kept], 1e-12))[:, None]
    return replace(own, counts=part * own.counts, variance=part**2 * own.variance)
