"""Tests against the real skada. Importing it switches routing on, so test_skada.py runs these in another process."""

import re
from pathlib import Path

import numpy as np
import pytest
from samples import shifted_blobs
from skada import CORALAdapter, KMMReweightAdapter, make_da_pipeline, metrics
from skada.model_selection import SourceTargetShuffleSplit
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import afield
from afield.model_selection import search_on_totals
from afield.papers.rerun import rerun

SAMPLE = shifted_blobs(rows=40, target_rows=100)
DOMAIN = np.where(SAMPLE.domain < 0, -2, SAMPLE.domain + 1)
MASKED = np.where(DOMAIN < 0, -1, SAMPLE.y)
KNOWN = SAMPLE.with_totals | {"sample_domain": DOMAIN}


@pytest.mark.parametrize(
    "name",
    [
        "LowRankExemplarClassifier",
        "DomainAdaptationMachine",
        "MultiSourceTransferSVM",
        "TallyClassifier",
        "AutoClassifier",
    ],
)
def test_a_skada_pipeline_passes_on_the_target_and_its_totals(name):
    scaler = StandardScaler().fit(SAMPLE.X)
    by_hand = getattr(afield, name)().fit(scaler.transform(SAMPLE.X), MASKED, **KNOWN)
    pipeline = make_da_pipeline(StandardScaler(), getattr(afield, name)()).fit(SAMPLE.X, MASKED.copy(), **KNOWN)
    new = {"sample_domain": np.full(1000, -2)}
    expected = by_hand.predict_proba(scaler.transform(SAMPLE.new_X))
    np.testing.assert_allclose(pipeline.predict_proba(SAMPLE.new_X, **new), expected)
    assert pipeline.score(SAMPLE.new_X, SAMPLE.new_y, **new) == np.mean(expected.argmax(axis=1) == SAMPLE.new_y)


def test_the_weights_of_an_adapter_reach_our_estimator():
    weights = KMMReweightAdapter().fit_transform(SAMPLE.X, MASKED, sample_domain=DOMAIN)[1]["sample_weight"]
    ours = afield.SourceOnlyClassifier(C=1.0)
    pipeline = make_da_pipeline(KMMReweightAdapter(), ours).fit(SAMPLE.X, MASKED.copy(), sample_domain=DOMAIN)
    expected = ours.fit(SAMPLE.X, MASKED, sample_domain=DOMAIN, sample_weight=weights).predict_proba(SAMPLE.new_X)
    np.testing.assert_allclose(pipeline.predict_proba(SAMPLE.new_X), expected)


@pytest.mark.parametrize(
    ("scorer", "in_pipeline"),
    [
        *((scorer, True) for scorer in ("DeepEmbeddedValidation", "SoftNeighborhoodDensity", "MaNoScorer")),
        *(
            (scorer, in_pipeline)
            for scorer in ("PredictionEntropyScorer", "ImportanceWeightedScorer", "CircularValidation", "MixValScorer")
            for in_pipeline in (True, False)
        ),
    ],
)
def test_the_scorers_of_skada_score_our_estimators(scorer, in_pipeline):
    estimator = afield.SourceOnlyClassifier()
    estimator = make_da_pipeline(CORALAdapter(), estimator) if in_pipeline else estimator
    grid = {"sourceonlyclassifier__C" if in_pipeline else "C": [1.0, 100.0]}
    folds = SourceTargetShuffleSplit(n_splits=2, test_size=0.5, random_state=0)
    search = GridSearchCV(estimator, grid, cv=folds, scoring=getattr(metrics, scorer)(), error_score="raise")
    scores = search.fit(SAMPLE.X, MASKED.copy(), sample_domain=DOMAIN).cv_results_["mean_test_score"]
    assert np.isfinite(scores).all()


def test_the_supervised_scorer_gives_the_accuracy_on_the_target():
    pipeline = make_da_pipeline(afield.LowRankExemplarClassifier()).fit(SAMPLE.X, MASKED.copy(), sample_domain=DOMAIN)
    score = metrics.SupervisedScorer()(pipeline, SAMPLE.X, MASKED, sample_domain=DOMAIN, target_labels=SAMPLE.y)
    assert score == np.mean(pipeline.predict(SAMPLE.target) == SAMPLE.y[DOMAIN < 0])


def test_a_skada_pipeline_is_searched_on_totals_as_our_estimator_is():
    ours, values = afield.MultiSourceTransferSVM(), [1e-6, 30.0]
    grid = {"multisourcetransfersvm__C_target": values}
    inside = search_on_totals(make_da_pipeline(ours), grid, SAMPLE.X, MASKED.copy(), **KNOWN, n_splits=2)
    alone = search_on_totals(ours, {"C_target": values}, SAMPLE.X, MASKED, **KNOWN, n_splits=2)
    np.testing.assert_allclose(inside.cv_results_["mean_test_score"], alone.cv_results_["mean_test_score"])


def test_the_papers_adaptation_table_sets_two_methods_of_skada_beside_ours(stand_ins):
    (table,) = rerun(stand_ins, tables=["2"], tasks=["Cam 0-3 to 4"], quick=True)
    figures = table.figures.set_index("method")
    assert (figures.loc[["KMM", "Subspace alignment", "LRE-SVMs with DAM"], "ours"] > 60).all()
    assert figures.loc["LRE-SVMs with DAM", "published"] == 75.26


def test_the_manuals_samples_run_and_print_what_they_say(capsys):
    page = (Path(__file__).parents[2] / "docs/reference/estimators.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
