"""Pushes on the log odds of one class a row."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from afield.arrays import Array, Matrix
from afield.explanation.rules import rule_for
from afield.numerics.matrices import batches, is_sparse, softmax, stack_rows, summing_matrix
from afield.predictors.base import Predictor

EXPLAINED_ENTRIES = 2**20
FEWEST_ENTRIES = 256  # a row is taken to need so many, for its trees


class Explainer:
    """Shares a predictor's log odds among parts: `parts` numbers each feature's column or word, from 0.

    Pushes are measured from `centre`, the features of an average row.
    """

    def __init__(self, predictor: Predictor, centre: Array, parts: Array) -> None:
        self._predictor = predictor
        self._rule = rule_for(predictor, centre, parts)
        self._by_part = summing_matrix(parts, parts.max() + 1, np.ones(len(parts))).T

    def explain(self, X: Matrix, logits: Array, classes: Array) -> tuple[Array, Matrix]:
        """(n,) baselines and (n, parts) pushes, which add up to the log odds in `logits` of each row's class."""
        baseline = np.broadcast_to(self._rule.baseline, logits.shape)
        direction = _direction(baseline, logits, classes)
        found = [
            self._rule.pushes(X[some].astype(np.float64), direction[some]) @ self._by_part for some in self._batches(X)
        ]
        return log_odds(baseline, classes), stack_rows(found)

    def _batches(self, X: Matrix) -> Iterator[slice]:
        width = max(FEWEST_ENTRIES, self._predictor.working_width(), 0 if is_sparse(X) else X.shape[1])
        return batches(X.shape[0], width, EXPLAINED_ENTRIES)


def log_odds(logits: Array, classes: Array) -> Array:
    """(n,) log p / (1 - p) of each row's class."""
    return logits[np.arange(len(classes)), classes] - logsumexp(_rivals(logits, classes), axis=1)


def _direction(start: Array, end: Array, classes: Array) -> Array:
    """(n, k), whose product with end - start is exactly the change in the log odds.

    The log odds are concave in the logits, so their change lies between those that the gradients at the two ends
    give, and some mixture of the two gradients meets it.
    """
    own = np.arange(end.shape[1]) == classes[:, None]
    first, last = (own - softmax(_rivals(logits, classes)) for logits in (start, end))
    most, least = (np.einsum("nk,nk->n", gradient, end - start) for gradient in (first, last))
    change = log_odds(end, classes) - log_odds(start, classes)
    part = np.clip((most - change) / np.maximum(most - least, 1e-300), 0, 1)
    return first + part[:, None] * (last - first)


def _rivals(logits: Array, classes: Array) -> Array:
    return np.where(np.arange(logits.shape[1]) == classes[:, None], -np.inf, logits)
