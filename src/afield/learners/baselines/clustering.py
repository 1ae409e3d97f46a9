"""Latent domains by constrained clustering (Hoffman et al., ECCV 2012), and the k-means beneath it."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import kmeans_plusplus

from afield.arrays import Array, Matrix
from afield.numerics.kernels import squared_distances
from afield.numerics.matrices import column_means, dense

STARTS = 4
# Both alternations lower their objective at every round, so stopping early leaves a valid clustering.
ROUNDS = 30


def kmeans(X: Matrix, count: int, rng: np.random.Generator) -> Array:
    """Each row's cluster, in range(count). Clusters stay empty if there are too few distinct rows."""
    means = kmeans_plusplus(X, min(count, X.shape[0]), random_state=int(rng.integers(2**31)))[0]
    clusters = np.full(X.shape[0], -1)
    for _ in range(ROUNDS):
        before, clusters = clusters, squared_distances(X, means).argmin(axis=1)
        if (before == clusters).all():
            break
        sums, sizes = _sums(X, clusters, len(means))
        means = np.where(sizes > 0, sums / np.maximum(sizes, 1), means)
    return clusters


def cluster_domains(X: Matrix, labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Each row's domain, by the best of a few starts at minimising

        sum over rows of |x - its local mean|^2 + sum over local means of |local mean - its domain's mean|^2

    Each class has `count` local means, one in each domain.
    """
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    classes = [X[rows].astype(np.float64) for rows in members]
    found = min((_alternate(classes, count, rng) for _ in range(STARTS)), key=lambda result: result[0])[1]
    domains = np.empty(len(labels), dtype=int)
    domains[np.concatenate(members)] = found
    return domains


def _alternate(classes: list[Matrix], count: int, rng: np.random.Generator) -> tuple[float, Array]:
    # Entry [c, s] is class c's local mean in domain s. An empty cluster starts at its class's mean.
    local = np.array([_pulled_means(X, kmeans(X, count, rng), count, column_means(X)) for X in classes])
    centres, domains = local[rng.integers(len(classes))].copy(), np.zeros(0)
    for _ in range(ROUNDS):
        for means in local:
            means[:] = means[linear_sum_assignment(squared_distances(centres, means))[1]]
        centres = local.mean(axis=0)
        distances = [squared_distances(X, means) for X, means in zip(classes, local, strict=True)]
        nearest = [to_means.argmin(axis=1) for to_means in distances]
        cost = sum(to_means.min(axis=1).sum() for to_means in distances) + ((local - centres) ** 2).sum()
        before, domains = domains, np.concatenate(nearest)
        if np.array_equal(before, domains):
            break
        local = np.array([_pulled_means(X, own, count, centres) for X, own in zip(classes, nearest, strict=True)])
    return float(cost), domains


def _pulled_means(X: Matrix, clusters: Array, count: int, anchors: Array) -> Array:
    """Each cluster's mean, with its anchor counted as one more row."""
    sums, sizes = _sums(X, clusters, count)
    return (sums + anchors) / (sizes + 1)


def _sums(X: Matrix, clusters: Array, count: int) -> tuple[Array, Array]:
    members = np.eye(count, dtype=X.dtype)[clusters]
    return dense(members.T @ X), members.sum(axis=0)[:, None]
