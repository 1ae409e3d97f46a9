"""`method` given as an estimator."""

import numpy as np
import pytest
from clinic import patients
from samples import shifted_blobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import afield
from afield.learners.base import Learned, Learner
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS
from afield.predictors.kernel import Kernel
from afield.problem.findings import Findings

SAMPLE = shifted_blobs(classes=3)
X, Y = SAMPLE.source
WITH_TOTALS = {"target": SAMPLE.target, "group": SAMPLE.group[SAMPLE.domain < 0], "totals": SAMPLE.totals}


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_domain=None):
        self.y_, self.domain_ = y, sample_domain
        return self

    def predict(self, X):
        return np.ones(len(X), dtype=int)


class Hoarder(Learner):
    def __init__(self, owner=SOURCE_ROWS):
        self.owner = owner

    def _learn(self, problem):
        return Learned(Kernel(problem.source[:3], 1.0, np.eye(3), np.zeros(3), (self.owner,)), Findings("Kept rows."))


def test_another_librarys_estimator_works_in_memory_only(tmp_path):
    estimator = LogisticRegression()
    model = afield.fit(X, Y, method=estimator, **WITH_TOTALS)
    np.testing.assert_allclose(model.predict_proba(X), LogisticRegression().fit(X, Y).predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(model.target_proba_.sum(axis=0), SAMPLE.totals.sum(), atol=0.5)
    assert not hasattr(estimator, "coef_")
    with pytest.raises(afield.InputError, match="Cannot save a model of LogisticRegression"):
        model.save(tmp_path / "model.afield")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("classes", [2, 3])
def test_an_estimator_with_no_probabilities_keeps_its_predictions(classes):
    model = afield.fit(X, Y % classes, method=LinearSVC(random_state=0))
    np.testing.assert_array_equal(model.predict(X), LinearSVC(random_state=0).fit(X, Y % classes).predict(X))


@pytest.mark.parametrize("estimator", [GaussianNB(), SVC(), AdaBoostClassifier(n_estimators=10, random_state=0)])
@pytest.mark.parametrize("words", [3, 600])
def test_an_estimator_gets_rows_in_a_form_that_it_takes(estimator, words):
    rows = patients()
    rows["comment"] += [f" w{row % words} v{row % words} u{row % words}" for row in range(120)]
    assert np.mean(afield.fit(rows, "disease", method=estimator).predict(rows) == rows["disease"]) > 0.8


@pytest.mark.parametrize(("estimator", "cause"), [(SVC(C=-1), "'C' parameter"), (LinearRegression(), "regressor")])
def test_an_unfit_estimator_is_refused(estimator, cause):
    with pytest.raises(afield.InputError, match=cause):
        afield.fit(X, Y, method=estimator)


def test_an_estimator_that_takes_domains_gets_stacked_rows_with_masked_labels():
    model = afield.fit(X, np.array(["a", "b", "c"])[Y], target=SAMPLE.target, method=Recorder())
    np.testing.assert_array_equal(model.estimator_.domain_ < 0, SAMPLE.domain < 0)
    np.testing.assert_array_equal(model.estimator_.y_, np.where(SAMPLE.domain < 0, -1, SAMPLE.y))
    assert set(model.predict(X)) == {"b"}


def test_skada_adapts_through_fit():
    skada = pytest.importorskip("skada")
    model = afield.fit(X, Y, target=SAMPLE.target * 3 + 5, method=skada.CORAL(LogisticRegression()))
    stacked = np.concatenate([X, SAMPLE.target * 3 + 5])
    masked = np.where(SAMPLE.domain < 0, -1, SAMPLE.y)
    direct = skada.CORAL(LogisticRegression()).fit(stacked, masked, sample_domain=np.where(masked < 0, -1, 1))
    np.testing.assert_array_equal(model.predict(stacked), direct.predict(stacked))


def test_a_pipeline_that_ends_in_one_of_ours_gets_the_totals():
    pipeline = make_pipeline(StandardScaler(), afield.SourceOnlyClassifier())
    inner = afield.fit(X, Y, method=pipeline, **WITH_TOTALS).estimator_[-1]
    np.testing.assert_allclose(inner.target_proba_.sum(axis=0), SAMPLE.totals.sum(), atol=0.5)


def test_source_rows_are_saved_only_on_request(tmp_path):
    path = tmp_path / "model.afield"
    in_memory = afield.fit(X, Y, method=Hoarder())
    assert len(in_memory.predict(X)) == len(X)
    with pytest.raises(afield.InputError, match="--keep-source-rows"):
        in_memory.save(path)
    assert not path.exists()
    afield.fit(X, Y, method=Hoarder(), keep_source_rows=True).save(path)
    afield.load(path).save(path)
    assert afield.load(path).predictor.holds() == {SOURCE_ROWS}


@pytest.mark.filterwarnings("ignore:The model holds the target's rows")
def test_target_rows_are_saved_only_on_request(tmp_path):
    with pytest.raises(afield.InputError, match="exact_kernel=True"):
        afield.fit(X, Y, method=Hoarder(TARGET_ROWS)).save(tmp_path / "model.afield")
    afield.fit(X, Y, method=Hoarder(TARGET_ROWS), exact_kernel=True).save(tmp_path / "model.afield")
    assert afield.load(tmp_path / "model.afield").predictor.holds() == {TARGET_ROWS}


@pytest.mark.parametrize("options", [{}, {"keep_source_rows": True}])
def test_options_reach_a_method_given_by_name(options):
    estimator = afield.fit(X, Y, method="auto", random_state=7, **options).estimator_
    assert estimator.random_state == 7
    assert estimator.keep_source_rows == bool(options)
