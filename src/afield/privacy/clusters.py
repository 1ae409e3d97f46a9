"""Cutting rows into groups of about one size, by their features alone.

The groups depend on the rows' values and never on their order, which may follow the labels. For the same reason
identical rows stay together.
"""

import numpy as np
import pandas as pd

from afield.arrays import Array, Matrix
from afield.learners.scaling import fit_scaling
from afield.numerics.kernels import squared_distances
from afield.numerics.matrices import batches, column_means, dense, is_sparse, unit_rows

COMPONENTS = 20
SAMPLE_ROWS = 20_000
POWER_STEPS = 8
ROUNDS = 6

# Rows move between groups only within blocks of about this many groups, which keeps the time nearly linear.
BLOCK_GROUPS = 150

# A cut leaves at least this share of the rows on each side, which bounds the depth by a multiple of log(rows).
LEAST_SIDE = 0.15


def similar_groups(X: Matrix, size: int, rng: np.random.Generator) -> Array:
    """(n,) group numbers from 0. Each group holds similar rows: from 0.7 to 1.4 times `size`, barring duplicates."""
    firsts, inverse, copies = _distinct_rows(X)
    distinct = X[firsts]
    points = _leading_components(fit_scaling(distinct, unit_length=X.shape[1] > COMPONENTS).apply(distinct), rng)
    least = _least_rows(size)
    blocks = _cut_repeatedly(points, copies, [np.arange(len(points))], BLOCK_GROUPS * least, rng)
    parts = [rows[part] for rows in blocks for part in _clusters(points[rows], copies[rows], least, rng)]
    return _numbered(parts)[inverse]


def random_groups(X: Matrix, size: int, rng: np.random.Generator) -> Array:
    """(n,) group numbers from 0, drawn at random, in sizes like those of `similar_groups`."""
    _, inverse, copies = _distinct_rows(X)
    places = rng.random((len(copies), 1))
    return _numbered(_cut_repeatedly(places, copies, [np.arange(len(copies))], _least_rows(size), rng))[inverse]


def _distinct_rows(X: Matrix) -> tuple[Array, Array, Array]:
    """One position for each distinct row, in an order that their values settle; which each row is; how many."""
    if is_sparse(X):
        keys = X @ np.random.default_rng(0).random(X.shape[1])
    else:
        keys = pd.util.hash_pandas_object(pd.DataFrame(X, copy=False), index=False).to_numpy()
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]


def _leading_components(X: Matrix, rng: np.random.Generator) -> Array:
    """The rows along their leading principal directions, found on a sample by subspace iteration."""
    if X.shape[1] <= COMPONENTS:
        return dense(X).astype(np.float64)
    sample = X[:: -(-X.shape[0] // SAMPLE_ROWS)]
    centre = column_means(sample)
    directions = rng.standard_normal((X.shape[1], COMPONENTS))
    for _ in range(POWER_STEPS):
        directions = np.linalg.qr(sample.T @ (sample @ directions - centre @ directions))[0]
    points = np.concatenate([X[part] @ directions for part in batches(X.shape[0], 1 if is_sparse(X) else X.shape[1])])
    # In many dimensions a row's direction says more about it than its length.
    return unit_rows(points - centre @ directions)


def _least_rows(size: int) -> int:
    """Groups from this size to twice this size have about `size` rows on average."""
    return max(1, round(0.7 * size))


def _clusters(points: Array, copies: Array, least: int, rng: np.random.Generator) -> list[Array]:
    """k-means with bounded sizes: each round moves rows to their nearest centre, then cuts the large groups."""
    parts = _cut_repeatedly(points, copies, [np.arange(len(points))], least, rng)
    for _ in range(ROUNDS):
        centres = np.array([copies[rows] @ points[rows] / copies[rows].sum() for rows in parts])
        distances = squared_distances(points, centres)
        nearest = distances.argmin(axis=1)
        sizes = np.bincount(nearest, copies, len(parts))
        # Small groups are dissolved one at a time, as the rows of one may save the next.
        for group in np.argsort(sizes, kind="stable")[:-1]:
            if sizes[group] < least:
                rows = np.flatnonzero(nearest == group)
                distances[:, group] = np.inf
                nearest[rows] = distances[rows].argmin(axis=1)
                np.add.at(sizes, nearest[rows], copies[rows])
        parts = [np.flatnonzero(nearest == group) for group in np.unique(nearest)]
        parts = _cut_repeatedly(points, copies, parts, least, rng)
    return parts


def _cut_repeatedly(
    points: Array, copies: Array, parts: list[Array], least: int, rng: np.random.Generator
) -> list[Array]:
    """The parts, each a list of rows, cut until none can give two of `least` rows."""
    pending, finished = list(parts), []
    while pending:
        rows = pending.pop()
        if sides := _cut(points[rows], copies[rows], least, rng):
            pending += [rows[side] for side in sides]
        else:
            finished.append(rows)
    return finished


def _numbered(parts: list[Array]) -> Array:
    groups = np.empty(sum(map(len, parts)), dtype=np.intp)
    for number, rows in enumerate(parts):
        groups[rows] = number
    return groups


def _cut(points: Array, copies: Array, least: int, rng: np.random.Generator) -> list[Array]:
    """The two sides of the cut across the widest direction that leaves least variance; none if rows are too few."""
    total = copies.sum()
    if total < 2 * least or len(points) < 2:
        return []
    centred = points - copies @ points / total
    along = centred @ rng.standard_normal(points.shape[1])
    for _ in range(POWER_STEPS):
        along = centred @ ((along * copies) @ centred)
        along /= np.abs(along).max() or 1
    order = np.argsort(along, kind="stable")
    left = np.cumsum(copies[order])[:-1]
    smaller = np.minimum(left, total - left)
    if smaller.max() < least:
        return []
    separation = np.cumsum((along * copies)[order])[:-1] ** 2 / (left * (total - left))
    is_allowed = smaller >= max(least, min(LEAST_SIDE * total, smaller.max()))
    return np.split(order, [np.argmax(np.where(is_allowed, separation, -1)) + 1])
