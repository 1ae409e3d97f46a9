"""Choosing parameters without the target's labels: hold out whole groups, and see how well their totals are foretold.

The splitter and the scorer work in `GridSearchCV`, `RandomizedSearchCV` and `cross_validate`. They get
`sample_domain`, `sample_group` and `totals` through scikit-learn's metadata routing. Each fold lacks some groups, so
pass totals that may lack their rows::

    search = GridSearchCV(afield.MultiSourceTransferSVM(), grid, cv=TargetGroupKFold(), scoring=TotalsScorer())
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, y, sample_domain=domain, sample_group=group, totals=afield.as_totals(totals).for_folds())
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn import config_context
from sklearn.model_selection import BaseCrossValidator, GridSearchCV
from sklearn.utils.metadata_routing import MetadataRequest

from afield.arrays import Array
from afield.errors import InputError
from afield.learners.base import source_labels, source_mask
from afield.learners.parameters import generator
from afield.names import match_names
from afield.numerics.counts import TINY, count_log_likelihood
from afield.problem.building import one_per_row
from afield.totals.groups import match_groups, new_classes
from afield.totals.totals import as_totals

__all__ = ["TargetGroupKFold", "TotalsScorer", "search_on_totals"]

_METADATA = ("sample_domain", "sample_group", "totals")


class TargetGroupKFold(BaseCrossValidator):
    """Holds out each of the target's groups once, whole. Source rows, and rows with no totals, always train.

    Groups that the totals merge stay together. The folds have about equal numbers of rows.

    Parameters
    ----------
    n_splits : int
        How many folds, from 2 to the number of groups.
    random_state : int or None
        Seeds the order of groups of equal size.

    Examples
    --------
    >>> import afield, numpy as np
    >>> X = np.array([[30.0], [30], [30], [70], [70], [70]] * 8)
    >>> y = np.array([0, 0, 1, 0, 1, 1] * 8)
    >>> known = {
    ...     "sample_domain": np.repeat([1, -1], 24),  # the target's is negative
    ...     "sample_group": np.repeat(["", "a", "b"], [24, 12, 12]),
    ...     "totals": {"a": {0: 6, 1: 6}, "b": {0: 6, 1: 6}},
    ... }
    >>> [(len(train), len(test)) for train, test in TargetGroupKFold(2).split(X, **known)]
    [(36, 12), (36, 12)]
    """

    __metadata_request__split: ClassVar = dict.fromkeys(_METADATA, True)

    def __init__(self, n_splits: int = 5, random_state: int | None = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None, **metadata: Any) -> int:
        if not isinstance(self.n_splits, Integral) or self.n_splits < 2:
            raise InputError(f"n_splits must be a whole number of 2 or more, not {self.n_splits!r}.")
        return self.n_splits

    def split(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        sample_domain: Any = None,
        sample_group: Any = None,
        totals: Any = None,
    ) -> Iterator[tuple[Array, Array]]:
        """Positions of the rows to train on, and of those held out. `y` and `groups` are never read."""
        is_target, names = _target_groups(X, sample_domain, sample_group, totals)
        totals = as_totals(totals)
        members, owners = totals.member_names()
        says_something = np.append((np.nan_to_num(totals.counts) != 0).any(axis=1), False)
        index = np.append(owners, -1)[match_names(names, members)]
        group = np.full(len(is_target), -1)
        group[is_target] = np.where(says_something[index], index, -1)
        sizes = np.bincount(group + 1)[1:]
        if np.count_nonzero(sizes) < self.get_n_splits():
            raise InputError(
                f"{self.n_splits} folds need as many groups with rows and totals, but there are "
                f"{np.count_nonzero(sizes)}. Lower n_splits, to no less than 2."
            )
        shuffled = generator(self.random_state).permutation(len(sizes))
        fold = np.full(len(sizes) + 1, -1)
        fold[shuffled[np.argsort(-sizes[shuffled], kind="stable")]] = np.arange(len(sizes)) % self.n_splits
        for held in range(self.n_splits):
            yield np.flatnonzero(fold[group] != held), np.flatnonzero(fold[group] == held)


class TotalsScorer:
    """The log probability that a fitted classifier gives to its target groups' totals, divided by their rows.

    Higher is better. It allows for noisy and suppressed counts, and never reads `y`.

    Examples
    --------
    >>> import afield, numpy as np
    >>> X = np.array([[30.0], [30], [30], [70], [70], [70]] * 8)
    >>> y = np.array([0, 0, 1, 0, 1, 1] * 8)
    >>> known = {
    ...     "sample_domain": np.repeat([1, -1], 24),  # the target's is negative
    ...     "sample_group": np.repeat(["", "a", "b"], [24, 12, 12]),
    ...     "totals": {"a": {0: 6, 1: 6}, "b": {0: 6, 1: 6}},
    ... }
    >>> from sklearn.dummy import DummyClassifier
    >>> even, lopsided = DummyClassifier().fit(X, y), DummyClassifier().fit(X[:3], y[:3])
    >>> TotalsScorer()(even, X, **known) > TotalsScorer()(lopsided, X, **known)
    True
    """

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        sample_domain: Any = None,
        sample_group: Any = None,
        totals: Any = None,
    ) -> float:
        is_target, names = _target_groups(X, sample_domain, sample_group, totals)
        groups = match_groups(names, as_totals(totals).for_folds(), _classes(estimator))
        grouped = groups.index >= 0
        log_proba = np.log(np.maximum(estimator.predict_proba(X)[is_target][grouped], TINY))
        return count_log_likelihood(log_proba, groups.index[grouped], groups.counts, groups.variance) / len(log_proba)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name in _METADATA:
            request.score.add_request(param=name, alias=True)
        return request

    def __repr__(self) -> str:
        return "TotalsScorer()"


def search_on_totals(
    estimator: Any,
    param_grid: Any,
    X: Any,
    y: Any,
    *,
    sample_domain: Any,
    sample_group: Any,
    totals: Any,
    n_splits: int = 5,
    n_jobs: int | None = None,
) -> GridSearchCV:
    """Search a grid with `TargetGroupKFold` and `TotalsScorer`, with metadata routing on while it runs.

    The totals are first checked against all rows, so that a misspelt group is still refused.

    Parameters
    ----------
    estimator : estimator
        One that takes totals.
    param_grid : dict or list of dict
        As in `GridSearchCV`.
    X, y, sample_domain, sample_group, totals
        As in the estimator's `fit`.
    n_splits : int
        How many folds of the target's groups.
    n_jobs : int, optional
        How many processes to run.

    Returns
    -------
    GridSearchCV
        Fitted, and refitted on all rows with the best parameters.

    Examples
    --------
    >>> import afield, numpy as np
    >>> X = np.array([[30.0], [30], [30], [70], [70], [70]] * 8)
    >>> y = np.array([0, 0, 1, 0, 1, 1] * 8)
    >>> known = {
    ...     "sample_domain": np.repeat([1, -1], 24),  # the target's is negative
    ...     "sample_group": np.repeat(["", "a", "b"], [24, 12, 12]),
    ...     "totals": {"a": {0: 6, 1: 6}, "b": {0: 6, 1: 6}},
    ... }
    >>> estimator = afield.MultiSourceTransferSVM()
    >>> search = search_on_totals(estimator, {"kernel": ["linear", "rbf"]}, X, y, n_splits=2, **known)
    >>> search.predict([[30], [70]])
    array([0, 1])
    """
    is_target, names = _target_groups(X, sample_domain, sample_group, totals)
    totals = as_totals(totals)
    classes = np.unique(source_labels(y, ~is_target))
    # A fold cannot tell a misspelt group from one that is held out, so the totals are checked against all rows first.
    match_groups(names, totals, np.array([*classes, *new_classes(names, totals, classes)], dtype=object))
    folds = TargetGroupKFold(n_splits)
    search = GridSearchCV(estimator, param_grid, cv=folds, scoring=TotalsScorer(), n_jobs=n_jobs, error_score="raise")
    with config_context(enable_metadata_routing=True):
        return search.fit(X, y, sample_domain=sample_domain, sample_group=sample_group, totals=totals.for_folds())


def _classes(estimator: Any) -> Array:
    """The last step of a skada pipeline wraps the classifier, and does not pass on its classes."""
    return np.asarray((estimator if hasattr(estimator, "classes_") else estimator[-1].get_estimator()).classes_)


def _target_groups(X: Any, sample_domain: Any, sample_group: Any, totals: Any) -> tuple[Array, Array]:
    """Which rows are the target's, and their groups' names."""
    if sample_domain is None or sample_group is None or totals is None:
        raise InputError(
            "Holding out totals needs sample_domain, sample_group and totals. Pass them to the search's fit, after "
            "sklearn.set_config(enable_metadata_routing=True); or use afield.model_selection.search_on_totals."
        )
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    is_target = ~source_mask(sample_domain, rows)
    return is_target, one_per_row(sample_group, rows, "sample_group")[is_target]
