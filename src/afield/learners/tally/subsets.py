"""Parts of the grouped target rows, with their totals."""

import numpy as np

from afield.arrays import Array
from afield.problem.groups import Groups

# A sample keeps at least this many groups, cutting large ones short if it must.
FEWEST_SAMPLED_GROUPS = 100


def groups_of(groups: Groups, rows: Array) -> tuple[Groups, Array]:
    """The groups of these grouped rows, numbered afresh, and their old numbers. Each is present whole."""
    kept, index = np.unique(groups.index[rows], return_inverse=True)
    return Groups((), index, groups.counts[kept], groups.variance[kept]), kept


def sample_grouped_rows(groups: Groups, most: int, rng: np.random.Generator) -> tuple[Array, Groups, Array]:
    """At most about `most` grouped rows, ascending; their groups; and those groups' old numbers."""
    rows, sizes = np.flatnonzero(groups.index >= 0), groups.sizes
    if len(rows) <= most:
        return rows, *groups_of(groups, rows)
    longest = max(most // FEWEST_SAMPLED_GROUPS, most // len(sizes))
    order = rng.permutation(len(sizes))
    taken = np.zeros(len(sizes), dtype=int)
    quotas = np.minimum(sizes, longest)[order]
    taken[order] = quotas * (np.cumsum(quotas) <= most)
    rows = rng.permutation(rows[taken[groups.index[rows]] > 0])
    rows = rows[np.argsort(groups.index[rows], kind="stable")]
    index = groups.index[rows]
    rows = np.sort(rows[np.arange(len(rows)) - np.searchsorted(index, index) < taken[index]])
    sampled, kept = groups_of(groups, rows)
    # A group cut short has uncertain counts: they vary as a sample without replacement does.
    part = (taken / sizes)[kept, None]
    shares = np.clip(sampled.counts / sizes[kept, None], 0, 1)
    variance = sampled.variance * part**2 + taken[kept, None] * shares * (1 - shares) * (1 - part)
    return rows, Groups((), sampled.index, sampled.counts * part, variance), kept
