"""Estimating the target's class shares from its unlabelled rows."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.calibration import spread
from afield.learners.tally.space import Space
from afield.numerics.matrices import column_means, is_sparse, softmax, stack_rows

# The shares move from the predicted ones towards the expected by the lesser of these multiples.
BY_DISAGREEMENT, BY_UNCERTAINTY = 2.5, 4.0
EM_STEPS = 30
# A change of shares is trusted not at all, up to fully, as it explains these parts of the target's move.
EXPLAINED_RANGE = (0.75, 0.95)


def predicted_shares(scores: Array) -> Array:
    """Nearly the shares of the predicted classes. Calibrated probabilities would lean towards the source's."""
    return softmax(scores * (6 / spread(scores))).mean(axis=0)


def cautious_shares(logits: Array, expected: Array, agreement: float) -> Array:
    """The predicted shares, as far as the source's model is sure of the rows or gives neighbours the same class.

    Otherwise a class may be predicted too often only because the whole target has moved towards it.
    """
    uncertainty, predicted = 1 - softmax(logits).max(axis=1).mean(), predicted_shares(logits)
    return predicted + min(1, BY_DISAGREEMENT * (1 - agreement), BY_UNCERTAINTY * uncertainty) * (expected - predicted)


def shifted_shares(logits: Array, expected: Array) -> Array:
    """The likeliest shares if nothing else has changed (Saerens, Latinne and Decaestecker 2002)."""
    shares, prior = expected, expected + 1e-12
    for _ in range(EM_STEPS):
        shares = (softmax(logits + np.log(shares / prior + 1e-12)).sum(axis=0) + expected) / (len(logits) + 1)
    return shares


def trust_in_shift(
    source: Matrix, labels: Array, target: Matrix, expected: Array, shifted: Array, rng: np.random.Generator
) -> float:
    """0 to 1: how well the source's classes, in the shifted shares, match the mean of the target's kernel features."""
    space = Space() if is_sparse(source) else Space.curved(stack_rows([source, target]), rng)
    members = np.eye(len(expected))[labels]
    class_means = space.features(source).T @ (members / np.maximum(members.sum(axis=0), 1))
    gaps = class_means - column_means(space.features(target))[:, None]
    before, after = (np.sum((gaps @ shares) ** 2) for shares in (expected, shifted))
    return float(np.interp(1 - after / (before + 1e-12), EXPLAINED_RANGE, (0, 1)))
