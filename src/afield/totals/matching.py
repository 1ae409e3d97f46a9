"""Rows' probabilities given all that is known of them: the totals of every grouping, and any labels."""

from collections.abc import Sequence

import numpy as np

from afield.arrays import Array
from afield.numerics.counts import CountMatcher
from afield.numerics.matrices import softmax
from afield.totals.groups import Groups

SWEEPS = 300
SWEEPS_A_TURN = 3  # where groupings take turns
PROBABILITY_TOLERANCE = 1e-5  # turns stop when no probability moves by more


class Matcher:
    """The probabilities nearest to softmax(logits) that meet the totals of all the groupings at once.

    Each grouping in turn refits its groups' shifts to what the others leave (iterative proportional fitting). The
    shifts are kept, so a later call with similar logits needs few sweeps.
    """

    def __init__(self, groupings: Sequence[Groups]) -> None:
        self._parts: list[tuple[Array | slice, Array, CountMatcher]] = []
        for groups in groupings:
            is_grouped = groups.index >= 0
            if is_grouped.any():
                rows = slice(None) if is_grouped.all() else np.flatnonzero(is_grouped)
                index = groups.index[rows]
                weights = None if groups.weights is None else groups.weights[rows]
                self._parts.append((rows, index, CountMatcher(index, groups.counts, groups.variance, weights)))

    def match(self, logits: Array, sweeps: int = SWEEPS) -> Array:
        """(n, k). A row in no group keeps softmax(logits)."""
        if len(self._parts) == 1:
            rows, _, matcher = self._parts[0]
            if isinstance(rows, slice):
                return matcher.match(logits, sweeps)
            proba = softmax(logits)
            proba[rows] = matcher.match(logits[rows], sweeps)
            return proba
        shifted = logits.astype(np.float64)
        for rows, index, matcher in self._parts:
            shifted[rows] += matcher.shifts[index]
        proba = softmax(shifted)
        for _ in range(sweeps):
            for rows, index, matcher in self._parts:
                by_others = shifted[rows] - matcher.shifts[index]
                matcher.match(by_others, SWEEPS_A_TURN)
                shifted[rows] = by_others + matcher.shifts[index]
            before = proba
            proba = softmax(shifted)
            if np.abs(proba - before).max() < PROBABILITY_TOLERANCE:
                break
        return proba


def given_totals(logits: Array, groupings: Sequence[Groups], labels: Array | None = None) -> Array:
    """(n, k) probabilities that meet the totals. A row whose label is known, and so not -1, is certain of it."""
    if labels is None:
        return Matcher(groupings).match(logits)
    proba = Matcher([groups.without_labelled(labels) for groups in groupings]).match(logits)
    proba[labels >= 0] = np.eye(logits.shape[1])[labels[labels >= 0]]
    return proba
