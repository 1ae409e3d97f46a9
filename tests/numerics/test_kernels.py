import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from afield.numerics import matrices
from afield.numerics.gram import gram
from afield.numerics.kernels import draw_frequencies, inner_products, random_features, rbf, spread_width
from afield.numerics.nystroem import Nystroem
from afield.predictors.linear import RandomFeatures


def rows_with_common_and_rare_columns(count, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, 60)) * (rng.uniform(size=(count, 60)) < np.geomspace(0.9, 0.01, 60))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_kernel_matrices_match_their_definitions(store, monkeypatch):
    monkeypatch.setattr(matrices, "BATCH_ENTRIES", 2000)
    A, B = rows_with_common_and_rare_columns(90, 0), rows_with_common_and_rare_columns(70, 1)
    expected = np.exp(-cdist(A, B, "sqeuclidean") / 7)
    np.testing.assert_allclose(inner_products(store(A), store(B)), A @ B.T, atol=1e-12)
    np.testing.assert_allclose(rbf(store(A), store(B), 7), expected, atol=1e-12)
    np.testing.assert_allclose(rbf(store(A), B, 7), expected, atol=1e-12)
    np.testing.assert_allclose(gram(store(A), store(B), None), A @ B.T, atol=1e-5)
    np.testing.assert_allclose(gram(store(A), store(B), 7), expected, atol=1e-5)
    assert spread_width(store(A)) == pytest.approx(cdist(A, A, "sqeuclidean").mean())


def test_rows_that_are_all_alike_have_a_width_of_one():
    assert spread_width(np.full((5, 3), 0.1)) == 1


def test_landmark_and_random_features_approximate_the_kernel():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    for features in (Nystroem(X[:150], 6, 1e-5).features(X), random_features(X, draw_frequencies(3, 4000, 6, rng))):
        assert np.abs(features @ features.T - np.exp(-cdist(X, X, "sqeuclidean") / 6)).mean() < 0.01


def test_two_classes_score_by_one_cosine_as_by_a_cosine_and_a_sine():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 3))
    frequencies = rng.normal(size=(3, 50))
    waves = np.hstack([np.cos(X @ frequencies), np.sin(X @ frequencies)]) / np.sqrt(50)
    for weights in (np.outer(rng.normal(size=100), [-1, 1]), rng.normal(size=(100, 2))):
        scores = RandomFeatures(frequencies, weights, np.ones(2)).scores(X)
        np.testing.assert_allclose(scores, waves @ weights + 1, atol=1e-5)
