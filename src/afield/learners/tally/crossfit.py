"""Any scikit-learn classifier in the place of tally's ridge regression."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from afield.arrays import Array
from afield.errors import InputError
from afield.learners.tally.forms import Form, Regression
from afield.learners.tally.ridges import Smoother
from afield.numerics.matrices import dense, is_sparse, stack_rows
from afield.predictors.foreign import Foreign

ROW_FOLDS = 3
LEAST_LABEL = 0.05
MOST_DENSE_ENTRIES = 2**28


def check_estimator(estimator: Any) -> None:
    if (
        isinstance(estimator, type)
        or not hasattr(estimator, "fit")
        or not has_fit_parameter(estimator, "sample_weight")
    ):
        raise InputError(
            f"estimator must be a scikit-learn classifier whose fit takes sample_weight, not {estimator!r}."
        )


@dataclass(frozen=True, eq=False)
class CrossFit(Form):
    """Scores each fold of the rows by a clone fitted on the source and the other folds."""

    estimator: Any
    data: Regression
    seed: int

    most_folds: ClassVar[int] = 1

    def __post_init__(self) -> None:
        rows, width = self.data.source.shape[0] + self.data.target.shape[0], self.data.target.shape[1]
        is_made_dense = is_sparse(self.data.target) and not get_tags(self.estimator).input_tags.sparse
        if is_made_dense and rows * width > MOST_DENSE_ENTRIES:
            raise InputError(
                f"{type(self.estimator).__name__} takes no sparse rows, and {rows:,} rows of {width:,} columns are too "
                "many to make dense. Use an estimator that takes them, such as LogisticRegression, or none."
            )

    @property
    def rounds(self) -> int:
        return 4

    def smoother(self, active: Array) -> Smoother:
        target, fold = self.data.target, self.data.twins % ROW_FOLDS

        def smooth(labels: Array) -> Array:
            scores = np.empty((len(fold), labels.shape[1]))
            for held in np.unique(fold):
                taught = fold[active] != held
                scores[fold == held] = self._fit(active[taught], labels[taught]).scores(target[fold == held])
            return scores

        return smooth

    def predictor(self, labels: Array | None) -> Foreign:
        labels = self.data.one_hot[:0] if labels is None else labels
        return self._fit(np.arange(len(labels)), labels)

    def _fit(self, rows: Array, labels: Array) -> Foreign:
        """A row with a soft label stands once for each likely class, weighted by its probability."""
        data, classes = self.data, np.arange(labels.shape[1])
        copies, copy_labels = np.nonzero(labels >= np.minimum(LEAST_LABEL, labels.max(axis=1, keepdims=True)))
        X = stack_rows([data.source, data.target[rows[copies]]])
        y = np.concatenate([data.one_hot.argmax(axis=1), copy_labels])
        weights = np.concatenate([data.weights, labels[copies, copy_labels]])
        estimator, takes_sparse = clone(self.estimator), get_tags(self.estimator).input_tags.sparse
        if estimator.get_params().get("random_state", 0) is None:
            estimator.set_params(random_state=self.seed)
        estimator.fit(X if takes_sparse else dense(X), y, sample_weight=weights / weights.mean())
        return Foreign(estimator, classes, np.isin(classes, y), takes_sparse)
