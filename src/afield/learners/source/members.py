"""The models that a source blend is made of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.source.tuning import fit_folds, fit_on_source, held_out_scores
from afield.numerics.cholesky import factor, invert_factor, ridge_weights
from afield.numerics.kernels import draw_frequencies, random_features, rbf
from afield.numerics.matrices import squared_norms
from afield.predictors.base import SOURCE_ROWS, Predictor
from afield.predictors.blend import blended
from afield.predictors.exemplars import Bank, Exemplars
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear, RandomFeatures
from afield.predictors.scaled import Scaled, Scaling
from afield.problem.problem import Problem

LANDMARKS = 1000
KERNEL_RIDGE = 0.2
TOP_EXEMPLARS = 5


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    predictor: Predictor
    held_out: Array  # scores of the lesson's held-out rows, each by a model of the other folds


@dataclass(frozen=True, eq=False)
class Lesson:
    """The sample that the members learn from."""

    sample: Problem
    class_weights: Array
    folds: list[tuple[Array, Array]]

    @property
    def weights(self) -> Array:
        return self.sample.weights * self.class_weights[self.sample.labels]

    @property
    def one_hot(self) -> Array:
        return np.eye(len(self.class_weights), dtype=np.float32)[self.sample.labels]

    def member(self, name: str, predictor: Predictor, score: Callable[[Array, Array], Array]) -> Member:
        """`score(training rows, held-out rows)` scores the latter by a model of the former."""
        parts = [score(*fold) for fold in self.folds]
        return Member(name, predictor, np.concatenate(parts) if parts else np.empty(0))


def logistic(lesson: Lesson, problem: Problem, scaling: Scaling, X: Matrix, C: float) -> Member:
    classes, labels, weights = len(lesson.class_weights), lesson.sample.labels, lesson.weights

    def score(rows: Array, held: Array) -> Array:
        folds = [(rows, held)]
        return held_out_scores(X, fit_folds(X, labels, weights, classes, C, folds), folds)

    # Fitted just as source only is, which is the floor; the offset then weighs the classes as the other members do.
    predictor = blended([fit_on_source(problem, lesson.sample, scaling, X, C)], [1], np.log(lesson.class_weights))
    return lesson.member("logistic regression", predictor, score)


def naive_bayes(lesson: Lesson) -> Member:
    X, counted = lesson.sample.source, lesson.one_hot * lesson.weights[:, None]
    size = float(np.sqrt(np.square(X.data, dtype=np.float64).sum() / X.shape[0])) or 1.0

    def model(rows: Array | slice) -> Linear:
        counts = X[rows].T @ counted[rows] / size + 1
        return Linear(np.log(counts / counts.sum(axis=0)) / size, np.zeros(counted.shape[1]))

    return lesson.member("naive Bayes", model(slice(None)), lambda rows, held: model(rows).score_batch(X[held]))


def kernel_ridge(lesson: Lesson, scaling: Scaling, width: float, basis: Array | int) -> Member:
    """`basis` is the landmarks' positions, or else the seed of random features."""
    X = scaling.apply(lesson.sample.source).astype(np.float32, copy=False)
    Y, weights = lesson.one_hot - 1 / len(lesson.class_weights), lesson.weights
    if isinstance(basis, int):
        frequencies = draw_frequencies(X.shape[1], LANDMARKS, width, np.random.default_rng(basis))
        features = random_features(X, frequencies)
    else:
        whitening = invert_factor(factor(rbf(X[basis], X[basis], width), 1e-3)).T
        features = rbf(X, X[basis], width) @ whitening

    def score(rows: Array, held: Array) -> Array:
        return features[held] @ ridge_weights(features[rows], Y[rows], weights[rows], KERNEL_RIDGE)

    W, zero = ridge_weights(features, Y, weights, KERNEL_RIDGE).astype(np.float64), np.zeros(Y.shape[1])
    if isinstance(basis, int):
        inner: Predictor = RandomFeatures(frequencies, W, zero)
    else:
        inner = Kernel(X[basis], width, whitening @ W, zero, (SOURCE_ROWS,))
    return lesson.member("kernel ridge regression", Scaled(scaling, inner), score)


def nearest_exemplars(lesson: Lesson, scaling: Scaling, kept: Array) -> Member:
    """Each class scores by its few nearest rows, which holds up far from the source, where smooth models do not."""
    X, labels = scaling.apply(lesson.sample.source).astype(np.float32, copy=False), lesson.sample.labels

    def model(rows: Array) -> Exemplars:
        members = tuple(np.flatnonzero(labels[rows] == label) for label in range(len(lesson.class_weights)))
        bank = Bank(None, X[rows], -squared_norms(X[rows]) / 2)
        return Exemplars((bank,), members, np.zeros(len(rows)), TOP_EXEMPLARS, is_logistic=False)

    def score(rows: Array, held: Array) -> Array:
        shared = np.intersect1d(rows, kept)
        return model(shared if len(shared) else rows[:LANDMARKS]).score_batch(X[held])

    return lesson.member("nearest exemplars", Scaled(scaling, model(kept)), score)
