"""What a model remembers of the rows that it was fitted for, so that later rows can be set beside them."""

from dataclasses import dataclass, field

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.deviations import DomainDifferences
from afield.diagnostics.misfit import GroupEffects
from afield.numerics.matrices import batches, dense, is_sparse

MOST_SPARSE_FEATURES = 1000
LEAST_SUPPORT = 0.01  # of the rows, for a sparse feature to be described


@dataclass(frozen=True, eq=False)
class FeatureMoments:
    """Of some features, over a sample. Each is rounded to a fiftieth of its deviation or so."""

    rows: float  # how many the sample is worth, given its weights
    features: Array  # (f,) positions
    mean: Array
    deviation: Array
    spread: Array  # the mean absolute deviation


@dataclass(frozen=True, eq=False)
class Reference:
    """The defaults are for a file from before this was kept, and for another library's model."""

    moments: FeatureMoments | None = None
    domains: DomainDifferences = field(default_factory=DomainDifferences)
    effects: tuple[GroupEffects, ...] = ()  # for each grouping of the fit
    people: int = 0  # how many rows showed the fit its class shares; 0 if that is not known

    def centre(self, width: int) -> Array:
        """(width,) the average row's features."""
        centre = np.zeros(width)
        if self.moments is not None:
            centre[self.moments.features] = self.moments.mean
        return centre


def feature_moments(X: Matrix, weights: Array, unknown: int = 0) -> FeatureMoments:
    """Of dense features and the commonest sparse ones, but for the last `unknown`."""
    features = np.arange(X.shape[1] - unknown)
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
