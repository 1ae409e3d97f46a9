"""Step 6: the dual that ties each source's SVM to the target's model."""

from collections.abc import Sequence

import numpy as np

from afield.arrays import Array
from afield.numerics.dual import Dual


def coupled_dual(sources: Sequence[Dual], target: Dual, pulls: Array, gains: Array, count: int) -> Dual:
    """Join one-block duals, whose losses are L_i and L_t, into the dual of

        min 1/2 |w_t|^2 + L_t(w_t, b_t) + sum_i L_i(w_i, b_i)
            + sum_i (|w_i|^2 + pulls[i] |w_t - gains[i] w_i|^2) / (2 count)

    `count` is the number of sources that take part. The result replaces the paper's Eqs. 16 to 18.
    """
    stiffness = 1 + pulls * gains**2
    scale = np.sqrt(1 + np.sum(pulls / stiffness) / count)
    parts = [*sources, target]
    targets, tubes, _, lower, upper = np.concatenate([part.table() for part in parts], axis=1)
    return Dual(
        targets,
        lower,
        upper,
        tubes,
        starts=tuple(np.cumsum([0, *(len(source.targets) for source in sources)]).tolist()),
        shared=np.append(pulls * gains / stiffness, 1) / scale,
        own=np.append(count / stiffness, 0),
    )


def target_coefficients(dual: Dual, coefficients: Array) -> Array:
    """The weight of each row's kernel in the target's model."""
    return dual.shared[-1] * dual.shared[dual.blocks] * coefficients
