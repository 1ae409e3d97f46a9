"""Bounded samples of rows, and their features' moments and correlations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.records import FeatureMoments
from afield.numerics.matrices import batches, column_means, dense, filled_rows, is_sparse
from afield.problem.rows import as_rows

SAMPLE_ENTRIES = 2**20
FEWEST_SAMPLED = 50
# A feature's value in the target counts only if this many rows reach it.
MIN_SUPPORT = 5

MOST_SPARSE_FEATURES = 1000
LEAST_SUPPORT = 0.01  # of the rows, for a sparse feature to be described


def affordable_rows(X: Matrix, most: int) -> int:
    """How many rows of `X` to sample: `most`, or fewer where rows are long."""
    return min(most, max(FEWEST_SAMPLED, SAMPLE_ENTRIES // as_rows(X).stored_width))


def take(X: Matrix, rows: Array) -> Matrix:
    return as_rows(X).take(rows).astype(np.float64, copy=False)


def without_rare_values(X: Matrix) -> Matrix:
    """`X` with no column that hangs on a few rows: dense ones lose their extremes, and rare sparse ones are emptied."""
    if is_sparse(X):
        support = filled_rows(X, MIN_SUPPORT)
        common = X.copy()
        common.data *= support[X.indices] >= MIN_SUPPORT
        return common
    ordered = np.sort(X, axis=0)
    return np.clip(X, ordered[MIN_SUPPORT - 1], ordered[-MIN_SUPPORT])


@dataclass(frozen=True, eq=False)
class Moments:
    rows: int
    mean: Array
    variance: Array


def moments(X: Matrix) -> Moments:
    if is_sparse(X):
        mean = np.bincount(X.indices, X.data, X.shape[1]) / X.shape[0]
        variance = np.bincount(X.indices, X.data**2, X.shape[1]) / X.shape[0] - mean**2
        return Moments(X.shape[0], mean, np.where(variance > 1e-12 * mean**2, variance, 0))
    offsets = X - X[0]  # so that a constant column has a variance of exactly 0
    return Moments(X.shape[0], X[0] + column_means(offsets), offsets.var(axis=0))


def ratio(top: Array, bottom: Array) -> Array:
    """top / bottom, or 0 where the bottom is 0."""
    return top / np.where(bottom > 0, bottom, np.inf)


def correlations(X: Matrix, variance: Array, values: Array) -> Array:
    """(features, k) correlations of the columns of `X`, whose variances are given, with those of `values`."""
    scaled = ratio(values - values.mean(axis=0), np.where(np.ptp(values, axis=0) > 1e-9, values.std(axis=0), 0))
    return ratio(X.T @ scaled / len(values), np.sqrt(variance)[:, None])


def leading(strength: Array, kinds: Sequence[str], count: int) -> Array:
    """The `count` strongest features above 0, strongest first. Every kind gets one place before any gets two."""
    ranked = np.argsort(-strength, kind="stable")[: min(50 * count, np.count_nonzero(strength > 0))]
    is_repeat = np.ones(len(ranked), dtype=bool)
    is_repeat[np.unique([kinds[feature] for feature in ranked], return_index=True)[1]] = False
    # A kind's place is not kept for it if it has far less to show than the others.
    is_repeat |= strength[ranked] < strength.max() / 2
    return ranked[np.sort(np.argsort(is_repeat, kind="stable")[:count])]


def feature_moments(X: Matrix, weights: Array, width: int) -> FeatureMoments:
    """Of dense features and the commonest sparse ones, among the first `width`."""
    features = np.arange(width)
    if is_sparse(X):
        support = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])[features]
        commonest = np.argsort(-support, kind="stable")[:MOST_SPARSE_FEATURES]
        features = np.sort(commonest[support[commonest] >= LEAST_SUPPORT * X.shape[0]])
    moments = weighted_moments(X, features, weights)
    size = np.where(moments[1] > 1e-9 * np.abs(moments[0]), moments[1], np.abs(moments[0]) * 1e-4) + 1e-30
    step = 2.0 ** np.floor(np.log2(size / 32))
    return FeatureMoments(round(effective_rows(weights)), features.astype(np.int32), *(np.round(moments / step) * step))


def weighted_moments(X: Matrix, features: Array, weights: Array, centre: Array | None = None) -> Array:
    """(3, f): the mean, the standard deviation, and the mean distance from `centre`, by default the mean."""
    shares = weights / weights.sum()
    moments = np.empty((3, len(features)))
    for some in batches(len(features), X.shape[0]):
        values = dense(X[:, features[some]])
        mean = shares @ values
        moments[0, some] = mean
        moments[1, some] = np.sqrt(shares @ (values - mean) ** 2)
        moments[2, some] = shares @ np.abs(values - (mean if centre is None else centre[some]))
    return moments


def effective_rows(weights: Array) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights + 1e-300))
