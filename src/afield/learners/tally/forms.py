"""Models of the target that start from the source, and learn from soft labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from afield.arrays import Array, Matrix
from afield.learners.tally.ridges import Ridge, Smoother, choose_ridge, sparse_ridge_weights
from afield.learners.tally.space import Space, exact_gram, exact_predictor
from afield.numerics.cholesky import factor, invert_factor
from afield.numerics.matrices import is_sparse, stack_rows
from afield.predictors.base import Predictor

# A large target has words enough of its own, so the source's weights on words shrink, by up to this share.
MOST_DISTRUST = 0.55
ROWS_AT_HALF_DISTRUST = 300


class Form(ABC):
    """Works on scaled rows. Labels are (rows, k) probabilities."""

    most_folds: ClassVar[int] = 5  # of the groups, each held out in turn

    @property
    @abstractmethod
    def rounds(self) -> int:
        """How many rounds of self-training to run."""

    @abstractmethod
    def smoother(self, active: Array) -> Smoother:
        """From the active rows' labels to every row's scores, none of which rests on that row's own label."""

    @abstractmethod
    def predictor(self, labels: Array | None) -> Predictor:
        """The model that has learnt from all rows' labels or, given None, from the source alone."""


@dataclass(frozen=True, eq=False)
class RidgeForm(Form):
    """The source's scores, plus a ridge regression on what they leave of the target's labels."""

    prior: Array  # (n, k)
    ridge: Ridge
    finish: Callable[[Array], Predictor]  # makes the whole model from that regression's weights

    @property
    def rounds(self) -> int:
        return self.ridge.rounds

    def smoother(self, active: Array) -> Smoother:
        smooth = self.ridge.smoother(active)
        return lambda labels: self.prior + smooth(centred_labels(labels) - self.prior[active])

    def predictor(self, labels: Array | None) -> Predictor:
        if labels is None:
            return self.finish(np.zeros((self.ridge.X.shape[1], self.prior.shape[1]), dtype=np.float32))
        return self.finish(self.ridge.weights(centred_labels(labels) - self.prior))


@dataclass(frozen=True, eq=False)
class Regression:
    """min sum_source weights_i |f(x_i) - y_i|^2 + sum_target |f(x_j) - label_j|^2 + ridge |f|^2, on scaled rows."""

    source: Matrix
    one_hot: Array
    weights: Array
    target: Matrix
    twins: Array
    effects: Array | None  # each target row's group, if groups get intercepts of their own
    ridge: float
    space: Space | None  # None for the exact kernel

    def with_source(self) -> RidgeForm:
        Y, count = centred_labels(self.one_hot), len(self.one_hot)
        if self.space is not None and is_sparse(self.source):
            # The source sets the starting weights, but not which directions stay free: that would take its Gram matrix.
            space, T = self.space, self.space.features(self.target)
            W = sparse_ridge_weights(space.features(self.source), Y, self.weights, self.ridge)
            W *= 1 - MOST_DISTRUST * T.shape[0] / (T.shape[0] + ROWS_AT_HALF_DISTRUST)
            return self._form(T @ W, T, lambda change: space.predictor(W + change))
        features, finish = self._features(stack_rows([self.source, self.target]))
        roots = np.sqrt(self.weights / self.ridge).astype(np.float32)[:, None]
        S, T = features[:count] * roots, features[count:]
        # Given the source, the weights are Gaussian with mean W and covariance root' root.
        root = invert_factor(factor(S.T @ S, 1.0))
        W = root.T @ (root @ (S.T @ (Y * roots)))
        return self._form(T @ W, T @ root.T, lambda change: finish(W + root.T @ change))

    def without_source(self) -> RidgeForm:
        features, finish = self._features(self.target)
        return self._form(np.zeros((features.shape[0], self.one_hot.shape[1]), dtype=np.float32), features, finish)

    def _form(self, prior: Array, X: Matrix, finish: Callable[[Array], Predictor]) -> RidgeForm:
        return RidgeForm(prior, choose_ridge(X, self.ridge, self.twins, self.effects), finish)

    def _features(self, X: Matrix) -> tuple[Matrix, Callable[[Array], Predictor]]:
        """The rows' features, and the model for given weights. Dense features are no more than the rows."""
        if self.space is None:
            span, coefficients = _span(exact_gram(X))
            return span, lambda weights: exact_predictor(X, coefficients(weights).astype(np.float64))
        space, features = self.space, self.space.features(X)
        if is_sparse(features) or features.shape[1] <= features.shape[0]:
            return features, space.predictor
        span, coefficients = _span(features @ features.T)
        return span, lambda weights: space.predictor(features.T @ coefficients(weights))


def centred_labels(labels: Array) -> Array:
    return np.subtract(labels, 1 / labels.shape[1], dtype=np.float32)


def _span(gram: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Rows with these inner products, and the map from weights on their columns to coefficients of the rows."""
    lower = factor(gram, 1e-4)
    return lower, lambda weights: linalg.solve_triangular(lower, weights, trans="T", lower=True, check_finite=False)
