"""Pooling small groups and nearby rows, so that no mean stands for only a few people."""

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import group_sums

LEAST_POOLED_ROWS = 10  # a mean of fewer rows counts as a near copy of them


def merge_small(sizes: Array, min_size: int) -> Array:
    """Each group's pool, numbered from 0 in the order of the groups. It sees sizes alone, never a label.

    Small groups are pooled, smallest first, until a pool has `min_size` rows. Any left over join the smallest pool.
    If there are not `min_size` rows in all, there is one pool.
    """
    pools = np.arange(len(sizes))
    waiting: list[int] = []
    rows = 0
    for group in np.argsort(sizes, kind="stable")[: np.sum(sizes < min_size)].tolist():
        waiting.append(group)
        rows += sizes[group]
        if rows >= min_size:
            pools[waiting] = min(waiting)
            waiting = []
            rows = 0
    if waiting:
        pool_sizes = np.bincount(pools, sizes)
        pools[waiting] = np.argmin(np.where(pool_sizes >= min_size, pool_sizes, np.inf))
    return np.unique(pools, return_inverse=True)[1]


def nearby_rows(X: Array, people: Array, fewest: int = LEAST_POOLED_ROWS) -> list[Array]:
    """Sets of rows near each other, each with all the rows of `fewest` people or more. Too few people give none."""
    _, person, rows = np.unique(people, return_inverse=True, return_counts=True)
    centres = X if len(rows) == len(X) else group_sums(X, person, len(rows)) / rows[:, None]
    sets = _halved(centres, np.arange(len(rows)), fewest) if len(rows) >= fewest else []
    return sets if len(rows) == len(X) else [np.flatnonzero(np.isin(person, own)) for own in sets]


def _halved(X: Array, rows: Array, fewest: int) -> list[Array]:
    """Cut the rows across their widest direction, again and again, into parts of `fewest` up to twice as many."""
    if len(rows) < 2 * fewest:
        return [rows]
    centred = X[rows] - X[rows].mean(axis=0)
    places = centred @ centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(2):  # steps of 2-means
        places = centred @ (np.sign(places) @ centred)
    cut = np.clip(np.count_nonzero(places < 0), fewest, len(rows) - fewest)
    low, high = np.split(rows[np.argsort(places, kind="stable")], [cut])
    return _halved(X, low, fewest) + _halved(X, high, fewest)
