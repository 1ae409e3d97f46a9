"""Two ways to discover latent domains.

Constrained clustering is from Hoffman, Kulis, Darrell and Saenko (ECCV 2012), and reshaping from Gong, Grauman and
Sha (NIPS 2013).
"""

import warnings

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from afield.arrays import Array, Matrix
from afield.numerics.counts import CountMatcher
from afield.numerics.kernels import squared_distances
from afield.numerics.matrices import column_means, dense, is_sparse

CLUSTERING_STARTS = 4
# The objective falls at every round, so stopping early leaves a valid clustering.
CLUSTERING_ROUNDS = 30
RESHAPING_STARTS = 6
# How sharply rows are assigned at each step of a climb, in standard deviations of the gradient.
CLIMB_SHARPNESS = np.geomspace(1, 10, 20)
# No domain is smaller than this share of an equal one: a few outliers would be far from everything else.
LEAST_SIZE = 1 / 3


def kmeans(X: Matrix, count: int, rng: np.random.Generator) -> Array:
    """Each row's cluster, in range(count). Clusters stay empty if there are too few distinct rows."""
    if is_sparse(X):  # KMeans takes only 32-bit indices, which this constructor chooses
        X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
    clusters = KMeans(min(count, X.shape[0]), n_init=1, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clusters.fit_predict(X)


def cluster_domains(X: Matrix, labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Each row's domain, by the best of a few starts at minimising::

        sum over rows of |x - its local mean|^2 + sum over local means of |local mean - its domain's mean|^2

    Each class has `count` local means, one in each domain.
    """
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    classes = [X[rows].astype(np.float64) for rows in members]
    found = min((_alternate(classes, count, rng) for _ in range(CLUSTERING_STARTS)), key=lambda result: result[0])[1]
    domains = np.empty(len(labels), dtype=int)
    domains[np.concatenate(members)] = found
    return domains


def _alternate(classes: list[Matrix], count: int, rng: np.random.Generator) -> tuple[float, Array]:
    # Entry [c, s] is class c's local mean in domain s. An empty cluster starts at its class's mean.
    local = np.array([_anchored_means(X, kmeans(X, count, rng), count, column_means(X)) for X in classes])
    centres = local[rng.integers(len(classes))].copy()
    domains = np.zeros(0)
    for _ in range(CLUSTERING_ROUNDS):
        for means in local:
            means[:] = means[linear_sum_assignment(squared_distances(centres, means))[1]]
        centres = local.mean(axis=0)
        distances = [squared_distances(X, means) for X, means in zip(classes, local, strict=True)]
        nearest = [to_means.argmin(axis=1) for to_means in distances]
        cost = sum(to_means.min(axis=1).sum() for to_means in distances) + ((local - centres) ** 2).sum()
        before = domains
        domains = np.concatenate(nearest)
        if np.array_equal(before, domains):
            break
        local = np.array([_anchored_means(X, own, count, centres) for X, own in zip(classes, nearest, strict=True)])
    return float(cost), domains


def _anchored_means(X: Matrix, clusters: Array, count: int, anchors: Array) -> Array:
    """Each cluster's mean, with its anchor counted as one more row."""
    members = np.eye(count, dtype=X.dtype)[clusters]
    return (dense(members.T @ X) + anchors) / (members.sum(axis=0)[:, None] + 1)


def distinctness(K: Array, memberships: Array) -> float:
    """The sum of squared MMDs between all pairs of domains, given (n, S) memberships and the kernel matrix."""
    shares = memberships / memberships.sum(axis=0)
    products = shares.T @ K @ shares
    return float(len(products) * products.trace() - products.sum())


def reshape_domains(K: Array, labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Each row's domain, such that `distinctness` is high and every domain has the overall class shares."""
    labels = np.unique(labels, return_inverse=True)[1]
    one_hot = np.eye(labels.max() + 1, dtype=K.dtype)[labels]
    # Taking out the class means changes no MMD between domains with equal class shares.
    for _ in range(2):
        K = (K - one_hot @ (one_hot.T @ K / one_hot.sum(axis=0)[:, None])).T
    best = max(
        (_climb(K, labels, count, rng) for _ in range(RESHAPING_STARTS)), key=lambda found: distinctness(K, found)
    )
    return _rounded(best, labels)


def _climb(K: Array, labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Soft (n, S) memberships. Each step follows the gradient, then restores the class shares by iterative scaling."""
    memberships = rng.dirichlet(np.ones(count), len(labels))
    for sharpness in CLIMB_SHARPNESS:
        shares = (memberships / memberships.sum(axis=0)).astype(K.dtype)
        products = K @ shares
        # A domain's size follows the number of rows nearest to its mean.
        nearest = (2 * products - np.einsum("ij,ij->j", shares, products)).argmax(axis=1)
        sizes = np.maximum(np.bincount(nearest, minlength=count) / len(labels), LEAST_SIZE / count)
        gradient = (products - products.mean(axis=1, keepdims=True)) / sizes
        matcher = CountMatcher(labels, np.outer(np.bincount(labels), sizes / sizes.sum()))
        memberships = matcher.match(sharpness * gradient / (gradient.std() + 1e-30), 20)
    return memberships


def _rounded(memberships: Array, labels: Array) -> Array:
    """The nearest whole assignment in which each class is split among the domains in the same proportions."""
    edges = np.cumsum(memberships.mean(axis=0))[:-1]
    domains = np.empty(len(labels), dtype=int)
    for label in range(labels.max() + 1):
        rows = np.flatnonzero(labels == label)
        places = np.searchsorted(edges, (np.arange(len(rows)) + 0.5) / len(rows))
        domains[rows] = places[linear_sum_assignment(memberships[rows][:, places], maximize=True)[1]]
    return domains
