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


def relearn_from_all_rows(
    rows: Matrix, groups: Groups, work: Workspace, start: Linear, shares: Array, source: Regression | None
) -> Linear:
    """Label every grouped row by `start` and its group's totals, and fit the ridge regression to those labels."""
    scores = start.score_batch(work.regression.target)
    slope = SHARPNESS / spread(scores)
    labeller = Linear(slope * start.weights, slope * start.intercept + share_offset(slope * scores, shares))
    sums = RowSums(rows, lambda positions: groups_of(groups, positions)[0], together=groups.index)
    gram, moments = sums.total(partial(_normal_equations, work.scaling, labeller), "Learning from all rows")
    if source is not None:
        features = Space().features(source.source)
        weighted = features.T * source.weights
        gram, moments = gram + weighted @ features, moments + weighted @ centred_labels(source.one_hot)
    weights = solve(factor(gram, work.regression.ridge), moments)
    return Linear(weights[:-1], weights[-1])


def _normal_equations(scaling: Scaling, labeller: Linear, rows: Matrix, groups: Groups) -> tuple[Array, Array]:
    X = scaling.apply(rows).astype(np.float32, copy=False)
    logits = X @ labeller.weights.astype(np.float32) + labeller.intercept.astype(np.float32)
    labels = CountMatcher(groups.index, groups.counts, groups.variance / NOISE_DISCOUNT).match(logits, SWEEPS)
    features = Space().features(X)
    return features.T @ features, features.T @ centred_labels(labels)
