"""The scikit-learn shell that every learner shares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.parallel import one_blas_thread
from afield.learners.wrappers import refuse_wrappers
from afield.numerics.matrices import softmax
from afield.predictors.base import Predictor
from afield.problem.building import build_problem, one_per_row
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.problem.rows import checked_rows
from afield.totals.matching import given_totals


@dataclass(frozen=True, eq=False)
class Learned:
    predictor: Predictor  # its scores are logits
    findings: Findings
    target_logits: Array | None = None  # where the learner has them already, or better ones than the predictor's
    grouped_predictor: Predictor | None = None  # for rows whose totals are known, if another suits them better


class Learner(ClassifierMixin, BaseEstimator, ABC):
    """A classifier in skada's convention: one stacked `X`, with `sample_domain` >= 0 for sources, < 0 for the target.

    Attributes
    ----------
    classes_ : the labels, sorted.
    predictor_ : the frozen form that scores rows.
    grouped_predictor_ : the one for rows that will be matched to totals, or None if it is the same.
    findings_ : what the learner found out, with a one-sentence `summary`.
    target_proba_ : the target rows' probabilities given their groups' totals, or None with no target.
    """

    needs_target: ClassVar[bool] = False
    needs_totals: ClassVar[bool] = False
    takes_remote_rows: ClassVar[bool] = False  # does it read rows only by samples and sums?

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["sample_domain", "sample_group", "totals", "sample_weight"], True
    )
    __metadata_request__score: ClassVar = dict.fromkeys(["sample_domain", "sample_weight", "allow_source"], True)
    __metadata_request__predict: ClassVar = {"sample_domain": True}
    __metadata_request__predict_proba: ClassVar = {"sample_domain": True}
    __metadata_request__decision_function: ClassVar = {"sample_domain": True}

    @abstractmethod
    def _learn(self, problem: Problem) -> Learned:
        """Run the method, and set any attributes of its own."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_domain: Any = None,
        sample_group: Any = None,
        totals: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit on stacked rows. `y` is never read on target rows, nor `sample_group` on source rows."""
        X = self._rows(X, reset=True)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        rows = X.shape[0]
        is_source = source_mask(sample_domain, rows)
        if not is_source.all():
            refuse_wrappers(type(self).__name__)
        source, target = _selector(is_source), _selector(~is_source)
        problem = build_problem(
            X[source],
            source_labels(y, is_source),
            domain=None if sample_domain is None else np.asarray(sample_domain)[source],
            weights=None if sample_weight is None else one_per_row(sample_weight, rows, "sample_weight")[source],
            target=None if is_source.all() else X[target],
            group=None if sample_group is None else one_per_row(sample_group, rows, "sample_group")[target],
            totals=totals,
            source_positions=np.flatnonzero(is_source),
        )
        return self.fit_problem(problem)

    def fit_problem(self, problem: Problem) -> Self:
        """Fit on a problem that is already checked."""
        name = type(self).__name__
        if self.needs_totals and problem.groups is None:
            raise InputError(
                f"{name} needs the target's rows, their groups and each group's totals, but has no totals."
            )
        if self.needs_target and problem.target is None:
            raise InputError(f"{name} needs the target's rows, but has none.")
        with one_blas_thread():  # classes, models and folds use the cores instead
            learned = self._learn(problem)
        self.classes_, self.n_features_in_ = problem.classes, problem.source.shape[1]
        self.predictor_, self.findings_ = learned.predictor, learned.findings
        self._target_logits = learned.target_logits
        self._known = (problem.groupings, problem.target_labels)
        self.grouped_predictor_ = learned.grouped_predictor
        if learned.target_logits is None and problem.target_rows is not None:
            self._target_logits = problem.target_rows.map(learned.predictor.scores)
        return self

    @property
    def target_proba_(self) -> Array | None:
        check_is_fitted(self, "predictor_")
        return None if self._target_logits is None else given_totals(self._target_logits, *self._known)

    def decision_function(self, X: Any, sample_domain: Any = None) -> Array:
        """Logits, one column a class; with two classes, the log odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any, sample_domain: Any = None) -> Array:
        return softmax(self._logits(X))

    def predict(self, X: Any, sample_domain: Any = None) -> Array:
        best = self._logits(X).argmax(axis=1)
        return self.classes_[best]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, sample_domain: Any = None, allow_source: bool = True
    ) -> float:
        """Accuracy on the source rows: beside them, the labels of target rows are masks, and never count.

        Target rows on their own are scored if their labels can be no mask: all classes, and not all the same.
        `allow_source` is there because skada's scorers pass it. Source rows are always allowed.
        """
        predicted = self.predict(X)
        if _is_labelled_target(y, sample_domain, self.classes_):
            sample_domain = None
        is_source = source_mask(sample_domain, len(predicted))
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_source]
        return float(accuracy_score(source_labels(y, is_source), predicted[is_source], sample_weight=weights))

    def _logits(self, X: Any) -> Array:
        check_is_fitted(self, "predictor_")
        return self.predictor_.scores(checked_rows(self._rows(X, reset=False), "input"))

    def _rows(self, X: Any, reset: bool) -> Matrix:
        try:
            floats = [np.float64, np.float32]
            return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=floats, ensure_all_finite=False)
        except ValueError as error:
            raise InputError(str(error)) from error

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def source_mask(sample_domain: Any, rows: int) -> Array:
    if sample_domain is None:
        return np.ones(rows, dtype=bool)
    domain = one_per_row(sample_domain, rows, "sample_domain")
    if domain.dtype.kind not in "iuf" or not np.isfinite(domain).all():
        raise InputError("sample_domain must hold numbers: 0 or more for each source, negative for the target.")
    return domain >= 0


def _is_labelled_target(y: Any, sample_domain: Any, classes: Array) -> bool:
    domain = np.asarray(sample_domain)
    if domain.dtype.kind not in "iuf" or not (domain < 0).all():
        return False
    labels = set(np.ravel(y).tolist())
    return len(labels) > 1 and labels <= set(classes.tolist())


def source_labels(y: Any, is_source: Array) -> Array:
    """The source rows' labels, in a type that does not depend on what stands on the target's rows."""
    if not is_source.any():
        raise InputError("sample_domain marks every row as target (negative), so there is no labelled row.")
    try:
        labels = column_or_1d(np.array(y, dtype=object) if isinstance(y, list) else y, warn=True)
    except ValueError as error:
        raise InputError(str(error)) from error
    labels = one_per_row(labels, len(is_source), "y")[is_source]
    is_text = labels.dtype != object or isinstance(labels[0], str)
    return labels if is_text else np.array(labels.tolist())


def _selector(mask: Array) -> slice | Array:
    """A slice where the rows are adjacent, as that takes no copy."""
    rows = np.flatnonzero(mask)
    return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] + 1 == len(rows) else rows
