"""Stacking: the weights of several models' logits, from a prior and the likelihood of held-out data."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.optimize import minimize

from afield.arrays import Array

MOST_LOG_FACTOR = 6.0


def stack(scores: Array, log_likelihood: Callable[[Array], float], prior: Array, sureness: float) -> Array:
    """The most probable (m,) weights for m models' held-out (m, n, k) scores.

        max over a, b   log_likelihood(sum_j weight_j scores_j) - |a|^2 / 2 - b^2 / 2 sureness^2

    The weights are `prior_j exp(a_j)`, scaled to sum to `sum(prior) exp(b)`. So `a` says which models to believe,
    and `b` how sure to be.
    """
    # Adding the same to every a_j changes no weight, so that direction is not searched.
    axes = linalg.block_diag(linalg.null_space(np.ones((1, len(prior)))), sureness)

    def weights_at(variables: Array) -> Array:
        factors = np.exp(np.clip(axes @ variables, -MOST_LOG_FACTOR, MOST_LOG_FACTOR))
        shares = prior * factors[:-1]
        return shares * (factors[-1] * prior.sum() / shares.sum())

    at_prior = log_likelihood(np.tensordot(prior, scores, 1))

    def objective(variables: Array) -> float:
        """Measured from the prior, so that the search ends when a step adds little to what has been gained."""
        gain = log_likelihood(np.tensordot(weights_at(variables), scores, 1)) - at_prior if variables.any() else 0
        return variables @ variables / 2 - gain

    options = {"eps": 1e-4, "gtol": 0.02, "ftol": 1e-3, "maxiter": 25}
    return weights_at(minimize(objective, np.zeros(axes.shape[1]), method="L-BFGS-B", options=options).x)
