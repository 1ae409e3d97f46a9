"""Another library's classifier, behind the predictors' interface. It works in memory, and cannot be saved."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import dense
from afield.predictors.base import Predictor

IMPOSSIBLE = np.log(1e-12)


@dataclass(frozen=True, eq=False)
class Foreign(Predictor):
    """Scores by the estimator's probabilities, or else its decision function, or else its bare predictions."""

    estimator: Any
    labels: Array  # (k,) what the estimator calls each class
    taught: Array  # (k,) whether it saw the class
    takes_sparse: bool

    def score_batch(self, X: Matrix) -> Array:
        X = X if self.takes_sparse else dense(X)
        scores = np.full((X.shape[0], len(self.labels)), IMPOSSIBLE)
        if hasattr(self.estimator, "predict_proba"):
            scores[:, self.taught] = np.log(np.maximum(self.estimator.predict_proba(X), np.exp(IMPOSSIBLE)))
        elif hasattr(self.estimator, "decision_function"):
            margins = np.asarray(self.estimator.decision_function(X))
            margins = np.stack([-margins / 2, margins / 2], axis=1) if margins.ndim == 1 else margins
            scores[:, self.taught] = margins - margins.max(axis=1, keepdims=True)
        else:
            scores[np.asarray(self.estimator.predict(X))[:, None] == self.labels] = 0
        return scores

    def working_width(self) -> int:
        return len(self.labels) if self.takes_sparse else getattr(self.estimator, "n_features_in_", len(self.labels))
