"""Keeping a blank from standing for the place that a row came from, or for a value that it never had."""

import numpy as np

from afield.arrays import Array
from afield.learners import constants
from afield.numerics.counts import share_offset
from afield.numerics.matrices import group_sums, softmax, stack_rows
from afield.predictors.additive import BlankOffsets
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.columns import Columns
from afield.problem.problem import Problem

PROBED_ROWS = 200
FEWEST_BLANKS = 20  # to show what a blank means


def with_neutral_blanks(predictor: Predictor, sample: Problem, columns: Columns, rng: np.random.Generator) -> Predictor:
    """The model, but on average unmoved by a blank in a column whose blanks the source cannot vouch for.

    It cannot where it has hardly any, or where they come with the domain, as when one hospital never ran a test.
    """
    if columns.flags is None:
        return predictor
    are_blank = columns.are_blank(sample.source)
    counts = are_blank.sum(axis=0)
    by_domain = np.interp(_explained_by_domain(are_blank, sample.domains), constants.BLANKS_BY_DOMAIN, (0, 1))
    neutrality = np.maximum(by_domain, 1 - counts / FEWEST_BLANKS)
    offsets = np.zeros((len(columns), len(sample.classes)))
    order = rng.permutation(len(are_blank))
    for column in np.flatnonzero((neutrality > 0) & (counts < len(are_blank))).tolist():
        known = sample.source[np.sort(order[~are_blank[order, column]][:PROBED_ROWS])]
        both = predictor.scores(stack_rows([known, columns.blanked(known, column)]))
        before, after = np.split(both, 2)
        offset = share_offset(after, softmax(before).mean(axis=0))
        offsets[column] = neutrality[column] * offset / len(columns.blank_with(column))
    offsets -= offsets.mean(axis=1, keepdims=True)
    # What the blanks carried of their domains' class shares goes to every row alike.
    level = -np.average(are_blank, axis=0, weights=sample.weights) @ offsets
    return blended([predictor, BlankOffsets(columns, offsets)], [1, 1], level)


def _explained_by_domain(are_blank: Array, domains: Array) -> Array:
    """For each column, the share of the variance of its blanks that lies between domains, beyond chance."""
    sizes = np.bincount(domains)
    centred = are_blank - are_blank.mean(axis=0)
    between = np.sum(group_sums(centred, domains, len(sizes)) ** 2 / np.maximum(sizes, 1)[:, None], axis=0)
    return between / (np.sum(centred**2, axis=0) + 1e-12) - np.count_nonzero(sizes) / len(domains)
