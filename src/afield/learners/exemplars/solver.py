"""Minimising Eq. 6 of Xu, Li, Niu and Xu (ECCV 2014) for one class::

    min over W and F of  loss(W) + lambda1 |F|_* + lambda2 |F - G(W)|^2

`loss` is Eq. 2, W is (n, r) with a row for each exemplar, and G(W) is their (n, n) likelihoods of the class's rows.
Each solver returns a `Minimum`: W, the objective there, the evaluations after the first, and whether it converged.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import eigh

from afield.arrays import Array
from afield.learners.exemplars.losses import Loss, Penalty
from afield.numerics.lbfgs import Minimum, minimise

MOST_LBFGS_STEPS = 2000
STEPS_A_ROUND = 20
# Even a penalty that is a small share of the objective should get one step. Below this, float32 sees no gain.
FIRST_TOL = 1e-5


@dataclass(frozen=True)
class LowRank:
    """The last two terms of Eq. 6."""

    lambda1: float
    lambda2: float

    def shrunk(self, likelihoods: Array) -> tuple[Array, float]:
        """The best F, which is G with its singular values shrunk by lambda1 / 2 lambda2 (Eq. 10), and |F|_*."""
        threshold = self.lambda1 / (2 * self.lambda2)
        # Squaring G halves its digits, so single precision serves only if the threshold is well above the rounding.
        is_coarse = threshold**2 > 1e-4 * np.vdot(likelihoods, likelihoods)
        G = likelihoods if is_coarse else likelihoods.astype(np.float64, copy=False)
        squares, vectors = eigh(G.T @ G, subset_by_value=(threshold**2, np.inf), check_finite=False)
        values = np.sqrt(squares)
        F = (G @ vectors * (1 - threshold / values)) @ vectors.T
        return F.astype(likelihoods.dtype, copy=False), float((values - threshold).sum())

    def at_fixed_F(self, F: Array, nuclear_norm: float, likelihoods: Array) -> tuple[float, Array]:
        """Their value at a given F, and their gradient in G."""
        gaps = likelihoods - F
        distance = float(np.vecdot(gaps, gaps).sum(dtype=np.float64))
        return self.lambda1 * nuclear_norm + self.lambda2 * distance, 2 * self.lambda2 * gaps

    def eliminated(self, likelihoods: Array) -> tuple[float, Array]:
        """The same at the best F. As F is optimal, its own change adds nothing to the gradient."""
        return self.at_fixed_F(*self.shrunk(likelihoods), likelihoods)


def solve_plain(loss: Loss, tol: float) -> Minimum:
    """Eq. 2: plain exemplar classifiers."""
    return minimise(loss.at, loss.start(), tol, MOST_LBFGS_STEPS, by_row=True)


def solve_jointly(loss: Loss, low_rank: LowRank, start: Array, tol: float) -> Minimum:
    """Eq. 6 with F eliminated, which leaves a smooth function of W."""
    penalty = Penalty(low_rank.eliminated, 2 * low_rank.lambda2)
    return minimise(partial(loss.at, penalty=penalty), start, tol, MOST_LBFGS_STEPS, first_tol=min(tol, FIRST_TOL))


def solve_alternately(loss: Loss, low_rank: LowRank, start: Array, tol: float, max_rounds: int) -> Minimum:
    """Algorithm 1: shrink G to F, refit W to that F, and repeat. Stopping after `max_rounds` is part of the method."""
    weights = start
    value = np.inf
    trials = 0
    for _ in range(max_rounds):
        penalty = Penalty(partial(low_rank.at_fixed_F, *low_rank.shrunk(loss.penalised(weights))), 2 * low_rank.lambda2)
        found = minimise(partial(loss.at, penalty=penalty), weights, tol / max_rounds, STEPS_A_ROUND)
        gain = value - found.value
        weights = found.argument
        value = found.value
        trials += found.trials
        if gain <= tol / max_rounds * value:
            break
    return Minimum(weights, value, trials, True)
