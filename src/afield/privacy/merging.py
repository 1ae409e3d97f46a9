"""Merging small groups for a release of exact counts."""

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import group_sums


def merge_small(sizes: Array, min_size: int) -> Array:
    """Each group's pool, numbered from 0 in the order of the groups. It sees sizes alone, never a label.

    Small groups are pooled, smallest first, until a pool has `min_size` rows. Any left over join the smallest pool.
    `sizes` must sum to `min_size` or more.
    """
    pools = np.arange(len(sizes))
    waiting: list[int] = []
    rows = 0
    for group in np.argsort(sizes, kind="stable")[: np.sum(sizes < min_size)].tolist():
        waiting.append(group)
        rows += sizes[group]
        if rows >= min_size:
            pools[waiting], waiting, rows = min(waiting), [], 0
    if waiting:
        pool_sizes = np.bincount(pools, sizes)
        pools[waiting] = np.argmin(np.where(pool_sizes >= min_size, pool_sizes, np.inf))
    return np.unique(pools, return_inverse=True)[1]


def pooled_counts(counts: Array, pools: Array) -> Array:
    return group_sums(counts, pools, pools.max() + 1).astype(np.int64)


def of_one_class(counts: Array) -> Array:
    return counts.max(axis=1) == counts.sum(axis=1)


def size_that_mixes(counts: Array, min_size: int) -> int | None:
    """A larger minimum size at which no pool is all of one class, if there is one."""
    sizes = counts.sum(axis=1)
    while min_size < sizes.sum():
        min_size = min(min_size + 1 + min_size // 10, int(sizes.sum()))
        if not of_one_class(pooled_counts(counts, merge_small(sizes, min_size))).any():
            return min_size
    return None
