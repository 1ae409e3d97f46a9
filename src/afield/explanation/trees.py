"""Trees' scores, shared among the columns that they split on (Saabas's path attribution).

A node's value is the mean of its leaves', weighted by their rows. Each step from the root to a leaf changes that value,
and the change goes to the column of the split. So the pushes depend on the leaf alone, and are one table.
"""

import numpy as np

from afield.arrays import Array
from afield.predictors.leaf_masks import MOST_LEAVES
from afield.predictors.trees import Trees


def root_values(trees: Trees) -> Array:
    """(t,) each tree's mean over the rows that it was fitted to."""
    sizes = _sizes(trees)
    return (sizes * trees.values).sum(axis=1) / sizes.sum(axis=1)


def leaf_pushes(trees: Trees) -> Array:
    """(t, MOST_LEAVES, columns). Over the columns, they sum to the leaf's value less the root's."""
    sizes = _sizes(trees)
    left = (trees.left_leaves[:, None] >> np.arange(MOST_LEAVES, dtype=np.uint32)) & 1 == 1
    right = _right_leaves(trees.tree, left)

    def mean(leaves: Array) -> Array:
        weights = leaves * sizes[trees.tree]
        return ((weights * trees.values[trees.tree]).sum(axis=1) / weights.sum(axis=1))[:, None]

    steps = left * mean(left) + right * mean(right) - (left | right) * mean(left | right)
    pushes = np.zeros((len(trees.values), len(trees.columns), MOST_LEAVES))
    np.add.at(pushes, (trees.tree, trees.column), steps)
    return pushes.transpose(0, 2, 1)


def _sizes(trees: Trees) -> Array:
    """Each leaf's rows. A leaf of none weighs next to nothing, and a place that is no leaf weighs nothing."""
    leaves = np.bincount(trees.tree, minlength=len(trees.values)) + 1
    return (trees.sizes + 1e-9) * (np.arange(MOST_LEAVES) < leaves[:, None])


def _right_leaves(tree: Array, left: Array) -> Array:
    """(splits, MOST_LEAVES). They run from the left ones to the end of the smallest left branch that holds those."""
    start = left.argmax(axis=1)
    middle = start + left.sum(axis=1)
    # No two splits of a tree have the same middle, so it can index them.
    start_at = np.full((tree.max(initial=0) + 1, MOST_LEAVES + 1), MOST_LEAVES)
    start_at[tree, middle] = start
    start_at[np.arange(len(start_at)), np.bincount(tree, minlength=1) + 1] = 0  # the whole tree
    ends = np.arange(MOST_LEAVES + 1)
    end = ((start_at[tree] <= start[:, None]) & (ends > middle[:, None])).argmax(axis=1)
    return (ends[:-1] >= middle[:, None]) & (ends[:-1] < end[:, None])
