"""Bounded samples of rows, and folds that hold out whole domains."""

from dataclasses import replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.kernels import squared_distances
from afield.problem.partitions import is_remote
from afield.problem.problem import Problem

FEWEST_TARGET_ROWS = 20  # weights learnt from fewer say too much of single rows
FOLDS = 3
LATENT_DOMAINS = 50  # in each class


def sample_rows(X: Matrix, count: int, rng: np.random.Generator) -> Matrix:
    """At most `count` of the rows, in their order."""
    return X if X.shape[0] <= count else X[np.sort(rng.choice(X.shape[0], count, replace=False))]


def sample_source(problem: Problem, most: int, rng: np.random.Generator) -> Problem:
    """The problem with at most about `most` source rows, in memory, whose weights average 1.

    Large classes are thinned first, so that a rare one keeps its rows; the weights restore the class shares.
    """
    sizes = np.bincount(problem.labels, minlength=len(problem.classes))
    if sizes.sum() <= most:
        source = problem.source[np.arange(sizes.sum())] if is_remote(problem.source) else problem.source
        return replace(problem, source=source, weights=problem.weights / problem.weights.mean())
    quotas = np.minimum(sizes, np.ceil(most * (sizes / sizes.sum() + (sizes > 0) / np.count_nonzero(sizes)) / 2))
    quotas = quotas.astype(int)
    members = np.split(np.argsort(problem.labels, kind="stable"), np.cumsum(sizes)[:-1])
    rows = np.sort(np.concatenate([rng.choice(*pair, replace=False) for pair in zip(members, quotas, strict=True)]))
    labels = problem.labels[rows]
    weights = problem.weights[rows] * sizes[labels] / quotas[labels]
    return replace(
        problem,
        source=problem.source[rows],
        labels=labels,
        weights=weights / weights.mean(),
        domains=problem.domains[rows],
        source_positions=problem.source_positions[rows],
    )


def domain_folds(X: Matrix, labels: Array, domains: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """(training rows, held-out rows) pairs that never split a domain. A held-out row's class is always trained on.

    Random folds reward a model that memorises its domains. Where the given domains leave few rows to score, as one
    domain does, the neighbourhoods of random rows of each class stand in for them.
    """
    folds = _folds(labels, domains)
    if 2 * sum(len(held) for _, held in folds) >= len(labels):
        return folds
    latent = np.zeros(len(labels), dtype=int)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        anchors = rng.choice(rows, min(len(rows), LATENT_DOMAINS), replace=False)
        latent[rows] = label * LATENT_DOMAINS + squared_distances(X[rows], X[anchors]).argmin(axis=1)
    return _folds(labels, latent, labels)


def _folds(labels: Array, domains: Array, strata: Array | None = None) -> list[tuple[Array, Array]]:
    """Deal the domains, largest first, to the fold that has fewest rows of their stratum."""
    _, first, domains, sizes = np.unique(domains, return_index=True, return_inverse=True, return_counts=True)
    stratum = np.zeros(len(sizes), dtype=int) if strata is None else strata[first]
    filled, fold_of = np.zeros((stratum.max() + 1, FOLDS)), np.zeros(len(sizes), dtype=int)
    for domain in np.argsort(-sizes, kind="stable"):
        fold_of[domain] = filled[stratum[domain]].argmin()
        filled[stratum[domain], fold_of[domain]] += sizes[domain]
    folds = []
    for fold in range(FOLDS):
        is_held = fold_of[domains] == fold
        taught = np.unique(labels[~is_held])
        held = np.flatnonzero(is_held & np.isin(labels, taught))
        if len(held) and len(taught) > 1:
            folds.append((np.flatnonzero(~is_held), held))
    return folds
