"""MultiSTLP with its three costs searched on held-out totals."""

from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags

from afield.arrays import Array
from afield.learners.multistlp.estimator import MultiSourceTransferSVM
from afield.model_selection import search_on_totals

# Each parameter, and what the paper calls it.
PARAMETERS = {"C_source": "C_s", "C_target": "C_t", "transfer": "lambda"}
SEARCH_FOLDS = 3


class SearchedTransferSVM(ClassifierMixin, BaseEstimator):
    """Starts from the defaults, and lets each parameter in turn move to the best of `values`."""

    def __init__(self, values: Sequence[float]) -> None:
        self.values = values

    def fit(self, X: Any, y: Any, sample_domain: Any, sample_group: Any, totals: Any) -> Self:
        known = {"sample_domain": sample_domain, "sample_group": sample_group, "totals": totals}
        self.best_ = MultiSourceTransferSVM(n_jobs=1)
        for name in PARAMETERS:
            grid = {name: [getattr(self.best_, name), *self.values]}  # a tie goes to the first
            self.best_ = search_on_totals(self.best_, grid, X, y, **known, n_splits=SEARCH_FOLDS).best_estimator_
        return self

    def predict_proba(self, X: Any) -> Array:
        return self.best_.predict_proba(X)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(MultiSourceTransferSVM())
