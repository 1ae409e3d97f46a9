from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from samples import shifted_blobs
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.svm import SVC

import afield
from afield import InputError
from afield.baselines import LatentDomainSVM, SubcategorySVM, UndoBiasSVM
from afield.learners.baselines import latent_domains
from afield.learners.baselines.base import LabelledRows
from afield.learners.baselines.discovery import distinctness
from afield.learners.baselines.undo_bias import undo_bias
from afield.predictors.base import SOURCE_ROWS


def planted(sizes=(60, 60, 60), classes=2, seed=0):
    """Domains far apart, in each of which a different direction tells the classes apart."""
    rng = np.random.default_rng(seed)
    domain = np.repeat(np.arange(len(sizes)), sizes)
    y = np.arange(len(domain)) % classes
    X = 0.5 * rng.normal(size=(len(y), 5))
    X[:, :3] += 8 * np.eye(3)[domain]
    angles = 2 * np.pi * (y / classes + domain / 3)
    X[:, 3:] += 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    return X, y, domain


def hinge(scores):
    return cp.pos(1 - scores)


def test_undo_bias_matches_its_primal():
    sample = shifted_blobs(3, 4, sources=3, rows=20)
    (X, y), domain = sample.source, sample.domain[sample.domain >= 0]
    domain[y == 0] %= 2  # the last domain lacks a class
    found = undo_bias(LabelledRows(X, y, np.ones(len(y)), domain, 3), C1=0.3, C2=2, bias_penalty=0.5)
    calibrated = UndoBiasSVM(C1=0.3, C2=2, bias_penalty=0.5, preprocess=None).fit(X, y, domain).predictor_
    assert np.corrcoef(found.weights.ravel(), calibrated.weights.ravel())[0, 1] > 0.999
    for label in range(3):
        signs = np.where(y == label, 1, -1)
        w, deltas, intercepts = cp.Variable(4), cp.Variable((3, 4)), cp.Variable(4)
        own = X @ w + cp.sum(cp.multiply(X, deltas[domain]), axis=1) + intercepts[domain]
        losses = 0.3 * hinge(cp.multiply(signs, X @ w + intercepts[3])) + 2 * hinge(cp.multiply(signs, own))
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 0.25 * cp.sum_squares(deltas) + cp.sum(losses))).solve()
        np.testing.assert_allclose(found.weights[:, label], w.value, atol=0.03)


def test_subcategory_svms_match_their_primal():
    X, y = shifted_blobs(3, 4, rows=30).source
    model = SubcategorySVM(2, C=0.5, preprocess=None).fit(X, y)
    parts = model.predictor_.parts[0].parts
    for label in range(3):
        W, b = cp.Variable((4, 2)), cp.Variable((1, 2))
        scores, is_own = X @ W + np.ones((len(X), 1)) @ b, y == label
        own = cp.sum(cp.multiply(scores[is_own], np.eye(2)[model.subcategories_[is_own]]), axis=1)
        objective = cp.sum_squares(W) / 2 + 0.5 * (cp.sum(hinge(own)) + cp.sum(hinge(-cp.max(scores[~is_own], axis=1))))
        best = cp.Problem(cp.Minimize(objective)).solve()
        W.value = np.column_stack([part.weights[:, label] for part in parts])
        b.value = np.array([[part.intercept[label] for part in parts]])
        assert objective.value == pytest.approx(best, rel=0.025)


def test_subcategories_recover_planted_clusters_that_defeat_one_svm():
    X, y, domain = planted()
    model = SubcategorySVM(3, preprocess=None).fit(X, y)
    assert all(adjusted_rand_score(domain[y == label], model.subcategories_[y == label]) == 1 for label in (0, 1))
    fresh = planted(seed=1)[:2]
    assert model.score(*fresh) > 0.97
    assert SVC(kernel="linear").fit(X, y).score(*fresh) < 0.8


@pytest.mark.parametrize("discovery", ["reshape", "cluster"])
@pytest.mark.parametrize("sizes", [(60, 60, 60), (120, 60, 30)])
def test_planted_domains_and_their_number_are_recovered(discovery, sizes):
    X, y, domain = planted(sizes, classes=3)
    model = LatentDomainSVM(discovery, preprocess=None).fit(X, y)
    assert model.n_domains_ == 3
    assert adjusted_rand_score(domain, model.domains_) > 0.95
    assert model.score(*planted(sizes, classes=3, seed=1)[:2]) > 0.95


def test_rows_beyond_the_sample_go_to_their_domain(monkeypatch):
    monkeypatch.setattr(latent_domains, "DISCOVERY_ROWS", 60)
    X, y, domain = planted()
    model = LatentDomainSVM("cluster", n_domains=3, preprocess=None).fit(X, y)
    assert adjusted_rand_score(domain, model.domains_) > 0.9


def test_reshaping_keeps_the_class_shares_where_clusters_would_follow_the_classes():
    X, y = shifted_blobs(3, rows=90).source
    counts = np.zeros((2, 3))
    np.add.at(counts, (LatentDomainSVM(n_domains=2).fit(X, y).domains_, y), 1)
    assert counts.min() > 5
    assert np.ptp(counts, axis=1).max() == 0


def test_distinctness_is_the_sum_of_squared_mmds():
    X, _, domain = planted((8, 5, 7))
    K = np.exp(-cdist(X, X, "sqeuclidean") / 50)
    means = np.array([[K[domain == a][:, domain == b].mean() for a in range(3)] for b in range(3)])
    literal = sum(means[a, a] + means[b, b] - 2 * means[a, b] for a, b in combinations(range(3), 2))
    assert distinctness(K, np.eye(3)[domain]) == pytest.approx(literal)


@pytest.mark.parametrize("nearest", [0, 1, 2])
def test_match_is_the_svm_of_the_domain_nearest_to_the_target(nearest):
    X, y, domain = planted()
    target = planted(seed=1)[0][domain == nearest]
    model = LatentDomainSVM(fusion="match", n_domains=3, C=0.1, preprocess=None)
    model.fit(np.vstack([X, target]), np.r_[y, np.full(60, -1)], np.r_[0 * y, np.full(60, -1)])
    svm = SVC(kernel="linear", C=0.1).fit(X[domain == nearest], y[domain == nearest])
    np.testing.assert_allclose(model.predictor_.parts[0].parts[0].weights[:, 1], svm.coef_[0], atol=0.02)


@pytest.mark.parametrize("method", ["undo-bias", "subcategory", "latent-domains", LatentDomainSVM("cluster")])
def test_each_fits_sparse_rows_by_name_and_is_saved(method, tmp_path):
    y = np.arange(200) % 2
    words = sparse.random_array((200, 400), density=0.01, rng=0).toarray()
    words[np.arange(200), y] = 2
    X = sparse.csr_array(words)
    afield.fit(X[:150], label=y[:150], domain=np.arange(150) % 3, method=method).save(tmp_path / "model.afield")
    assert np.mean(np.asarray(afield.load(tmp_path / "model.afield").predict(X[150:])) == y[150:]) > 0.95


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (LatentDomainSVM(fusion="match"), "target"),
        (LatentDomainSVM(discovery="kmeans"), "discovery"),
        (LatentDomainSVM(n_domains=500), "n_domains"),
        (SubcategorySVM(0), "n_subcategories"),
        (UndoBiasSVM(bias_penalty=0), "bias_penalty"),
    ],
)
def test_bad_parameters_are_named(estimator, cause):
    with pytest.raises(InputError, match=cause):
        estimator.fit(*planted()[:2])


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("estimator", [SubcategorySVM(), LatentDomainSVM("cluster", n_domains=3)], ids=str)
def test_a_part_is_a_near_copy_of_a_stray_row_only_on_request_and_the_model_says_so(estimator, keep):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = rng.normal(size=(120, 300)) + 2 * rng.normal(size=(2, 300))[np.arange(120) // 60]
    X[0] = 8 * rng.normal(size=300)
    model = clone(estimator).set_params(keep_source_rows=keep, preprocess=None).fit(X, y)
    mixture = model.predictor_.parts[0]
    planes = [*mixture.parts, mixture.gate] if hasattr(mixture, "gate") else mixture.parts
    weights = np.hstack([plane.weights for plane in planes]).T
    likeness = cosine_similarity(weights, X[:1]).max()
    assert (likeness > 0.8) == keep
    assert model.predictor_.holds() == ({SOURCE_ROWS} if keep else set())
