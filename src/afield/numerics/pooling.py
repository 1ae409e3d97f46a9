"""Pooling small groups, so that no aggregate stands for only a few rows."""

import numpy as np

from afield.arrays import Array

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
