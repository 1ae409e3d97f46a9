"""Estimating the target's class shares from its unlabelled rows."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.calibration import spread
from afield.learners.tally.space import Space
from afield.numerics.matrices import column_means, is_sparse, softmax, squared_norms, stack_rows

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


def evened_shares(expected: Array, shifted: Array) -> Array:
    """The nearest shares to `shifted` between the source's and equal ones.

    A model seldom predicts a class that its source had few rows of, and self-training would then starve it.
    """
    to_equal = (expected > 0) / np.count_nonzero(expected) - expected
    return expected + to_equal * np.clip((shifted - expected) @ to_equal / (to_equal @ to_equal + 1e-12), 0, 1)


def change_of_shares(before: Array, after: Array) -> Array:
    """What to add to logits that expect one set of class shares, for them to expect another."""
    return np.log((after + 1e-12) / (before + 1e-12))


def shifted_shares(logits: Array, expected: Array) -> Array:
    """The likeliest shares if nothing else has changed (Saerens, Latinne and Decaestecker 2002)."""
    shares = expected
    for _ in range(EM_STEPS):
        shares = (softmax(logits + change_of_shares(expected, shares)).sum(axis=0) + expected) / (len(logits) + 1)
    return shares


def trust_in_shift(
    source: Matrix, labels: Array, target: Matrix, expected: Array, shifted: Array, rng: np.random.Generator
) -> float:
    """0 to 1: how well the source's classes, in the shifted shares, match the mean of the target's kernel features."""
    space = Space() if is_sparse(source) else Space.curved(stack_rows([source, target]), rng)
    features, target_features = space.features(source), space.features(target)
    members = np.eye(len(expected))[labels]
    sizes = np.maximum(members.sum(axis=0), 1)
    class_means = features.T @ (members / sizes)
    gaps = class_means - column_means(target_features)[:, None]
    # The squared error of each class's mean, which a perfect match would still leave.
    errors = (squared_norms(features) @ members / sizes - np.sum(class_means**2, axis=0)) / sizes
    before, after = (np.sum((gaps @ shares) ** 2) for shares in (expected, shifted))
    return float(np.interp(1 - (after - errors @ shifted**2) / (before + 1e-12), EXPLAINED_RANGE, (0, 1)))
