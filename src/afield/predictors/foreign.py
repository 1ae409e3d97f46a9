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
    sparse: bool  # was it fitted on sparse rows? Some take no other sort afterwards

    def score_batch(self, X: Matrix) -> Array:
        X = stored(X, self.sparse)
        scores = np.full((X.shape[0], len(self.labels)), IMPOSSIBLE)
        if hasattr(self.estimator, "predict_proba"):
            scores[:, self.taught] = np.log(np.maximum(self.estimator.predict_proba(X), np.exp(IMPOSSIBLE)))
        elif hasattr(self.estimator, "decision_function") and not self._scores_pairs():
            margins = np.asarray(self.estimator.decision_function(X))
            margins = np.stack([-margins / 2, margins / 2], axis=1) if margins.ndim == 1 else margins
            scores[:, self.taught] = margins - margins.max(axis=1, keepdims=True)
        else:
            scores[np.asarray(self.estimator.predict(X))[:, None] == self.labels] = 0
        return scores

    def working_width(self) -> int:
        return len(self.labels) if self.sparse else getattr(self.estimator, "n_features_in_", len(self.labels))

    def _scores_pairs(self) -> bool:
        return getattr(self.estimator, "decision_function_shape", None) == "ovo"


def stored(X: Matrix, as_sparse: bool) -> Matrix:
    """Dense, or CSR with indices as narrow as they can be, which libsvm and trees insist on."""
    if not as_sparse:
        return dense(X)
    from scipy import sparse

    X = sparse.csr_array(X)
    return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
