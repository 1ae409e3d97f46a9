import dataclasses

import numpy as np
import pandas as pd
import pytest
from rare import rare_outcome
from samples import far_target, shifted_blobs, supervised_accuracy
from scipy import sparse
from sklearn.metrics import roc_auc_score

import afield
from afield import AfieldWarning, InputError, MultiSourceTransferSVM, Totals
from afield.learners.multistlp import estimator, spaces, svms
from afield.messages import gather_messages
from afield.numerics import smo
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS

pytestmark = pytest.mark.filterwarnings("error")


def fitted(sample, **options):
    return MultiSourceTransferSVM(**options).fit(sample.X, sample.y, **sample.with_totals)


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif dataclasses.is_dataclass(value) or isinstance(value, tuple):
        for part in value if isinstance(value, tuple) else vars(value).values():
            yield from arrays_in(part)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": "linear"}, {"solver": "descent"}, {"representatives": True}, {"keep_source_rows": True}],
    ids=str,
)
def test_totals_teach_nearly_as_well_as_the_targets_labels_and_the_probabilities_are_honest(classes, options):
    sample = far_target(classes)
    model = fitted(sample, **options)
    assert sample.accuracy(model) > supervised_accuracy(sample) - 0.1
    assert model.predict_proba(sample.new_X).max(axis=1).mean() == pytest.approx(sample.accuracy(model), abs=0.08)


def test_the_papers_literal_readings_run_and_each_changes_the_model():
    sample = shifted_blobs(shift=0.5)
    literal = {"source_weighting": "eq11", "coupling": "literal", "mean_matching": "features", "matching_ridge": 0}
    default = fitted(sample).decision_function(sample.new_X)
    for name, value in literal.items():
        assert np.abs(fitted(sample, **{name: value}).decision_function(sample.new_X) - default).max() > 0.01
    assert sample.accuracy(fitted(sample, **literal, intercept="solver", representatives=True)) > 0.8


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_rare_noisy_outcome_is_ranked_nearly_as_by_the_true_probabilities(kernel):
    X, y, truth = rare_outcome(7000, 0.7)
    group = np.arange(2000) // 20
    known = {"target": X[3000:5000], "group": group, "totals": pd.crosstab(group, y[3000:5000])}
    model = afield.fit(X[:3000], y[:3000], method=MultiSourceTransferSVM(kernel=kernel), **known)
    proba = model.predict_proba(X[5000:])[:, 1]
    assert roc_auc_score(y[5000:], proba) > roc_auc_score(y[5000:], truth[5000:]) - 0.05
    assert np.mean((proba - y[5000:]) ** 2) < y[5000:].var()


def test_a_low_source_cost_leaves_the_totals_to_teach():
    sample = far_target(2)
    sample.y = np.where(sample.domain < 0, sample.y, 1 - sample.y)
    assert sample.accuracy(fitted(sample, C_source=1e-4, kernel="linear")) > 0.9


def test_a_source_with_flipped_labels_gets_no_weight():
    sample = shifted_blobs(sources=3, shift=0.3)
    sample.y = np.where(sample.domain == 1, 1 - sample.y, sample.y)
    model = fitted(sample)
    assert model.source_weights_[1] < 0.01
    assert model.findings_.source_weights.sum() == pytest.approx(1)
    assert sample.accuracy(model) > 0.9


def test_noisy_totals_are_trusted_less_when_their_noise_is_declared():
    sample = shifted_blobs(features=40, target_rows=400, shift=0.2)
    noise = np.random.default_rng(0).normal(0, 6, size=40).round()
    counts = sample.totals.to_numpy() + np.column_stack([noise, -noise])
    sample.totals = Totals(tuple(range(40)), (0, 1), counts, noise=36.0)
    declared = sample.accuracy(fitted(sample, kernel="linear"))
    sample.totals = pd.DataFrame(counts.clip(0, 10))
    assert declared > max(0.97, sample.accuracy(fitted(sample, kernel="linear")) + 0.02)


@pytest.mark.parametrize("solver", ["smo", "descent"])
def test_only_the_exact_kernel_holds_target_rows_and_the_copies_agree_with_it(solver):
    sample = shifted_blobs()
    for options, owners in [
        ({"exact_kernel": True}, {SOURCE_ROWS, TARGET_ROWS}),
        ({"keep_source_rows": True}, {SOURCE_ROWS}),
        ({}, set()),
    ]:
        model = fitted(sample, solver=solver, **options)
        tables = [array for array in arrays_in(model.predictor_) if array.shape[1:] == (8,)]
        stored, rows = np.vstack([np.full(8, 1e9), *tables]), model.predictor_.scaling.apply(sample.X)
        found = np.abs(rows[:, None] - stored).max(axis=2).min(axis=1) < 1e-4
        assert {SOURCE_ROWS if domain >= 0 else TARGET_ROWS for domain in sample.domain[found]} == owners
        assert model.predictor_.holds() == owners
        if "exact_kernel" in options:
            exact = model.decision_function(sample.new_X)
        assert np.corrcoef(model.decision_function(sample.new_X), exact)[0, 1] > 0.99


def with_rare_words(sample):
    words = sparse.random_array((len(sample.X), 400), density=0.01, rng=0).toarray()
    return dataclasses.replace(sample, X=np.hstack([sample.X, words]))


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf"}, {"solver": "smo"}], ids=str)
def test_dense_equals_sparse_and_inputs_are_left_alone(options):
    sample = with_rare_words(shifted_blobs(classes=3))
    X, before = sample.X, sample.X.copy()
    from_dense = fitted(sample, **options).predict_proba(X)
    sample.X = sparse.csr_matrix(X)
    np.testing.assert_allclose(fitted(sample, **options).predict_proba(sample.X), from_dense, atol=1e-9)
    np.testing.assert_array_equal(X, before)
    np.testing.assert_array_equal(sample.X.toarray(), before)


def test_a_column_that_few_target_rows_fill_leaves_no_trace():
    sample = with_rare_words(shifted_blobs())
    sample.X[:, -2:] = 0
    sample.X[-40::10, -1] = sample.X[-100::10, -2] = 3
    model = fitted(sample, tolerance=0)
    assert model.kernel_ == "linear"
    assert model.coef_[0, -1] == 0 != model.coef_[0, -2]


def test_the_features_units_do_not_matter():
    sample = shifted_blobs()
    units = 10.0 ** np.arange(-4, 4)
    moved = dataclasses.replace(sample, X=sample.X * units + 1000)
    expected = fitted(sample).predict_proba(sample.new_X)
    np.testing.assert_allclose(fitted(moved).predict_proba(sample.new_X * units + 1000), expected, atol=0.01)


def test_coef_and_intercept_give_the_decision_function_until_the_kernel_changes():
    sample = shifted_blobs(classes=3)
    model = fitted(sample, kernel="linear")
    scores = sample.new_X @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.slope_ * scores, model.decision_function(sample.new_X), atol=1e-9)
    assert not hasattr(model.set_params(kernel="rbf").fit(sample.X, sample.y, **sample.with_totals), "coef_")


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(svms, "LEAST_PARALLEL_WORK", 0)
    sample = shifted_blobs(classes=4)
    one, two = (fitted(sample, n_jobs=jobs, kernel="linear", solver="descent").coef_ for jobs in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_a_class_that_no_source_has_is_learned_from_the_totals():
    sample = shifted_blobs(classes=3, target_rows=900, group_size=5, shift=0.3)
    kept = (sample.domain < 0) | (sample.y < 2)
    X, y, domain, group = (values[kept] for values in (sample.X, sample.y, sample.domain, sample.group))
    model = fitted(dataclasses.replace(sample, X=X, y=y, domain=domain, group=group))
    assert np.mean(model.predict(sample.new_X[sample.new_y == 2]) == 2) > 0.7


def test_a_source_of_one_class_is_left_out_and_only_such_sources_are_refused():
    sample = shifted_blobs(sources=3)
    sample.y = np.where(sample.domain == 2, 0, sample.y)
    with gather_messages() as messages:
        model = fitted(sample)
    assert model.source_weights_[2] == 0
    assert "only one class: '2'" in messages[0].text
    sample.y = sample.domain % 2
    with pytest.raises(InputError, match="no source has rows of two classes"):
        fitted(sample)


def test_the_smallest_of_many_sources_are_pooled(monkeypatch):
    monkeypatch.setattr(estimator, "MOST_SOURCES", 3)
    model = fitted(shifted_blobs(sources=6, rows=20), source_weighting="uniform")
    np.testing.assert_allclose(model.source_weights_, [1 / 3, 1 / 3, 1 / 12, 1 / 12, 1 / 12, 1 / 12])


def test_ungrouped_rows_and_constant_features_are_no_trouble():
    sample = shifted_blobs()
    sample.group[-50:], sample.totals = np.nan, sample.totals.iloc[:-5]
    assert fitted(sample).target_proba_.shape == (200, 2)
    sample.X = np.ones(sample.X.shape)
    for solver in ("smo", "descent"):
        np.testing.assert_allclose(fitted(sample, solver=solver).predict_proba(sample.X), 0.5, atol=0.05)


def test_past_the_limit_the_kernel_matrix_is_refused_and_the_default_avoids_it(monkeypatch):
    monkeypatch.setattr(spaces, "MATRIX_ROWS", 100)
    monkeypatch.setattr(spaces, "MOST_MATRIX_ROWS", 200)
    sample = shifted_blobs()
    assert sample.accuracy(fitted(sample)) > 0.9
    with pytest.raises(InputError, match=r"limited to 200 .* 'auto'"):
        fitted(sample, solver="smo")


def test_a_thousand_classes_on_many_rows_are_refused_at_once():
    y = np.arange(12_000) % 1000
    group = np.arange(12_000) // 1000
    X = np.random.default_rng(0).normal(size=(12_000, 2))
    with pytest.raises(InputError, match="1,000 classes"):
        afield.fit(X, y, target=X, group=group, totals=pd.crosstab(group, y), method="multistlp")


def test_running_out_of_iterations_is_told(monkeypatch):
    monkeypatch.setattr(smo, "MOST_SMO_STEPS", 2)
    with pytest.warns(AfieldWarning, match="limit of iterations"):
        fitted(shifted_blobs())


@pytest.mark.parametrize(
    "options",
    [
        {"C_source": 0},
        {"C_target": np.inf},
        {"transfer": -1},
        {"tolerance": "small"},
        {"width": 0},
        {"kernel": "poly"},
        {"source_weighting": "best"},
        {"source_weighting": [1, -1]},
        {"source_weighting": [1, 1, 1]},
        {"random_state": -1},
        {"n_jobs": 0},
        {"costs": "equal"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        fitted(shifted_blobs(), **options)


def test_it_needs_totals():
    sample = shifted_blobs()
    with pytest.raises(InputError, match="has no totals"):
        MultiSourceTransferSVM().fit(sample.X, sample.y, sample.domain)
