import numpy as np
import pandas as pd
import pytest
from samples import shifted_blobs
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

from afield import AfieldWarning, AutoClassifier, InputError, SourceOnlyClassifier, TallyClassifier
from afield.learners.calibration import spread
from afield.learners.tally import steps
from afield.numerics.counts import share_offset
from afield.numerics.matrices import softmax
from afield.predictors.base import TARGET_ROWS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def as_words(X):
    return sparse.csr_array(np.maximum(X @ np.random.default_rng(1).normal(size=(8, 600)) - 7.5, 0))


@pytest.mark.parametrize("rows", [1, 2, 19])
def test_a_few_grouped_rows_leave_no_trace_in_the_model_and_rule_out_no_class(rows):
    sample = shifted_blobs(classes=3, target_rows=rows, group_size=1, shift=0.3)
    totals = sample.totals.reindex(columns=range(3), fill_value=0)
    other_rows = np.where(sample.domain[:, None] < 0, 5 - sample.X, sample.X)
    with pytest.warns(AfieldWarning, match="only shift the class shares"):
        first, second = (
            AutoClassifier().fit(X, sample.y, sample.domain, sample.group, totals) for X in (sample.X, other_rows)
        )
    np.testing.assert_array_equal(first.predict_proba(sample.new_X), second.predict_proba(sample.new_X))
    assert sample.accuracy(first) > sample.accuracy(SourceOnlyClassifier().fit(*sample.source)) - 0.03
    np.testing.assert_array_equal(first.target_proba_.argmax(axis=1), sample.y[sample.domain < 0])


@pytest.mark.parametrize("has_totals", [False, True])
@pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
def test_a_target_of_equal_rows_does_no_harm(has_totals):
    sample = shifted_blobs(classes=3, shift=0.3)
    sample.X[sample.domain < 0] = 1
    known = sample.with_totals if has_totals else {"sample_domain": sample.domain}
    floor = sample.accuracy(SourceOnlyClassifier().fit(*sample.source))
    assert sample.accuracy(AutoClassifier().fit(sample.X, sample.y, **known)) > floor - 0.03


def test_empty_texts_get_the_class_shares():
    sample = shifted_blobs(classes=3)
    X = as_words(sample.X * (np.arange(len(sample.X)) % 20 == 0)[:, None])
    proba = AutoClassifier().fit(X, sample.y, **sample.with_totals).predict_proba(X[[1]])
    np.testing.assert_allclose(proba, 1 / 3, atol=0.1)


def test_the_spread_counts_the_few_rows_that_differ():
    scores = np.zeros((100, 2))
    scores[:4] = [[1, -1], [-1, 1], [1, -1], [-1, 1]]
    assert spread(scores) == pytest.approx(scores.std())


def test_an_offset_reaches_a_class_that_is_far_behind_in_every_row():
    logits, shares = np.random.default_rng(0).normal(size=(200, 3)) + np.array([0, -100, 500]), [0.2, 0.3, 0.5]
    proba = softmax(logits + share_offset(logits, np.array(shares)))
    np.testing.assert_allclose(proba.mean(axis=0), shares, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_only_name_rows_say_nothing_of_new_names_and_little_of_one_seen_once(seed):
    names = np.random.default_rng(seed).integers(900, size=600)
    X = sparse.csr_array(pd.get_dummies(names).to_numpy(float))
    proba = AutoClassifier().fit(X[:300], np.arange(300) % 3).predict_proba(X[300:])
    times_seen = np.bincount(names[:300], minlength=900)[names[300:]]
    assert proba[times_seen == 0].max() < 0.45
    assert proba[times_seen == 1].max() < 0.9


@pytest.mark.parametrize("learner", [SourceOnlyClassifier(), AutoClassifier()], ids=repr)
def test_a_large_number_beside_words_does_not_drown_them(learner):
    X, y = shifted_blobs(classes=3, rows=300).source
    words, prices = as_words(X), np.random.default_rng(0).normal(5000, 1000, (len(y), 1))
    alone, beside = (
        learner.fit(rows[::2], y[::2]).score(rows[1::2], y[1::2])
        for rows in (words, sparse.hstack([words, prices], format="csr"))
    )
    assert beside > alone - 0.03 > 0.7


def test_huge_single_precision_words_give_the_usual_model():
    X, y = shifted_blobs(classes=3).source
    usual, huge = ((as_words(X) * size).astype(np.float32) for size in (1, 1e30))
    np.testing.assert_allclose(*(AutoClassifier().fit(X, y).predict_proba(X) for X in (usual, huge)), atol=0.01)


def test_too_many_sparse_rows_for_a_dense_estimator_are_refused(monkeypatch):
    monkeypatch.setattr(steps, "MOST_DENSE_ENTRIES", 1000)
    sample = shifted_blobs()
    with pytest.raises(InputError, match="GaussianNB takes no sparse rows"):
        TallyClassifier(GaussianNB()).fit(as_words(sample.X), sample.y, **sample.with_totals)


def test_the_exact_kernel_never_keeps_source_rows_that_were_not_wanted():
    sample = shifted_blobs()
    learner = TallyClassifier(exact_kernel=True, keep_source_rows=False).fit(sample.X, sample.y, **sample.with_totals)
    assert learner.predictor_.holds() == {TARGET_ROWS}


@pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
def test_one_large_group_and_a_tiny_one_never_set_the_source_aside():
    sample = shifted_blobs(target_rows=50, shift=0.3)
    is_target = sample.domain < 0
    # The two rows of one class that the source is surest belong to the other, as if its labels were swapped.
    margins = SourceOnlyClassifier().fit(*sample.source).decision_function(sample.X)
    odd = np.argsort(np.where(is_target, margins, np.inf))[:2]
    sample.y[odd], group = 1, np.isin(np.arange(len(sample.y)), odd).astype(int)
    totals = pd.crosstab(group[is_target], sample.y[is_target])
    learner = AutoClassifier().fit(sample.X, sample.y, sample.domain, group, totals)
    assert sample.accuracy(learner) > 0.8
