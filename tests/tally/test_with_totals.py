from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from samples import shifted_blobs
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import afield
from afield import AutoClassifier, InputError, TallyClassifier
from afield.learners import constants
from afield.learners.tally import sample as sampling
from afield.learners.tally import start
from afield.numerics import ridge as ridges
from afield.predictors.base import TARGET_ROWS
from afield.privacy.noise import simulate_release


@pytest.fixture(scope="module")
def sample():
    return shifted_blobs(classes=4, shift=1.3, target_rows=400, seed=2)


def floor_and_ceiling(sample):
    floor = LogisticRegression().fit(*sample.source)
    ceiling = LogisticRegression().fit(sample.target, sample.y[sample.domain < 0])
    return sample.accuracy(floor), sample.accuracy(ceiling)


def released(totals, seed):
    counts, variance = simulate_release(totals.to_numpy(), 1.0, np.random.default_rng(seed))
    return afield.Totals(tuple(totals.index), tuple(totals.columns), counts, noise=variance)


def brier(proba, y):
    return ((proba - np.eye(proba.shape[1])[y]) ** 2).sum(axis=1).mean()


@pytest.mark.parametrize(
    "learner",
    [
        AutoClassifier(),
        TallyClassifier(kernel="linear"),
        TallyClassifier(kernel="rbf"),
        TallyClassifier(exact_kernel=True),
        TallyClassifier(HistGradientBoostingClassifier(max_iter=8, learning_rate=0.5, max_depth=3, max_bins=16)),
    ],
    ids=repr,
)
def test_totals_are_nearly_as_good_as_labels(sample, learner):
    floor, ceiling = floor_and_ceiling(sample)
    learner.fit(sample.X, sample.y, **sample.with_totals)
    assert sample.accuracy(learner) > floor + 0.7 * (ceiling - floor) > floor + 0.1
    assert (TARGET_ROWS in learner.predictor_.holds()) == learner.get_params().get("exact_kernel", False)


def test_probabilities_mean_what_they_say_on_noisy_classes():
    sample = shifted_blobs(features=2, rows=400, target_rows=1000, shift=0.3, seed=0)
    proba = AutoClassifier().fit(sample.X, sample.y, **sample.with_totals).predict_proba(sample.new_X)
    right = np.mean(proba.argmax(axis=1) == sample.new_y)
    assert right < 0.8
    assert proba.max(axis=1).mean() == pytest.approx(right, abs=0.04)


def test_the_targets_own_probabilities_meet_their_totals_and_beat_plain_ones(sample):
    learner = TallyClassifier().fit(sample.X, sample.y, **sample.with_totals)
    truth, proba = sample.y[sample.domain < 0], learner.target_proba_
    np.testing.assert_allclose(proba.reshape(-1, 10, 4).sum(axis=1), sample.totals, atol=0.05)
    assert brier(proba, truth) < brier(learner.predict_proba(sample.new_X), sample.new_y)
    flat = np.abs(sample.totals - sample.totals.mean()).to_numpy().mean()
    assert np.abs(learner.findings_.held_out_counts - sample.totals.to_numpy()).mean() < 0.6 * flat


@pytest.mark.parametrize("has_totals", [True, False])
def test_the_targets_labels_change_nothing(sample, has_totals):
    known = sample.with_totals if has_totals else {"sample_domain": sample.domain}
    masks = [sample.y, np.where(sample.domain < 0, -1, sample.y), np.where(sample.domain < 0, 7 - sample.y, sample.y)]
    first, *others = (AutoClassifier().fit(sample.X, y, **known).predict_proba(sample.new_X) for y in masks)
    for proba in others:
        np.testing.assert_array_equal(proba, first)


def test_a_label_column_in_the_target_changes_nothing(sample):
    frame = pd.DataFrame(sample.X).add_prefix("x").assign(kind=sample.y)
    source, target = frame[sample.domain >= 0], frame[sample.domain < 0].assign(ward=sample.group[sample.domain < 0])
    first, *others = (
        afield.fit(source, "kind", target=rows, group="ward", totals=sample.totals).target_proba_
        for rows in (target.drop(columns="kind"), target, target.assign(kind="anything"))
    )
    for proba in others:
        np.testing.assert_array_equal(proba, first)


def test_a_source_with_swapped_labels_is_overruled():
    sample = shifted_blobs(classes=3, features=20, rows=400, shift=0.3, target_rows=200)
    learner = AutoClassifier().fit(sample.X, (sample.y + 1) % 3, **sample.with_totals)
    assert sample.accuracy(learner) > floor_and_ceiling(sample)[1] - 0.04
    assert learner.findings_.adaptation.changed > 0.9
    assert AutoClassifier().fit(sample.X, sample.y, **sample.with_totals).findings_.adaptation.changed < 0.1


@pytest.mark.parametrize(("features", "classes"), [(3, 2), (8, 3), (40, 3)])
def test_a_source_with_random_labels_does_no_worse_than_a_fit_that_ignores_it(features, classes):
    sample = shifted_blobs(classes=classes, features=features, rows=300, shift=0.3, target_rows=1000)
    shuffled = np.random.default_rng(1).permutation(sample.y)
    learner = AutoClassifier().fit(sample.X, shuffled, **sample.with_totals)
    members = sample.target.reshape(-1, 10, features)

    def proportion_loss(weights):
        logits = members @ weights[classes:].reshape(features, classes) + weights[:classes]
        return weights @ weights / 2 - np.sum(sample.totals.to_numpy() * np.log(softmax(logits, axis=2).mean(axis=1)))

    weights = minimize(proportion_loss, np.zeros((features + 1) * classes), method="L-BFGS-B").x
    predicted = np.argmax(sample.new_X @ weights[classes:].reshape(features, classes) + weights[:classes], axis=1)
    assert sample.accuracy(learner) > np.mean(predicted == sample.new_y) - 0.02


def test_an_estimator_is_the_model_when_there_is_no_target():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = X[:, 0] * X[:, 1] > 0
    learner = TallyClassifier(LogisticRegression()).fit(X, y)
    assert learner.findings_.adaptation.members == {"LogisticRegression": 1}
    assert learner.score(X, y) < 0.7 < 0.9 < TallyClassifier(HistGradientBoostingClassifier()).fit(X, y).score(X, y)


def test_a_class_that_the_source_lacks_is_learnt_from_the_totals():
    sample = shifted_blobs(classes=3, shift=0.3, target_rows=400)
    kept = (sample.domain < 0) | (sample.y != 1)
    known = {"sample_domain": sample.domain[kept], "sample_group": sample.group[kept], "totals": sample.totals}
    learner = AutoClassifier().fit(sample.X[kept], sample.y[kept], **known)
    assert np.mean(learner.predict(sample.new_X[sample.new_y == 1]) == 1) > 0.85


def test_a_class_that_the_target_lacks_is_never_predicted(sample):
    kept = (sample.domain >= 0) | (sample.y != 2)
    known = {"sample_domain": sample.domain[kept], "sample_group": sample.group[kept]}
    learner = AutoClassifier().fit(sample.X[kept], sample.y[kept], **known, totals=sample.totals.drop(columns=2))
    assert 2 not in learner.predict(sample.new_X[sample.new_y != 2])


def test_one_group_fixes_the_class_shares_and_warns():
    sample = shifted_blobs(features=2, rows=300, target_rows=2000, shift=0.0)
    kept = (sample.domain >= 0) | (sample.y == 0) | (np.arange(len(sample.y)) % 5 == 0)
    X, y, domain = sample.X[kept], sample.y[kept], sample.domain[kept]
    totals = {"all": dict(enumerate(np.bincount(y[domain < 0])))}
    with pytest.warns(afield.AfieldWarning, match="fewer than 10 groups"):
        learner = AutoClassifier().fit(X, y, domain, np.full(len(y), "all"), totals)
    assert learner.predict_proba(X[domain < 0])[:, 1].mean() == pytest.approx(y[domain < 0].mean(), abs=0.02)


def test_clusters_that_only_the_target_has_are_found_through_noisy_totals():
    sample = shifted_blobs(classes=3, shift=1.3, target_rows=900, group_size=15, seed=2)
    accuracies = []
    for seed in range(4):
        learner = AutoClassifier().fit(sample.X, sample.y, sample.domain, sample.group, released(sample.totals, seed))
        accuracies.append(sample.accuracy(learner))
    floor, ceiling = floor_and_ceiling(sample)
    assert np.mean(accuracies) > floor + 0.8 * (ceiling - floor)


def test_a_few_large_groups_do_not_sharpen_a_right_model_of_overlapping_classes():
    slopes = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3500, 6))
        logits = X @ np.full(6, 0.95)
        y = (rng.logistic(size=len(X)) < logits).astype(int)
        group = np.arange(1500) // 100
        model = afield.fit(X[1500:], y[1500:], target=X[:1500], group=group, totals=pd.crosstab(group, y[:1500]))
        slopes.append(np.polyfit(logits, np.diff(np.log(model.predict_proba(X)))[:, 0], 1)[0])
    assert np.mean(slopes) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("blur", ["noise", "rounding", "part"])
def test_inexact_or_partial_totals_keep_most_of_the_gain(blur):
    sample = shifted_blobs(classes=3, shift=1.3, target_rows=900, group_size=15, seed=2)
    totals = sample.totals
    if blur == "noise":
        totals = released(totals, 0)
        assert totals.counts.min() < 0
    else:
        totals = (totals / 15).round(1) if blur == "rounding" else totals.iloc[:15]
    floor, ceiling = floor_and_ceiling(sample)
    learner = AutoClassifier().fit(sample.X, sample.y, sample.domain, sample.group, totals)
    assert sample.accuracy(learner) > floor + 0.7 * (ceiling - floor) > floor + 0.05


def words(rows, classes, first_word, rng):
    """Each class has 10 words that all domains use, and 20 from `first_word` on."""
    y = np.arange(rows) % classes
    shared = np.where(rng.random((rows, 2)) < 0.7, y[:, None], rng.integers(classes, size=(rows, 2))) * 10
    columns = [
        shared + rng.integers(10, size=(rows, 2)),
        first_word + 20 * y[:, None] + rng.integers(20, size=(rows, 4)),
    ]
    columns = np.hstack([*columns, rng.integers(300, 1000, size=(rows, 4))])
    return sparse.csr_array((np.ones(columns.size), (np.repeat(np.arange(rows), 10), columns.ravel())), (rows, 1000)), y


@pytest.mark.parametrize("form", ["dual", "wide"])
def test_sparse_rows_learn_the_targets_own_words(form, monkeypatch):
    if form == "wide":
        monkeypatch.setattr(ridges, "MOST_DUAL_ROWS", 100)
    rng = np.random.default_rng(0)
    (source, labels), (target, truth), (new, new_y) = (words(600, 3, first, rng) for first in (100, 200, 200))
    group = rng.permutation(600) // 10
    known = np.repeat([0, -1], 600), np.tile(group, 2), pd.crosstab(group, truth)
    X, y = sparse.vstack([source, target]), np.tile(labels, 2)
    learner = TallyClassifier().fit(X, y, *known)
    assert learner.score(new, new_y) > 0.97 > 0.85 > LogisticRegression().fit(source, labels).score(new, new_y)
    np.testing.assert_allclose(
        TallyClassifier().fit(X.toarray(), y, *known).predict_proba(new), learner.predict_proba(new)
    )


def test_a_large_target_is_learnt_from_a_sample_and_scored_whole(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 10_000)
    sample = shifted_blobs(classes=3, features=40, shift=0.3, target_rows=20_000, group_size=5)
    sample.X[:, :] += 3 * np.random.default_rng(0).normal(size=sample.X.shape)
    sample.new_X[:, :] += 3 * np.random.default_rng(1).normal(size=sample.new_X.shape)
    learner = TallyClassifier(kernel="linear").fit(sample.X, sample.y, **sample.with_totals)
    assert learner.findings_.adaptation.rows == pytest.approx(10_000, rel=0.1)
    floor, ceiling = floor_and_ceiling(sample)
    assert sample.accuracy(learner) > ceiling - 0.02 > floor + 0.02
    assert learner.target_proba_.shape == (20_000, 3)


@pytest.mark.parametrize("seed", range(3))
def test_straight_classes_do_not_lose_a_large_targets_totals_to_a_kernel(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=13_000)
    X = rng.normal(size=(4, 40))[y] / 2 + rng.normal(size=(13_000, 40))
    X = X @ (np.eye(40) + rng.normal(size=(40, 40)) / 12)
    group = np.arange(12_000) // 10
    model = afield.fit(X[:1000], y[:1000], target=X[1000:], group=group, totals=pd.crosstab(group, y[1000:]))
    assert model.estimator_.findings_.adaptation.rows == 12_000


@pytest.mark.parametrize("is_random", [True, False])
def test_only_random_groups_let_many_totals_stand_in_for_most_of_the_source(is_random, monkeypatch):
    monkeypatch.setattr(constants, "FEATURE_SOURCE_ROWS", 500)
    monkeypatch.setattr(start, "OUTWEIGHED_ROWS", 400)
    monkeypatch.setattr(sampling, "MOST_FOLD_ROWS", 200)  # so that one fold is spared, and there is one run
    monkeypatch.setattr(sampling, "ENOUGH_HELD_OUT_ROWS", 100)
    sample = shifted_blobs(classes=3, features=40, rows=400, shift=1.3, target_rows=3000)
    order = np.arange(3000) if is_random else np.argsort(sample.target[:, 0])
    group = np.arange(3000) // 5
    totals = pd.crosstab(group, sample.y[sample.domain < 0][order])
    with patch.object(start, "fit_source_blend", wraps=start.fit_source_blend) as blend:
        model = afield.fit(*sample.source, target=sample.target[order], group=group, totals=totals)
    assert (len(blend.call_args.args[0].labels) < 800) == is_random
    assert sample.accuracy(model) > floor_and_ceiling(sample)[1] - 0.02
    np.testing.assert_allclose(model.target_proba_.reshape(-1, 5, 3).sum(axis=1), totals, atol=0.05)


@pytest.mark.parametrize(("rows", "group_size"), [(1, 1), (2, 1), (3, 2), (12, 12), (30, 1)])
@pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_tiny_target_gives_finite_probabilities(rows, group_size):
    sample = shifted_blobs(target_rows=rows, group_size=group_size, shift=0.2)
    proba = AutoClassifier().fit(sample.X, sample.y, **sample.with_totals).predict_proba(sample.new_X)
    np.testing.assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (TallyClassifier(kernel="poly"), "kernel"),
        (TallyClassifier(KNeighborsClassifier()), "sample_weight"),
        (TallyClassifier(LogisticRegression(), exact_kernel=True), "exact_kernel"),
    ],
)
def test_bad_parameters_are_named(sample, learner, cause):
    with pytest.raises(InputError, match=cause):
        learner.fit(sample.X, sample.y, **sample.with_totals)
