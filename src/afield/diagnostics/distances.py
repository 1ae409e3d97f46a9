"""How far the target lies from each source, and which features moved."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from afield.arrays import Array
from afield.diagnostics.records import Shifts, Sources
from afield.diagnostics.sampling import Moments, affordable_rows, leading, moments, ratio, take
from afield.numerics.matrices import is_sparse
from afield.numerics.sampling import sample_positions
from afield.problem.problem import Problem

MOST_SOURCES = 60
SAMPLE_ROWS = 20_000
SHIFTS_SHOWN = 10
# A feature that is constant on both sides would otherwise move by infinitely many standard deviations.
LARGEST_GAP = 5.0


def describe_sources(problem: Problem, pooled: Moments, target: Moments | None, weights: Array | None) -> Sources:
    sizes = np.bincount(problem.domains, minlength=len(problem.domain_names))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_SOURCES])
    rows_each = max(20, affordable_rows(problem.source, SAMPLE_ROWS) // len(shown))
    members = (np.flatnonzero(problem.domains == domain) for domain in shown)
    sampled = [rows[sample_positions(len(rows), rows_each)] for rows in members]
    sample = take(problem.source, np.concatenate(sampled))  # at once, as rows on a cluster cost a pass each time
    variance = pooled.variance if target is None else _shared_variance(pooled, target)
    if is_sparse(sample):
        # Sparse features share their units, as words do: scaled one by one, the rarest would decide the distance.
        variance = np.where(variance > 0, variance.sum() / max(1, np.count_nonzero(variance)), 0)
    precision = ratio(np.ones(len(variance)), variance) / max(1, np.count_nonzero(variance))

    parts = [moments(sample[start:stop]) for start, stop in pairwise(np.cumsum([0, *map(len, sampled)]))]
    to_others = None if len(parts) == 1 else _distances_to_others(parts, sizes[shown], precision)
    return Sources(
        count=len(sizes),
        names=tuple(problem.domain_names[domain] for domain in shown),
        rows=sizes[shown],
        to_target=None if target is None else np.array([_distance(part, target, precision) for part in parts]),
        to_others=to_others,
        pooled_to_target=None if target is None else _distance(pooled, target, precision),
        weights=None if weights is None else np.round(weights[shown], 4),
    )


def largest_shifts(source: Moments, target: Moments, names: Sequence[str], columns: Sequence[str]) -> Shifts:
    """The features whose means differ most, among those that differ by more than sampling would explain."""
    gap = target.mean - source.mean
    gaps = ratio(gap, np.sqrt(_shared_variance(source, target)))
    # A rare value may be missing from the target by chance, so the target is given at least the sources' variance.
    noise = _mean_noise(source) + np.maximum(source.variance, target.variance) / target.rows
    is_real = gap**2 > (2 * np.log(len(gap)) + 4) * noise
    shown = leading(np.abs(gaps) * is_real, columns, SHIFTS_SHOWN)
    return Shifts(tuple(names[feature] for feature in shown), np.round(gaps[shown], 2))


def _shared_variance(source: Moments, target: Moments) -> Array:
    return np.maximum((source.variance + target.variance) / 2, ((source.mean - target.mean) / LARGEST_GAP) ** 2)


def _mean_noise(part: Moments) -> Array:
    """The variance of each column's mean."""
    return part.variance / max(1, part.rows - 1)


def _distance(one: Moments, other: Moments, precision: Array) -> float:
    return _root(((one.mean - other.mean) ** 2 - _mean_noise(one) - _mean_noise(other)) @ precision)


def _distances_to_others(parts: Sequence[Moments], sizes: Array, precision: Array) -> Array:
    shares = sizes / sizes.sum()
    centre = sum(share * part.mean for share, part in zip(shares, parts, strict=True))
    gaps = np.array([(part.mean - centre) ** 2 @ precision for part in parts])
    noise = np.array([_mean_noise(part) @ precision for part in parts])
    others_noise = shares**2 @ noise - shares**2 * noise
    return np.array([_root(square) for square in (gaps - others_noise) / (1 - shares) ** 2 - noise])


def _root(square: float) -> float:
    """A distance from its square less the part due to sampling, which may leave it below zero."""
    return round(float(np.sqrt(max(square, 0))), 3)
