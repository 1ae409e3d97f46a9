"""Bounded samples of rows, and folds that hold out whole domains."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.numerics.sampling import sample_positions
from afield.problem.problem import Problem

FEWEST_TARGET_ROWS = 20  # weights learnt from fewer say too much of single rows
DOMAIN_FOLDS = 3

Folds: TypeAlias = list[tuple[Array, Array]]


def balanced_sample(labels: Array, most: int, rng: np.random.Generator) -> list[Array]:
    """Each present class's chosen rows, shuffled: about `most` in all, with large classes cut first."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    counts = np.unique(labels, return_counts=True)[1]
    ascending = np.sort(counts)
    # The quota if the i smallest classes are kept whole and the others share what is left. The largest is feasible.
    quotas = (most - np.cumsum(ascending) + ascending) // np.arange(len(counts), 0, -1)
    return [rows[: max(1, quotas.max())] for rows in np.split(order, np.cumsum(counts)[:-1])]


def sample_source(problem: Problem, most: int, rng: np.random.Generator) -> Problem:
    """The problem with at most about `most` source rows, in memory, whose weights average 1.

    Large classes are thinned first, so that a rare one keeps its rows; the weights restore the class shares.
    """
    if not len(problem.labels):
        return problem
    sizes = np.bincount(problem.labels, minlength=len(problem.classes))
    # Each class is owed at least half of an equal share, and the rest is in proportion.
    fewest = most / 2 / np.count_nonzero(sizes)
    quotas = np.minimum(sizes, np.ceil(np.maximum(fewest, most * sizes / sizes.sum()))).astype(int)
    members = np.split(np.argsort(problem.labels, kind="stable"), np.cumsum(sizes)[:-1])
    kept = [
        own[sample_positions(len(own), quota, rng, stable=True)] for own, quota in zip(members, quotas, strict=True)
    ]
    rows = np.sort(np.concatenate(kept))
    labels = problem.labels[rows]
    weights = problem.weights[rows] * sizes[labels] / quotas[labels]
    return replace(
        problem,
        source=problem.source_rows.take(rows),
        labels=labels,
        weights=weights / weights.mean(),
        domains=problem.domains[rows],
        source_positions=problem.source_positions[rows],
        people=None if problem.people is None else problem.people[rows],
    )


def domain_folds(
    X: Matrix, labels: Array, domains: Array, rng: np.random.Generator, people: Array | None = None
) -> Folds:
    """(training rows, held-out rows) pairs that split no domain and no person. A held-out row's class is trained on.

    Random folds reward a model that memorises its domains. Where the given domains leave few rows to score, as one
    domain does, regions of the features stand in for them.
    """
    folds = _folds(labels, _by_person(domains, people))
    if 2 * sum(len(held) for _, held in folds) >= len(labels):
        return folds
    return _folds(labels, _by_person(_latent_domains(X, rng), people))


def _latent_domains(X: Matrix, rng: np.random.Generator) -> Array:
    """Regions with about equal numbers of rows, from halving each in turn across a direction in which it is wide."""
    regions = np.zeros(X.shape[0], dtype=int)
    for _ in range(constants.LATENT_HALVINGS):
        halves = np.zeros(len(regions), dtype=int)
        for region in np.unique(regions):
            rows = np.flatnonzero(regions == region)
            own = X[rows]
            signs = rng.standard_normal(len(rows))
            places = own @ ((signs - signs.mean()).astype(X.dtype) @ own)
            halves[rows] = places > np.median(places)
        regions = 2 * regions + halves
    return regions


def _by_person(domains: Array, people: Array | None) -> Array:
    """Each row in the domain of its person's first row."""
    if people is None:
        return domains
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    return domains[first][person]


def _folds(labels: Array, domains: Array) -> Folds:
    """Deal the domains, largest first, to the fold that has fewest rows."""
    _, domains, sizes = np.unique(domains, return_inverse=True, return_counts=True)
    filled = np.zeros(DOMAIN_FOLDS)
    fold_of = np.zeros(len(sizes), dtype=int)
    for domain in np.argsort(-sizes, kind="stable"):
        fold_of[domain] = filled.argmin()
        filled[fold_of[domain]] += sizes[domain]
    folds = []
    for fold in range(DOMAIN_FOLDS):
        is_held = fold_of[domains] == fold
        taught = np.unique(labels[~is_held])
        held = np.flatnonzero(is_held & np.isin(labels, taught))
        if len(held) and len(taught) > 1:
            folds.append((np.flatnonzero(~is_held), held))
    return folds
