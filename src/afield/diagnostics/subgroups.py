"""Subgroups' class shares, with intervals and hard bounds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from afield.arrays import Array
from afield.diagnostics.deviations import COLUMN_PRIOR, Deviations
from afield.diagnostics.population import Population
from afield.numerics.intervals import Z
from afield.numerics.matrices import group_sums
from afield.totals.groups import Groups


@dataclass(frozen=True, eq=False)
class Shares:
    """Each is (subgroups, k), but for `people`. They are NaN for a subgroup of no weight."""

    people: Array
    share: Array
    low: Array
    high: Array
    least: Array
    most: Array


def subgroup_shares(population: Population, subgroup: Array, deviations: Deviations) -> Shares:
    """`subgroup` is (n,), from 0.

    A share is the mean probability given the totals. Its error comes from the luck of the labels, from the
    subgroups' own effects, and from the luck of the source's rows of each subgroup, which is taken to have the same
    share there. All act only through the *free* information: the sum of p (1 - p), less what the totals pin down.
    Of several groupings, the one that leaves least free sets the interval.
    """
    count = int(subgroup.max()) + 1
    weights = population.weights[:, None]
    proba = population.proba
    information = weights * proba * (1 - proba)
    people = np.bincount(subgroup, population.weights, count)[:, None]
    counts = group_sums(weights * proba, subgroup, count)
    free = group_sums(information, subgroup, count)
    source_information = deviations.source_rows * free / people.sum()
    least = np.zeros(counts.shape)
    most = least + people
    for groups in population.groupings:
        cells = _Cells(subgroup, groups)
        free = np.minimum(free, cells.free_information(information))
        own_least, own_most = cells.bounds(population.weights)
        least = np.maximum(least, own_least)
        most = np.minimum(most, own_most)
    # What one class must have, the others cannot.
    least = np.maximum(least, people - (most.sum(axis=1, keepdims=True) - most))
    most = np.maximum(least, np.minimum(most, people - (least.sum(axis=1, keepdims=True) - least)))
    counts = np.clip(counts, least, most)

    uncounted = group_sums(information * ~population.has_totals[:, None], subgroup, count)
    # Within a group, a subgroup's effect counts against the others', which doubles its variance.
    variance = free + 2 * (deviations.subgroup * free) ** 2 + (deviations.shift * uncounted) ** 2
    if deviations.source_rows:
        variance += free**2 / (source_information + COLUMN_PRIOR**-2)
    low, high = _interval(counts, variance, least, most)
    divisor = np.where(people > 0, people, np.nan)
    return Shares(people[:, 0], *(np.clip(each / divisor, 0, 1) for each in (counts, low, high, least, most)))


class _Cells:
    """The rows that share a subgroup and a group. Group 0 has the rows that no total counts."""

    def __init__(self, subgroup: Array, groups: Groups) -> None:
        from pandas import factorize

        width = len(groups.counts) + 1
        self._cell, pairs = factorize(subgroup.astype(np.int64) * width + groups.index + 1)
        self._subgroup, self._group = np.divmod(pairs, width)
        self._counts = np.pad(groups.counts, ((1, 0), (0, 0)))
        self._noise = np.pad(groups.variance, ((1, 0), (0, 0)), constant_values=np.inf)

    def free_information(self, information: Array) -> Array:
        by_cell = group_sums(information, self._cell, len(self._group))
        whole = group_sums(by_cell, self._group, len(self._counts)) + self._noise + 1e-12
        return self._sums(by_cell * (1 - by_cell / whole[self._group]))

    def bounds(self, weights: Array) -> tuple[Array, Array]:
        """The fewest and most people of each class that exact counts allow (Duncan and Davis 1953)."""
        inside = np.bincount(self._cell, weights)[:, None]
        outside = np.bincount(self._group, inside[:, 0])[self._group, None] - inside
        counts = self._counts[self._group]
        is_exact = self._noise[self._group] == 0
        least = np.where(is_exact, np.clip(counts - outside, 0, inside), 0)
        return self._sums(least), self._sums(np.where(is_exact, np.minimum(counts, inside), inside))

    def _sums(self, by_cell: Array) -> Array:
        return group_sums(by_cell, self._subgroup, self._subgroup.max() + 1)


def _interval(counts: Array, variance: Array, least: Array, most: Array) -> tuple[Array, Array]:
    """Normal on the log odds of the count's place between its bounds, and half a person wider, as counts are whole."""
    room = most - least + 1
    place = (counts - least + 0.5) / room
    reach = Z * np.sqrt(variance) / (room * place * (1 - place))
    low = least - 1 + room * expit(logit(place) - reach)
    high = least + room * expit(logit(place) + reach)
    return np.clip(low, least, counts), np.clip(high, counts, most)
