"""Latent domains by reshaping (Gong, Grauman and Sha, NIPS 2013)."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from afield.arrays import Array
from afield.numerics.counts import CountMatcher

STARTS = 6
# How sharply rows are assigned at each step of a climb, in standard deviations of the gradient.
SHARPNESS = np.geomspace(1, 10, 20)
# No domain is smaller than this share of an equal one: a few outliers would be far from everything else.
LEAST_SIZE = 1 / 3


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
    best = max((_climb(K, labels, count, rng) for _ in range(STARTS)), key=lambda found: distinctness(K, found))
    return _rounded(best, labels)


def _climb(K: Array, labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Soft (n, S) memberships. Each step follows the gradient, then restores the class shares by iterative scaling."""
    memberships = rng.dirichlet(np.ones(count), len(labels))
    for sharpness in SHARPNESS:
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
