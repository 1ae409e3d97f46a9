"""`method` given as a fitted model, or as one estimator round another."""

import numpy as np
import pytest
from samples import shifted_blobs
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import afield

SAMPLE = shifted_blobs(shift=0.2)
X, Y = SAMPLE.source
OURS = afield.SourceOnlyClassifier()
FROZEN = FrozenEstimator(LogisticRegression().fit(X, Y))
WRAPPERS = {
    "voting": VotingClassifier([("ours", OURS), ("theirs", LogisticRegression())], voting="soft"),
    "bagging": BaggingClassifier(OURS, n_estimators=2, random_state=0),
    "stacking": StackingClassifier([("ours", OURS)], LogisticRegression(), cv=2),
    "calibration": CalibratedClassifierCV(OURS, cv=2),
    "nested": make_pipeline(StandardScaler(), CalibratedClassifierCV(make_pipeline(StandardScaler(), OURS), cv=2)),
}


class MaskBlind(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_domain=None):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.classes_[0])


@pytest.mark.parametrize(
    "method",
    [FROZEN, CalibratedClassifierCV(FROZEN), make_pipeline(FrozenEstimator(StandardScaler().fit(X)), OURS)],
    ids=["alone", "calibrated", "a step"],
)
def test_a_frozen_estimator_is_refused(method):
    with pytest.raises(afield.InputError, match="FrozenEstimator"):
        afield.fit(X, Y, method=method)


@pytest.mark.parametrize("method", [*WRAPPERS.values(), MaskBlind()], ids=[*WRAPPERS, "unknown"])
def test_what_would_take_the_mask_for_a_class_is_refused(method):
    with pytest.raises(afield.InputError, match="for a class"):
        afield.fit(X, Y, target=SAMPLE.target, method=method)


@pytest.mark.parametrize("method", WRAPPERS.values(), ids=WRAPPERS)
def test_wrappers_work_without_a_target(method):
    assert SAMPLE.accuracy(afield.fit(X, Y, method=method)) > 0.9


@pytest.mark.parametrize(
    "method",
    [BaggingClassifier(LogisticRegression(), random_state=0), GridSearchCV(OURS, {"random_state": [0]}, cv=2)],
    ids=["round another library's", "search"],
)
def test_wrappers_that_never_learn_the_mask_work_with_a_target(method):
    assert SAMPLE.accuracy(afield.fit(X, Y, target=SAMPLE.target, method=method)) > 0.9


@pytest.mark.parametrize(
    "wrapper", [*WRAPPERS.values(), clone(WRAPPERS["voting"]).set_params(n_jobs=2)], ids=[*WRAPPERS, "in workers"]
)
def test_wrappers_fitted_directly_on_target_rows_are_refused(wrapper):
    masked = np.where(SAMPLE.domain < 0, -1, SAMPLE.y)
    with config_context(enable_metadata_routing=True), pytest.raises(afield.InputError, match="for a class"):
        clone(wrapper).fit(SAMPLE.X, masked, sample_domain=SAMPLE.domain)
