"""The scikit-learn shell that every learner shares."""

import inspect
import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from afield.arrays import Array, Matrix
from afield.encoding.matrices import checked_rows
from afield.encoding.scores import LOWEST_FLOOR, ModelScores, score_floor, with_scores
from afield.errors import InputError
from afield.messages import note
from afield.names import match_names
from afield.numerics.matrices import softmax
from afield.numerics.threads import one_blas_thread
from afield.predictors.base import Predictor
from afield.problem.building import build_problem, columns_of, one_per_row, settle_histogram
from afield.problem.classes import fitted_classes
from afield.problem.findings import Findings
from afield.problem.problem import Problem, scores_as_base
from afield.totals.matching import given_totals

# Voting, bagging, stacking and calibration pass `sample_domain` on, but read every row's label themselves.
WRAPPERS = ("sklearn.ensemble", "sklearn.calibration", "sklearn.multiclass")


@dataclass(frozen=True, eq=False)
class Learned:
    """What a method's `_learn` returns."""

    predictor: Predictor  # its scores are logits
    findings: Findings
    target_logits: Array | None = None  # where the learner has them already, or better ones than the predictor's
    grouped_predictor: Predictor | None = None  # for rows whose totals are known, if another suits them better


class Learner(ClassifierMixin, BaseEstimator, ABC):
    """A classifier in skada's convention: one stacked `X`, with `sample_domain` >= 0 for sources, < 0 for the target.

    A method subclasses this and writes `_learn`. Checking the input, predicting and meeting the totals are done here.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels, sorted.
    predictor_ : Predictor
        The frozen form that scores rows.
    grouped_predictor_ : Predictor or None
        The one for rows that will be matched to totals, or None if it is the same.
    findings_ : Findings
        What the learner found out, with a one-sentence `summary`.
    histogram_ : bool
        Whether the columns were taken for counts, pixels or activations in one unit.
    """

    needs_target: ClassVar[bool] = False
    needs_totals: ClassVar[bool] = False
    takes_remote_rows: ClassVar[bool] = False  # does it read rows only by samples and sums?
    needs_target_labels: ClassVar[bool] = False
    # Does it learn from a base, target labels, target weights and several groupings, and do without a source?
    takes_all_knowledge: ClassVar[bool] = False

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["sample_domain", "sample_group", "totals", "sample_weight"], True
    ) | {"target_labels": False}  # skada routes the true labels to its scorers under that name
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
        y: Any = None,
        sample_domain: Any = None,
        sample_group: Any = None,
        totals: Any = None,
        sample_weight: Any = None,
        target_labels: Any = None,
    ) -> Self:
        """Fit on the stacked rows of the sources and the target.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, features)
            Finite numbers.
        y : array of shape (rows,), optional
            The source rows' labels. It is never read on target rows. With neither it nor `sample_domain`, all rows are
            the target.
        sample_domain : array of shape (rows,), optional
            0 or more for each source, and negative for the target. By default all rows are one source.
        sample_group : array or frame, optional
            Each target row's group, or None or NaN for none. It may have a column for each grouping.
        totals : frame, dict, Totals or list of them, optional
            Each group's class totals: a frame indexed by group with a column a class, or ``{group: {class: number}}``.
        sample_weight : array of shape (rows,), optional
            On source rows, a factor on the row's loss; 0 leaves it out. On target rows, how many people the row stands
            for, which only `AutoClassifier` and `TallyClassifier` read. There, all 0 means all 1.
        target_labels : array of shape (rows,), optional
            Some target rows' labels, with None or NaN where unknown. It is never read on source rows.

        Returns
        -------
        self
        """
        base = getattr(self, "base", None)
        given = X
        X = self._rows(X, reset=True)
        rows = X.shape[0]
        can_do_without = self.takes_all_knowledge and any(known is not None for known in (base, totals, target_labels))
        if y is None and not can_do_without:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        is_source = np.zeros(rows, bool) if y is None and sample_domain is None else source_mask(sample_domain, rows)
        labels = np.empty(0) if can_do_without and not is_source.any() else source_labels(y, is_source)
        has_target = not is_source.all()
        if has_target:
            _refuse_wrappers(type(self).__name__)
        source = _selector(is_source)
        target = _selector(~is_source)
        weights = np.ones(rows) if sample_weight is None else one_per_row(sample_weight, rows, "sample_weight")
        if target_labels is not None:
            target_labels = one_per_row(np.asarray(target_labels, object), rows, "target_labels")[target]
        columns = {} if sample_group is None else columns_of(sample_group, rows, "sample_group")
        classes = None
        given_base = None
        self._base_scores = None
        if base is not None:
            classes = fitted_classes(base)
            scores = ModelScores(base, match_names(classes, base.classes_))
            proba = scores.proba_of(given)
            self._base_scores = (scores, score_floor(proba[target]) if has_target else LOWEST_FLOOR)
            X = with_scores(X, np.where(is_source[:, None], 1, proba), self._base_scores[1])
            given_base = scores_as_base(f"your {type(base).__name__}", X.shape[1], len(classes))
        problem = build_problem(
            X[source],
            labels,
            domain=None if sample_domain is None else np.asarray(sample_domain)[source],
            weights=weights[source],
            target=X[target] if has_target else None,
            group={name: values[target] for name, values in columns.items()} or None,
            totals=totals,
            # skada's reweighting gives every target row a weight of 0, which says nothing of them.
            target_weights=weights[target] if self.takes_all_knowledge and weights[target].any() else None,
            target_labels=target_labels,
            base=given_base,
            classes=classes,
            source_positions=np.flatnonzero(is_source),
            histogram=getattr(self, "histogram", None),
        )
        self.fit_problem(problem)
        self.n_features_in_ -= 0 if given_base is None else given_base.score_features
        return self

    def fit_problem(self, problem: Problem) -> Self:
        """Fit on a problem that is already checked."""
        name = type(self).__name__
        if self.needs_totals and problem.groups is None:
            raise InputError(
                f"{name} needs the target's rows, their groups and each group's totals, but has no totals."
            )
        if self.needs_target and problem.target is None:
            raise InputError(f"{name} needs the target's rows, but has none.")
        if (histogram := getattr(self, "histogram", None)) not in (None, problem.histogram):
            problem = settle_histogram(problem, histogram)
        self.histogram_ = problem.histogram
        with one_blas_thread():  # classes, models and folds use the cores instead
            learned = self._learn(problem if self.takes_all_knowledge else self._narrowed(problem))
        self.classes_ = problem.classes
        self.n_features_in_ = problem.source.shape[1]
        self.predictor_ = learned.predictor
        self.findings_ = learned.findings
        self._target_logits = learned.target_logits
        self._known = (problem.groupings, problem.target_labels)
        self.grouped_predictor_ = learned.grouped_predictor
        if learned.target_logits is None and problem.target_rows is not None:
            self._target_logits = problem.target_rows.map(learned.predictor.scores)
        return self

    def _narrowed(self, problem: Problem) -> Problem:
        """The problem without what this method cannot learn from, which then serves only `target_proba_`."""
        name = type(self).__name__
        if problem.target_labels is not None and not self.needs_target_labels:
            raise InputError(f"{name} never reads the target's labels. Use AutoClassifier.")
        if problem.target_weights is not None and self.needs_totals:
            raise InputError(f"{name} counts each target row once, so it takes no weights for them. Use 'auto'.")
        if problem.target_weights is not None:
            note(f"{name} does not learn from the target's weights, nor from totals that count them.")
            return replace(problem, groups=None, other_groups=(), target_weights=None)
        if problem.other_groups:
            note(f"{name} learns from the first grouping at most. The target's own probabilities meet them all.")
        return replace(problem, other_groups=())

    def __sklearn_clone__(self) -> Self:
        """A base is already fitted, and stays so."""
        cloned = super().__sklearn_clone__()
        if hasattr(self, "base"):
            cloned.base = self.base
        return cloned

    @property
    def target_proba_(self) -> Array | None:
        """(target rows, classes) probabilities given their groups' totals, or None with no target."""
        check_is_fitted(self, "predictor_")
        return None if self._target_logits is None else given_totals(self._target_logits, *self._known)

    def decision_function(self, X: Any, sample_domain: Any = None) -> Array:
        """Logits, one column a class; with two classes, the log odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any, sample_domain: Any = None) -> Array:
        """(rows, classes) probabilities, in the order of `classes_`. Only skada needs `sample_domain`."""
        return softmax(self._logits(X))

    def predict(self, X: Any, sample_domain: Any = None) -> Array:
        """Each row's most probable class."""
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
        rows = checked_rows(self._rows(X, reset=False), "input")
        if base_scores := getattr(self, "_base_scores", None):
            scores, floor = base_scores
            rows = with_scores(rows, scores.proba_of(X), floor)
        return self.predictor_.scores(rows)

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
    """Which of the rows are a source's."""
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


def _refuse_wrappers(name: str) -> None:
    """Call this when there are target rows. Wrappers recode `y`, so only the call stack shows them, in a worker too."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(WRAPPERS):
            raise InputError(
                f"{name} is inside an estimator of {module}, which reads a label on every row, and so would take "
                f"the target's unlabelled rows for a class. Fit {name} on its own, or leave out the target's rows."
            )
