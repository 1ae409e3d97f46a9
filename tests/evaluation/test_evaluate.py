import json

import numpy as np
import pandas as pd
import pytest
from clinic import patients, ward_totals
from samples import shifted_blobs
from scipy import stats
from sklearn import metrics
from typer.testing import CliRunner

import afield
from afield.cli import app
from afield.evaluation.with_labels import score_on_labels
from afield.evaluation.without_labels import score_on_totals
from afield.numerics import intervals
from afield.privacy.noise import simulate_release
from afield.totals.groups import Groups


@pytest.fixture(scope="module")
def model():
    return afield.fit(patients(text=False), "disease", ignore="ward", method="source")


@pytest.fixture
def rows():
    return patients(90, seed=1, text=False)


def test_scores_on_labels_are_those_of_scikit_learn(model, rows):
    found = afield.evaluate(model, rows, "disease", positive="ill", threshold=0.3)
    is_ill, p_ill = rows["disease"] == "ill", model.predict_proba(rows)[:, 0]
    expected = {
        "accuracy": metrics.accuracy_score(is_ill, p_ill >= 0.3),
        "balanced_accuracy": metrics.balanced_accuracy_score(is_ill, p_ill >= 0.3),
        "recall": metrics.recall_score(is_ill, p_ill >= 0.3),
        "precision": metrics.precision_score(is_ill, p_ill >= 0.3),
        "auc": metrics.roc_auc_score(is_ill, p_ill),
        "average_precision": metrics.average_precision_score(is_ill, p_ill),
        "brier": 2 * metrics.brier_score_loss(is_ill, p_ill),
        "log_loss": metrics.log_loss(is_ill, p_ill),
    }
    assert {name: getattr(found, name).value for name in expected} == pytest.approx(expected)
    wilson = stats.binomtest(round(90 * expected["accuracy"]), 90).proportion_ci(method="wilson")
    assert (found.accuracy.low, found.accuracy.high) == pytest.approx(wilson)


def test_with_more_classes_the_scores_are_means_over_them():
    sample = shifted_blobs(classes=4)
    model = afield.fit(*sample.source, method="source")
    found, proba = afield.evaluate(model, sample.new_X, sample.new_y), model.predict_proba(sample.new_X)
    assert found.positive is None
    assert found.auc.value == pytest.approx(metrics.roc_auc_score(sample.new_y, proba, multi_class="ovr"))
    assert found.precision.value == pytest.approx(
        metrics.precision_score(sample.new_y, proba.argmax(1), average="macro")
    )


def test_intervals_from_small_samples_cover_the_scores_of_the_population():
    rng, classes = np.random.default_rng(0), np.array([0, 1])
    p = rng.beta(0.5, 1.1, 20_000)
    proba, labels = np.column_stack([1 - p, p]), (rng.random(len(p)) < p).astype(int)
    truth = score_on_labels(proba, classes, labels, None, None)
    samples = [score_on_labels(proba[at], classes, labels[at], None, None) for at in np.arange(12_000).reshape(200, 60)]
    for name in ("accuracy", "balanced_accuracy", "recall", "precision", "auc", "average_precision", "brier"):
        ends = np.array([(getattr(one, name).low, getattr(one, name).high) for one in samples])
        true = getattr(truth, name).value
        assert np.mean((ends[:, 0] <= true) & (true <= ends[:, 1])) > 0.9, name
        assert np.mean(ends[:, 1] - ends[:, 0]) < 0.45, name


def test_a_perfect_score_on_a_few_rows_proves_little():
    assert intervals.of_share(1.0, 10).low < 0.75
    assert intervals.of_auc(1.0, 5, 5).low < 0.8


def test_blank_labels_are_skipped_and_unknown_classes_count_as_wrong(model, rows):
    right = model.predict(rows) == rows["disease"]
    labels = [None] * 10 + ["other"] * 10 + list(rows["disease"][20:].str.upper())
    with pytest.warns(afield.AfieldWarning, match="no class 'other'. That makes 10 rows wrong"):
        found = afield.evaluate(model, rows, labels)
    assert (found.rows, found.accuracy.value) == (80, pytest.approx(right[20:].sum() / 80))


def test_a_sample_of_one_class_has_no_auc(model, rows):
    found = afield.evaluate(model, rows[rows["disease"] == "well"], "disease")
    assert (found.auc, found.recall) == (None, None)
    assert found.balanced_accuracy == found.accuracy
    assert "Accuracy" in str(found)


def test_the_error_of_shares_ignores_the_totals_when_predicting(model, rows):
    totals = ward_totals(rows)
    found = afield.evaluate(model, rows, group="ward", totals=totals)
    expected_ill = pd.Series(model.predict_proba(rows)[:, 0]).groupby(rows["ward"]).sum()
    assert found.share_error.value == pytest.approx((expected_ill - totals["ill"]).abs().sum() / 90)
    assert found.flat_error == pytest.approx((totals.sum(axis=1) / 2 - totals["ill"]).abs().sum() / 90)
    assert found.classes[0].predicted == pytest.approx(expected_ill.sum() / 90)


@pytest.mark.parametrize(("classes", "epsilon"), [(2, None), (2, 0.5), (3, 1.0)])
def test_a_model_that_is_right_misses_by_about_what_chance_leaves(classes, epsilon):
    rng, index = np.random.default_rng(0), np.arange(20_000) // 10
    proba = rng.dirichlet(np.ones(classes), len(index))
    counts, noise = rng.multinomial(1, proba).reshape(-1, 10, classes).sum(axis=1), 0.0
    if epsilon:
        counts, noise = simulate_release(counts, epsilon, rng)
        counts = counts + (10 - counts.sum(axis=1, keepdims=True)) / classes
    groups = Groups(tuple(range(2000)), index, counts, np.full(counts.shape, noise))
    found = score_on_totals(proba, np.arange(classes), groups)
    assert found.share_error.value == pytest.approx(found.chance_error, rel=0.05)
    assert "they are off here" in " ".join(str(score_on_totals(proba[::-1], np.arange(classes), groups)).split())


def test_scoring_on_what_was_fitted_brings_a_warning(rows):
    known = {"group": "ward", "totals": ward_totals(rows)}
    fitted = afield.fit(patients(text=False), "disease", target=rows, method="source", **known)
    with pytest.warns(afield.AfieldWarning, match="flatter"):
        afield.evaluate(fitted, rows, **known)
    with pytest.warns(afield.AfieldWarning, match="flatter"):
        afield.evaluate(fitted, patients(text=False), "disease")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "ward"}, "Give either"),
        ({"label": "disease", "group": "ward", "totals": {}}, "Give either"),
        ({"label": "outcome"}, "no column 'outcome'"),
        ({"label": "city"}, "but the model's classes are 'ill', 'well'"),
        ({"label": "disease", "threshold": 0.2}, "applies to one class"),
    ],
)
def test_bad_input_is_refused(model, rows, options, message):
    with pytest.raises(afield.InputError, match=message):
        afield.evaluate(model, rows, **options)


def test_the_command_takes_labels_or_totals(model, rows, tmp_path):
    paths = [str(tmp_path / name) for name in ("model.afield", "rows.csv", "totals.csv")]
    model.save(paths[0])
    rows.to_csv(paths[1], index=False)
    ward_totals(rows).to_csv(paths[2])

    def run(*options):
        return CliRunner().invoke(app, ["evaluate", *paths[:2], *options])

    accuracy = np.mean(model.predict(rows) == rows["disease"])
    assert json.loads(run("--label", "disease", "--json").stdout)["accuracy"]["value"] == pytest.approx(accuracy)
    assert f"right on {accuracy:.1%} of 90 labelled rows" in run("--label", "disease").stdout
    assert json.loads(run("--group", "ward", "--totals", paths[2], "--json").stdout)["groups"] == 4
    assert json.loads(run("--json").stdout)["accuracy"]["estimated"]
    assert run("--group", "ward").exit_code == 2
