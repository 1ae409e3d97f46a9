"""Step 1, inverse calibration: what each group's mean score should be, and how closely."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from afield.arrays import Array
from afield.messages import note
from afield.numerics.matrices import group_sums
from afield.numerics.pooling import LEAST_POOLED_ROWS, merge_small
from afield.totals.groups import Groups

# How many standard deviations of a share's noise are added to the tolerance.
NOISE_WIDENING = 0.25


@dataclass(frozen=True, eq=False)
class GroupTargets:
    """All are (G, k), with p a class's share of a group."""

    scores: Array  # z = logit(p)
    tubes: Array  # tolerance / (p (1 - p))
    trust: Array  # what the cost of a miss is multiplied by: 1 for an exact count, near 0 for one that says nothing


def pooled_groups(groups: Groups) -> Groups:
    """The groups with the small ones pooled. A model is a sum of groups' means, and a small one's shows its members."""
    pools = merge_small(groups.sizes, LEAST_POOLED_ROWS)
    count = pools.max() + 1
    if count == len(pools):
        return groups
    note(f"Groups of under {LEAST_POOLED_ROWS} rows were pooled, so that the model does not give away their members.")
    index = np.where(groups.index >= 0, pools[groups.index], -1)
    counts = group_sums(groups.counts, pools, count)
    return Groups(tuple(range(count)), index, counts, group_sums(groups.variance, pools, count))


def group_targets(groups: Groups, overall: Array, tolerance: float) -> GroupTargets:
    """p is kept half a row from 0 and 1. A noisy p is its posterior mean, and has a wider tube and a lower cost."""
    sizes = groups.sizes[:, None]
    shares, noise = groups.counts / sizes, groups.variance / sizes**2
    doubt = noise / (_true_variance(shares, noise, overall, sizes) + noise)
    margin = 1 / (2 * (sizes + 1))
    shares = np.clip(shares - doubt * (shares - overall), margin, 1 - margin)
    widened = tolerance + NOISE_WIDENING * np.sqrt(noise)
    return GroupTargets(logit(shares), widened / (shares * (1 - shares)), (1 - doubt) ** 2)


def _true_variance(shares: Array, noise: Array, overall: Array, sizes: Array) -> Array:
    """How far the true shares stray from the overall ones: as far as random groups' would, or as the totals show."""
    by_chance = overall * (1 - overall) / sizes
    excess = np.average((shares - overall) ** 2 - noise - by_chance, axis=0, weights=(by_chance + noise) ** -2)
    return by_chance + np.maximum(excess, 0)
