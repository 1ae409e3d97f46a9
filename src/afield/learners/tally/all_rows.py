"""Carrying a linear tally from a sample to all grouped rows, by sums over parts of them.

With rows far above features no row can confirm itself, so a round needs nothing but the weights.
"""

from functools import partial

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.calibration import spread
from afield.learners.sums import RowSums
from afield.learners.tally.forms import Regression, centred_labels
from afield.learners.tally.rounds import NOISE_DISCOUNT, SHARPNESS
from afield.learners.tally.space import Space
from afield.learners.tally.subsets import groups_of
from afield.learners.tally.workspace import Workspace
from afield.numerics.cholesky import factor, solve
from afield.numerics.counts import CountMatcher, share_offset
from afield.predictors.linear import Linear
from afield.predictors.scaled import Scaling
from afield.problem.groups import Groups

SWEEPS = 8
# As with the rounds on the sample, stopping early is part of the method.
MOST_PASSES = 5
SETTLED = 0.1  # a change in the scores, relative to their spread


def relearn_from_all_rows(
    rows: Matrix, groups: Groups, work: Workspace, model: Linear, shares: Array, source: Regression | None
) -> Linear:
    """Label every grouped row by the model and its group's totals, and refit; again, if that changed much."""
    sums = RowSums(rows, lambda positions: groups_of(groups, positions)[0], together=groups.index)
    from_source: tuple[Array | float, ...] = (0.0, 0.0)
    if source is not None:
        features = Space().features(source.source)
        weighted = features.T * source.weights
        from_source = weighted @ features, weighted @ centred_labels(source.one_hot)
    scores = model.score_batch(work.regression.target)
    for _ in range(MOST_PASSES):
        slope = SHARPNESS / spread(scores)
        labeller = Linear(slope * model.weights, slope * model.intercept + share_offset(slope * scores, shares))
        gram, moments = sums.total(partial(_normal_equations, work.scaling, labeller), "Learning from all rows")
        weights = solve(factor(gram + from_source[0], work.regression.ridge), moments + from_source[1])
        model, before = Linear(weights[:-1], weights[-1]), scores
        scores = model.score_batch(work.regression.target)
        if spread(scores - before) < SETTLED * spread(scores):
            break
    return model


def _normal_equations(scaling: Scaling, labeller: Linear, rows: Matrix, groups: Groups) -> tuple[Array, Array]:
    X = scaling.apply(rows).astype(np.float32, copy=False)
    logits = X @ labeller.weights.astype(np.float32) + labeller.intercept.astype(np.float32)
    labels = CountMatcher(groups.index, groups.counts, groups.variance / NOISE_DISCOUNT).match(logits, SWEEPS)
    features = Space().features(X)
    return features.T @ features, features.T @ centred_labels(labels)
