"""Fusion, target weights, bounds and defaults of the exemplar estimator."""

from dataclasses import replace

import numpy as np
import pytest
from rare import rare_outcome
from samples import shifted_blobs
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit, logit
from sklearn.datasets import make_blobs, make_circles, make_classification
from sklearn.metrics import adjusted_rand_score, recall_score
from sklearn.svm import LinearSVC

import afield
from afield import InputError, LowRankExemplarClassifier
from afield.learners.exemplars.blocks import deal_blocks
from afield.learners.sampling import balanced_sample
from afield.predictors.exemplars import Bank, Exemplars
from afield.problem.building import build_problem

pytestmark = pytest.mark.filterwarnings("error::afield.AfieldWarning")

PAPER = {"C1": 10.0, "C2": 1.0, "lambda1": 1.0, "lambda2": 10.0, "preprocess": None}


@pytest.mark.parametrize("top_k", [1, 4, 1000, None])
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_scores_are_the_weighted_mean_of_the_top_exemplars(top_k, loss):
    sample = shifted_blobs(3, rows=15, target_rows=20)
    model = LowRankExemplarClassifier(**PAPER, top_k=top_k, loss=loss).fit(sample.X, sample.y, sample.domain)
    scores, means = sample.new_X @ model.coef_.T + model.intercept_, []
    for label in range(3):
        is_member = sample.y[model.exemplar_indices_] == label
        own = scores[:, is_member] if loss == "squared" else expit(scores[:, is_member])
        weights = model.exemplar_weights_[is_member] * ((-own).argsort().argsort() < (top_k or 10))
        means.append(np.average(own, weights=weights, axis=1))
    expected = np.transpose(means if loss == "squared" else logit(means))
    np.testing.assert_allclose(model.decision_function(sample.new_X), model.predictor_.weights * expected, atol=1e-6)


def test_saturated_probabilities_still_rank_the_classes():
    bank = Bank(None, np.array([[900.0], [800.0], [1000.0], [950.0]]), np.zeros(4))
    fused = Exemplars((bank,), (np.arange(2), np.arange(2, 4)), np.zeros(4), 2, True).scores(np.array([[1.0], [-1.0]]))
    np.testing.assert_allclose(fused, np.array([[800, 950], [-800, -950]]) + np.log(2) * np.array([[1], [-1]]))


def test_exemplar_weights_match_equation_13():
    sample = shifted_blobs(3, rows=10, target_rows=25)
    order = np.random.default_rng(0).permutation(len(sample.X))
    X, y, domain = sample.X[order], sample.y[order], sample.domain[order]
    model = LowRankExemplarClassifier(**PAPER).fit(X, y, domain)
    np.testing.assert_array_equal(model.exemplar_indices_, np.flatnonzero(domain >= 0))
    width, target, labels = np.median(pdist(X, "sqeuclidean")), X[domain < 0], y[domain >= 0]

    def mean_kernel(A, B):
        return np.exp(-cdist(A, B, "sqeuclidean") / width).mean()

    for label in range(3):
        positives, negatives = X[domain >= 0][labels == label], X[domain >= 0][labels != label]
        sets = [np.vstack([np.tile(row, (len(positives), 1)), negatives]) for row in positives]
        d = np.array([mean_kernel(S, S) - 2 * mean_kernel(S, target) + mean_kernel(target, target) for S in sets])
        np.testing.assert_allclose(model.exemplar_weights_[labels == label], np.exp(-d / np.median(d)))


@pytest.mark.parametrize(("planted", "features"), [(1, 30), (3, 30), (3, 4)])
def test_planted_domains_are_read_from_the_likelihoods(planted, features):
    rng = np.random.default_rng(0)
    y, domain = np.arange(240) % 2, np.arange(240) // 2 % planted
    X = 6 * np.eye(features)[domain] + 4 * np.eye(features)[-1] * y[:, None] + rng.normal(size=(240, features)) * 0.7
    X = X @ np.linalg.qr(rng.normal(size=(features, features)))[0]
    found = LowRankExemplarClassifier().fit(X, y).findings_.latent_domains
    assert [latent.label for latent in found] == [0, 1]
    assert all(adjusted_rand_score(domain[latent.rows], latent.domains) > 0.9 for latent in found)


def test_likelihoods_are_each_exemplars_probability_of_each_row():
    sample = shifted_blobs(rows=10)
    X, y, domain = sample.X[::-1], sample.y[::-1], sample.domain[::-1]
    model = LowRankExemplarClassifier(**PAPER).fit(X, y, domain)
    for latent in model.latent_domains_:
        own = np.isin(model.exemplar_indices_, latent.rows)
        assert (y[latent.rows] == latent.label).all()
        np.testing.assert_allclose(
            latent.likelihoods, expit(X[latent.rows] @ model.coef_[own].T + model.intercept_[own])
        )


def test_defaults_ignore_each_columns_units_and_leave_the_input_alone():
    sample = shifted_blobs(3)
    X, y = sample.source
    X.flags.writeable = False
    units = 10.0 ** np.arange(-4, 4)
    plain = LowRankExemplarClassifier().fit(X, y).predict_proba(sample.new_X)
    changed = LowRankExemplarClassifier().fit(X * units + 273, y).predict_proba(sample.new_X * units + 273)
    np.testing.assert_allclose(plain, changed, atol=1e-5)


def test_dense_equals_sparse_and_survives_saving(tmp_path):
    y = np.arange(1100) % 2
    words = sparse.random_array((1100, 600), density=0.02, rng=0).toarray()
    words[np.arange(1100), 10 * y + np.arange(1100) // 2 % 10] = 1
    model = afield.fit(sparse.csr_array(words[:1050]), label=y[:1050], method="exemplars", keep_source_rows=True)
    model.save(tmp_path / "model.afield")
    proba = np.asarray(afield.load(tmp_path / "model.afield").predict_proba(sparse.csr_array(words[1050:])))
    from_dense = LowRankExemplarClassifier(n_jobs=1).fit(words[:1050], y[:1050])
    np.testing.assert_allclose(proba, from_dense.predict_proba(words[1050:]), atol=1e-6)
    assert np.mean(proba.argmax(axis=1) == y[1050:]) > 0.9


@pytest.mark.parametrize(
    ("data", "least"),
    [
        (make_circles(600, noise=0.1, factor=0.4, random_state=0), 0.97),
        (make_blobs(600, centers=[[0], [4], [8], [12]], random_state=0), 0.9),
        (make_blobs(1600, 20, centers=100, cluster_std=3, random_state=0), 0.97),
    ],
    ids=["rings", "one feature", "100 classes"],
)
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_defaults_suit_ordinary_tables(data, least, loss):
    X, y = data
    assert LowRankExemplarClassifier(loss=loss).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > least


@pytest.mark.parametrize("method", ["exemplars", "dam"])
@pytest.mark.parametrize("signal", [0.0, 0.7])
def test_probabilities_of_a_rare_outcome_are_near_the_true_ones(method, signal):
    X, y, truth = rare_outcome(2000, signal)
    proba = afield.fit(X[:1500], y[:1500], target=X[1500:], method=method).predict_proba(X[1500:])[:, 1]
    # This is the Brier score's excess over the best possible, as a share of a constant's score.
    assert np.mean((proba - truth[1500:]) ** 2) < 0.05 * y.var()


def test_a_histogram_is_taken_by_its_square_roots_in_any_unit():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    counts = rng.poisson(rng.gamma(4, size=(2, 40))[y]).astype(float)
    model = LowRankExemplarClassifier().fit(counts[:100], y[:100])
    scaled = model.predictor_.scaling.apply(counts)
    np.testing.assert_allclose(scaled / scaled.max(), np.sqrt(counts / counts.max()))
    in_thousands = LowRankExemplarClassifier().fit(counts[:100] / 1000, y[:100])
    np.testing.assert_allclose(in_thousands.predict_proba(counts / 1000), model.predict_proba(counts), atol=1e-5)
    assert model.score(counts[100:], y[100:]) > 0.95


def test_a_small_class_is_found_without_swamping_the_large_one():
    X, y = make_classification(3000, 10, n_informative=5, weights=[0.9], random_state=0)
    predicted = LowRankExemplarClassifier().fit(X[:1500], y[:1500]).predict(X[1500:])
    assert np.mean(predicted == y[1500:]) > 0.94
    assert recall_score(y[1500:], predicted) > 0.6


@pytest.mark.parametrize("rare", [1, 2])
@pytest.mark.parametrize("features", [3, 30])
def test_a_class_of_one_or_two_rows_is_predicted_near_them(rare, features):
    X, y = make_blobs([700, 700, 50], features, centers=8 * np.eye(features)[:3], shuffle=False, random_state=0)
    X = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(features, features)))[0]
    predicted = LowRankExemplarClassifier().fit(X[: 1400 + rare], y[: 1400 + rare]).predict(X)
    assert np.mean(predicted[:1400] == y[:1400]) > 0.99
    assert np.mean(predicted[1402:] == 2) > 0.4 * rare


def test_probabilities_are_calibrated_on_fresh_wide_rows():
    X, y = make_classification(2200, 300, n_informative=20, n_clusters_per_class=1, class_sep=1.5, random_state=0)
    proba = LowRankExemplarClassifier().fit(X[:200], y[:200]).predict_proba(X[200:])
    assert proba.max(axis=1).mean() == pytest.approx(np.mean(proba.argmax(axis=1) == y[200:]), abs=0.08)


@pytest.mark.parametrize("preprocess", ["auto", None])
def test_a_class_with_no_source_row_is_never_predicted(preprocess):
    sample = shifted_blobs()
    problem = build_problem(*sample.source, target=sample.target)
    problem = replace(problem, classes=np.arange(3), labels=2 * problem.labels)
    model = LowRankExemplarClassifier(**PAPER | {"preprocess": preprocess}).fit_problem(problem)
    assert model.predict_proba(sample.new_X)[:, 1].max() < 1e-6


def test_large_classes_are_cut_first_and_every_block_sees_every_class():
    labels = np.repeat(np.arange(4), [35_000, 4000, 700, 1])
    chosen = balanced_sample(labels, 6000, np.random.default_rng(0))
    assert [len(rows) for rows in chosen] == [2649, 2649, 700, 1]
    blocks = deal_blocks(chosen, 1000)
    exemplars = np.concatenate([block.rows[block.is_exemplar] for block in blocks])
    np.testing.assert_array_equal(np.sort(exemplars), np.sort(np.concatenate(chosen)))
    assert all(set(labels[block.rows]) == {0, 1, 2, 3} and len(block.rows) < 1010 for block in blocks)


def test_sampled_negatives_stand_for_the_rest():
    X, y = shifted_blobs(features=3, rows=200).source
    plain = PAPER | {"lambda1": 0, "C2": 0.1}
    whole, part = (LowRankExemplarClassifier(**plain, max_exemplars=most).fit(X, y) for most in (None, 100))
    assert len(part.exemplar_indices_) == 100
    assert np.abs(part.intercept_ - whole.intercept_[part.exemplar_indices_]).mean() < 0.1


def test_an_exact_solve_that_would_not_fit_in_memory_is_refused_but_the_squared_loss_takes_it():
    sample = shifted_blobs(features=4, rows=8000, shift=0)
    model = LowRankExemplarClassifier(C2=0.01, C1=10, top_k=None, preprocess=None, max_exemplars=None)
    with pytest.raises(InputError, match="max_exemplars"):
        model.fit(*sample.source)
    model.set_params(loss="squared").fit(*sample.source)
    assert len(model.exemplar_indices_) == 16_000
    assert sample.accuracy(model) > sample.accuracy(LinearSVC().fit(*sample.source)) - 0.02


@pytest.mark.parametrize(
    "bad",
    [
        {"C1": 0},
        {"C2": -1},
        {"lambda1": np.nan},
        {"top_k": 0},
        {"top_k": 2.5},
        {"loss": "hinge"},
        {"solver": "sgd"},
        {"preprocess": "scale"},
        {"max_exemplars": "many"},
        {"random_state": "x"},
        {"n_jobs": 0},
    ],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        LowRankExemplarClassifier(**bad).fit(*shifted_blobs(rows=10).source)


def test_exemplars_beat_a_linear_svm_across_photo_domains(shared_data):
    file = np.load(shared_data / "office_caltech_resnet50_stage3.npz")
    X, y, is_source = file["X"], file["y"], np.isin(file["domain"], ["dslr", "webcam"])
    ours = LowRankExemplarClassifier().fit(X[is_source], y[is_source])
    svm = LinearSVC(dual=True, random_state=0, tol=0.1).fit(X[is_source], y[is_source])
    assert ours.score(X[~is_source], y[~is_source]) > svm.score(X[~is_source], y[~is_source])


def test_counts_from_the_overhead_camera_do_better_as_a_histogram(shared_data):
    file = np.load(shared_data / "ixmas_dt_bow.npz")
    X, y, is_target = file["X"], file["y"], file["domain"] == "cam4"
    default, by_column = (
        LowRankExemplarClassifier(histogram=each).fit(X[~is_target], y[~is_target]).score(X[is_target], y[is_target])
        for each in (None, False)
    )
    assert default > max(by_column, 0.6)
