"""Merging small groups for a release of exact counts."""

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import group_sums
from afield.numerics.pooling import merge_small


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
