"""Scores fused from one linear classifier for each of many source rows."""

from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.kernels import inner_products
from afield.numerics.matrices import dense, softmax, squared_norms, unit_rows
from afield.predictors.base import SOURCE_ROWS, Predictor
from afield.predictors.scaled import Scaling


@dataclass(frozen=True, eq=False, kw_only=True)
class SphereScaling(Scaling):
    """Clip dense rows to the source's range, scale them, and project them onto a sphere with one more dimension.

    The projection is stereographic, with the extra coordinate damped by `radial`. A plane cuts a cap from the
    sphere, so even on two features a linear classifier can answer to one neighbourhood.
    """

    lowest: Array
    highest: Array
    radial: float

    def apply(self, X: Matrix) -> Matrix:
        X = super().apply(np.clip(dense(X), self.lowest, self.highest).astype(X.dtype, copy=False))
        return unit_rows(np.column_stack([X, self.radial / 2 * (squared_norms(X) - 1)]))


@dataclass(frozen=True, eq=False)
class Bank:
    """n linear classifiers. On wide data their weights are kept as combinations of p source rows."""

    rows: Matrix | None  # (p, features), or None
    weights: Array  # (n, p), or (n, features) with no rows
    intercepts: Array  # (n,)

    def logits(self, X: Matrix) -> Array:
        """(rows of X, n)."""
        return (X if self.rows is None else inner_products(X, self.rows)) @ self.weights.T + self.intercepts

    def feature_weights(self) -> Array:
        return self.weights if self.rows is None else self.weights @ self.rows


@dataclass(frozen=True, eq=False)
class Exemplars(Predictor):
    """A class's score is the logit of the weighted mean of its `top_k` highest exemplar probabilities."""

    banks: tuple[Bank, ...]
    members: tuple[Array, ...]  # for each class, its exemplars' positions in the banks laid end to end
    log_weights: Array  # (exemplars,)
    top_k: int
    is_logistic: bool  # if not, the exemplars' scores are averaged as they are

    def score_batch(self, X: Matrix) -> Array:
        return self.fuse(self.exemplar_scores(X))

    def exemplar_scores(self, X: Matrix) -> Array:
        return np.hstack([bank.logits(X) for bank in self.banks])

    def fuse(self, scores: Array) -> Array:
        """(n, k) from (n, exemplars). A class with no exemplar ties with the row's lowest."""
        fused = np.full((len(scores), len(self.members)), np.nan)
        for label, members in enumerate(self.members):
            if len(members):
                fused[:, label] = self._fuse_class(scores.take(members, axis=1), self.log_weights[members])
        return np.where(np.isnan(fused), np.nanmin(fused, axis=1, keepdims=True), fused)

    def _fuse_class(self, scores: Array, log_weights: Array) -> Array:
        if self.top_k < len(log_weights):
            best = np.argpartition(scores, -self.top_k, axis=1)[:, -self.top_k :]
            scores = np.take_along_axis(scores, best, axis=1)
            log_weights = log_weights[best]
        if not self.is_logistic:
            return (softmax(log_weights) * scores).sum(axis=1)
        # In logs throughout, as probabilities saturate at both ends.
        log_proba = log_weights + np.minimum(scores, 0) - np.log1p(np.exp(-np.abs(scores)))
        return _log_sum_exp(log_proba) - _log_sum_exp(log_proba - scores)

    def working_width(self) -> int:
        return len(self.log_weights)

    def holds(self) -> frozenset[str]:
        # Even as plain weights, an exemplar classifier is close to a copy of its row.
        return frozenset({SOURCE_ROWS})


def _log_sum_exp(values: Array) -> Array:
    top = values.max(axis=1)
    return top + np.log(np.exp(values - top[:, None]).sum(axis=1))
