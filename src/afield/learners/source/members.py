"""The models that a source blend is made of.

A member's scores are logits less the log class shares: what a row's features say, whatever the shares.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.boosting import TreeRows, boost, leaf_rows
from afield.learners.features import fit_ramps, side_by_side
from afield.learners.scaling import fit_round_scaling
from afield.learners.source.logistic import as_predictor, fit_logistic
from afield.learners.source.tuning import ROUGH_TOLERANCE
from afield.numerics.cholesky import ridge_weights
from afield.numerics.matrices import unit_rows
from afield.numerics.nystroem import Nystroem
from afield.numerics.pooling import nearby_rows
from afield.predictors.base import SOURCE_ROWS, Predictor
from afield.predictors.blend import blended
from afield.predictors.columns import Columns
from afield.predictors.kernel import Kernel, Prototypes
from afield.predictors.linear import Linear
from afield.predictors.scaled import Scaled, Scaling, scaled
from afield.problem.problem import Problem

LOGISTIC = "logistic regression"
LANDMARKS = 1000  # where they are rows
NEAREST_ROWS = 5
MOST_CLASS_WEIGHT = 10.0


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    fit: Callable[[Array, Array], Predictor]  # from positions in the sample: those to learn from, and those held out
    table_share: float = 1.0  # of the prior on a table
    is_calibrated: bool = True  # if not, its scores have no scale of their own
    is_bagged: bool = False  # it needs held-out rows, so the folds' models are averaged and it is not refitted


def log_shares(labels: Array, weights: Array, classes: int) -> Array:
    """The log class shares, as if each class had half a row more."""
    counts = np.bincount(labels, weights / weights.mean(), classes) + 0.5
    return np.log(counts / counts.sum())


def logistic(sample: Problem, scaling: Scaling, X: Matrix, C: float) -> Member:
    """`X` is the sample's rows, scaled."""

    def fit(rows: Array, _: Array) -> Predictor:
        return scaled(scaling, as_predictor(_fit_logistic(sample, X, rows, C)))

    return Member(LOGISTIC, fit)


def additive(sample: Problem, columns: Columns, scaling: Scaling, X: Matrix, C: float) -> Member:
    """Logistic regression in which each number is a line plus ramps."""
    ramps = fit_ramps(sample.source, columns, constants.KNOTS)
    size = constants.RAMP_SIZE * len(columns) ** -0.5  # that of a scaled number
    features = side_by_side(X, size * ramps.ramps(sample.source))

    def fit(rows: Array, _: Array) -> Predictor:
        parameters = _fit_logistic(sample, features, rows, C)
        lines = scaled(scaling, Linear(parameters[: X.shape[1]], parameters[-1]))
        curves = replace(ramps, weights=size * parameters[X.shape[1] : -1])
        return blended([lines, curves], [1, 1], np.zeros(len(sample.classes)))

    return Member("an additive model", fit, constants.ADDITIVE_SHARE)


def trees(sample: Problem, columns: Columns, rng: np.random.Generator) -> Member:
    values = columns.values(sample.source)
    classes = len(sample.classes)
    seed = int(rng.integers(2**30))
    settings = constants.SOURCE_TREES | {"min_data_in_leaf": leaf_rows(sample.source_people)}

    def part(rows: Array) -> TreeRows:
        """Each side starts from its own class shares, so that stopping does not hang on a shift in them."""
        labels = sample.labels[rows]
        weights = sample.weights[rows]
        return TreeRows(values[rows], labels, weights, np.tile(log_shares(labels, weights, classes), (len(rows), 1)))

    def fit(rows: Array, held: Array) -> Predictor:
        return boost(columns, part(rows), settings | {"seed": seed + len(rows)}, part(held))

    share = constants.TREE_SHARE * len(values) / (len(values) + constants.TREE_ROWS)
    return Member("boosted trees", fit, share, is_bagged=True)


def naive_bayes(sample: Problem, scaling: Scaling, X: Matrix, first_word: int) -> Member:
    X = X[:, first_word:]
    counted = np.eye(len(sample.classes), dtype=np.float32)[sample.labels] * _balanced_weights(sample)[:, None]

    def fit(rows: Array, _: Array) -> Predictor:
        counts = X[rows].T @ counted[rows] + 1
        weights = np.log(counts / counts.sum(axis=0))
        return scaled(scaling, Linear(np.pad(weights, ((first_word, 0), (0, 0))), np.zeros(counted.shape[1])))

    return Member("naive Bayes", fit, is_calibrated=False)


def kernel_members(sample: Problem, plain: Scaling, keep_source_rows: bool) -> list[Member]:
    """Kernel ridge regression at two widths, and each class's nearest point, which holds up far from the source."""
    rounded = fit_round_scaling(sample.source, sample.histogram)
    on_sphere = replace(plain, unit_length=True, slack=rounded.slack)
    plain_X, round_X, sphere_X = (each.apply(sample.source).astype(np.float32) for each in (plain, rounded, on_sphere))
    landmarks = _Landmarks(sample, round_X, keep_source_rows)
    narrow, wide = constants.KERNEL_WIDTHS
    narrow = min(narrow, plain_X.shape[1] / 16)  # few columns leave room for a narrower one
    fits = [
        ("kernel ridge regression", partial(_kernel_ridge, sample, plain, plain_X, landmarks, narrow)),
        ("kernel ridge regression", partial(_kernel_ridge, sample, rounded, round_X, landmarks, wide)),
        ("nearest neighbours", partial(_nearest, sample, on_sphere, sphere_X, landmarks)),
    ]
    return [Member(name, fit, is_calibrated=False) for name, fit in fits]


class _Landmarks:
    """The points that kernel models are built on: means of nearby rows of one class or, if allowed, the rows."""

    def __init__(self, sample: Problem, X: Array, are_rows: bool) -> None:
        self._sample = sample
        self._X = X
        self._sets: dict[bytes, list[Array]] = {}
        self.owners = (SOURCE_ROWS,) if are_rows else ()

    def of(self, X: Array, rows: Array) -> tuple[Array, Array]:
        """The landmarks of these rows of `X`, and their classes. Every scaling gets the same sets of rows."""
        key = rows.tobytes()
        if key not in self._sets:
            self._sets[key] = self._find_sets(rows)
        sets = self._sets[key]
        points = np.array([X[own].mean(axis=0) for own in sets], dtype=X.dtype).reshape(-1, X.shape[1])
        return points, self._sample.labels[np.array([own[0] for own in sets], dtype=int)]

    def _find_sets(self, rows: Array) -> list[Array]:
        labels = self._sample.labels[rows]
        if self.owners:
            return list(rows[np.argsort(labels, kind="stable")][:: -(-len(rows) // LANDMARKS), None])
        people = self._sample.source_people
        classes = [rows[labels == label] for label in np.unique(labels)]
        return [own[near] for own in classes for near in nearby_rows(self._X[own], people[own])]


def _kernel_ridge(
    sample: Problem, scaling: Scaling, X: Array, landmarks: _Landmarks, width: float, rows: Array, _: Array
) -> Predictor:
    points, _ = landmarks.of(X, rows)
    classes = len(sample.classes)
    if not len(points):  # no class has people enough for a mean
        return Linear(np.zeros((X.shape[1], classes)), np.zeros(classes))
    nystroem = Nystroem(points, width, ridge=1e-3)
    features = nystroem.features(X[rows])
    Y = np.eye(classes, dtype=np.float32)[sample.labels[rows]] - 1 / classes
    W = ridge_weights(features, Y, _balanced_weights(sample)[rows], constants.KERNEL_RIDGE).astype(np.float64)
    return Scaled(scaling, Kernel(points, width, nystroem.whitening @ W, np.zeros(classes), landmarks.owners))


def _nearest(sample: Problem, scaling: Scaling, X: Array, landmarks: _Landmarks, rows: Array, _: Array) -> Predictor:
    points, labels = landmarks.of(X, rows)
    members = tuple(np.flatnonzero(labels == label) for label in range(len(sample.classes)))
    count = NEAREST_ROWS if landmarks.owners else 1
    # A mean is shorter than its rows, and the more so the more they differ, which would favour vague classes.
    points = points if landmarks.owners else unit_rows(points)
    return Scaled(scaling, Prototypes(points, members, count, landmarks.owners))


def _fit_logistic(sample: Problem, X: Matrix, rows: Array, C: float) -> Array:
    labels = sample.labels[rows]
    weights = sample.weights[rows]
    classes = len(sample.classes)
    parameters = fit_logistic(X[rows], labels, weights, classes, C, tol=ROUGH_TOLERANCE)
    parameters[-1] -= log_shares(labels, weights, classes)
    return parameters


def _balanced_weights(sample: Problem) -> Array:
    """Classes count equally, but no row for more than a few."""
    shares = sample.source_shares
    factors = 1 / np.maximum(np.count_nonzero(shares) * shares, 1 / MOST_CLASS_WEIGHT)
    return sample.weights * factors[sample.labels]
