"""Step 3, kernel mean matching (Eq. 8): weights that move a source's mean towards the target's."""

import numpy as np

from afield.arrays import Array
from afield.learners.multistlp.spaces import TARGET, Space
from afield.numerics.dual import Dual, Solution

MOST_GROWTH = 10
TOL = 1e-2


def match_means(space: Space, block: int, weights: Array, mix: Array, ridge: float) -> Solution:
    """Coefficients s - weights, for the s that minimises 1/2 |sum_j s_j phi(x_j) - n mean|^2 + mu/2 sum_j s_j^2 / w_j.

    The sum of s stays n, that of the `weights` w, and no weight grows more than tenfold. The target's mean is the
    rows of the last block in the proportions `mix`, and mu is `ridge` times the source's variance in that space.
    """
    total = weights.sum()
    to_source, to_target = space.on_block(block, block, weights), total * space.on_block(block, TARGET, mix)
    variance = max(weights @ space.diagonal(block) / total - weights @ to_source / total**2, 0)
    # A constant in the targets changes nothing, as the coefficients sum to 0, but the solver would have to find it.
    pulls = to_target - to_source - np.mean(to_target - to_source)
    dual = Dual(pulls, -weights, (MOST_GROWTH - 1) * weights, ridge=ridge * variance / weights)
    return space.solve(dual, TOL * max(1, ridge * variance), block)
