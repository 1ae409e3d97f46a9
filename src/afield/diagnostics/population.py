"""Rows' logits, with all that is known of their classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import group_sums
from afield.totals.groups import Groups
from afield.totals.matching import given_totals


@dataclass(frozen=True, eq=False)
class Population:
    logits: Array  # (n, k), not yet matched to the totals
    groupings: tuple[Groups, ...]
    weights: Array  # (n,) how many people each row stands for; the groupings have the same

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
        return given_totals(self.logits, self.groupings)

    @property
    def has_totals(self) -> Array:
        """(n,) whether some total counts the row."""
        return np.any([np.zeros(len(self.logits), bool), *(groups.index >= 0 for groups in self.groupings)], axis=0)

    def sample_rows(self, most: int, group_rows: int = 200) -> Array:
        """The positions of about so many rows. Groups of up to `group_rows` stay whole."""
        rate = most / len(self.logits)
        if rate >= 1:
            return np.arange(len(self.logits))
        rng = np.random.default_rng(0)
        draws = rng.random(len(self.logits))
        kept = draws < rate
        if self.groupings:
            finest = max(self.groupings, key=lambda groups: len(groups.counts))
            rows = np.bincount(finest.index + 1, minlength=len(finest.counts) + 1)
            within = np.clip(group_rows / np.maximum(rows, 1), rate, 1)
            within[0] = rate  # of the rows in no group
            is_drawn = rng.random(len(rows)) < rate / within
            kept = draws < (within * is_drawn)[finest.index + 1]
        return np.flatnonzero(kept)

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
        return Population(self.logits[kept], tuple(groupings), weights)
