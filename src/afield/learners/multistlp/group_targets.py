"""Step 1, inverse calibration: what each group's mean score should be, and how closely."""

import numpy as np
from scipy.special import logit

from afield.arrays import Array
from afield.problem.groups import Groups

# How many standard deviations of a count's noise are added to the tolerance.
NOISE_WIDENING = 0.25


def group_targets(groups: Groups, overall: Array, tolerance: float) -> tuple[Array, Array]:
    """(G, k) targets z = logit(p) and tubes tolerance / (p (1 - p)), with p a class's share of a group.

    p is kept half a row from 0 and 1. A noisy share is drawn towards the `overall` one, and its tolerance is widened.
    """
    sizes = groups.sizes[:, None]
    margin = 1 / (2 * (sizes + 1))
    shares = np.clip(likely_shares(groups, overall), margin, 1 - margin)
    widened = tolerance + NOISE_WIDENING * np.sqrt(groups.variance) / sizes
    return logit(shares), widened / (shares * (1 - shares))


def likely_shares(groups: Groups, overall: Array) -> Array:
    """(G, k) shares. Noisy ones are posterior means, under a normal prior as wide as the groups truly differ."""
    sizes = groups.sizes[:, None]
    shares, noise = groups.counts / sizes, groups.variance / sizes**2
    by_chance = np.maximum(overall * (1 - overall), 1e-6) / sizes
    trust = 1 / (by_chance + noise) ** 2
    beyond_chance = np.average((shares - overall) ** 2 - noise - by_chance, axis=0, weights=trust)
    spread = by_chance + np.maximum(beyond_chance, 0)
    return shares - (shares - overall) * noise / (spread + noise)
