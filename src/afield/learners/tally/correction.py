"""The correction of the base: its features, and which labels and totals it is regressed on."""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from scipy import sparse

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.boosting import TreeRows, boost
from afield.learners.features import fit_ramps, side_by_side
from afield.learners.sampling import FEWEST_TARGET_ROWS
from afield.learners.source.blend import Base
from afield.learners.tally.effects import effect_variances
from afield.learners.tally.labels import FIRST_SWEEPS, Evidence
from afield.learners.tally.regression import LEAST_INFORMATION, Correction, Prior, regress
from afield.learners.tally.sample import Estimate, Sample
from afield.numerics.counts import share_offset
from afield.numerics.matrices import dense, group_sums, softmax
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.columns import Columns
from afield.predictors.linear import Linear
from afield.predictors.scaled import Scaling, scaled
from afield.predictors.trees import Trees
from afield.totals.groups import Groups
from afield.totals.matching import Matcher

# Limits on cost.
PARTITIONED_ROWS = 5000
RELEVANCE_ROWS = 2000


def corrected(sample: Sample, base: Base, randomness: list[float], rng: np.random.Generator) -> Estimate:
    """The start, plus the correction that the labels and totals call for, as far as the groupings are random."""
    start = sample.start
    evidence = sample.evidence
    rows, singles = evidence.labelled
    # Weights learnt from a few rows would be near copies of them.
    uses_labels = len(np.unique(sample.people[rows])) >= (1 if base.is_flat else FEWEST_TARGET_ROWS)
    groupings = [*evidence.totals, (rows, singles)]
    randomness = [*randomness, float(uses_labels)]
    # With no base, real groups are all that there is to go by.
    least = constants.FLAT_TRUST * base.is_flat
    trusts = [max(random, least) for random, (rows, _) in zip(randomness, groupings, strict=True) if len(rows)]
    weight = max(trusts, default=0)
    if not weight:
        return start
    is_observed = [trust >= weight / 2 for trust in trusts]
    observed = list(compress(groupings, is_observed))
    effects = _effects_of_others(start.logits, evidence, is_observed)
    seed = int(rng.integers(2**30))
    parts = [start, _regressed(sample, base, observed, effects, max(randomness), seed)]
    weights = [1, weight]
    if base.is_flat and base.columns is not None and weight < 1:
        parts.append(_boosted(sample, base.columns, observed, seed))
        weights.append(1 - weight)
    return Estimate.blended(parts, weights).shifted_to(evidence)


def _effects_of_others(logits: Array, evidence: Evidence, is_observed: list[bool]) -> Array:
    """(n, k): each row's group effects in the groupings that are not regressed on, where they would pass for noise."""
    others = tuple(groups for groups, is_own in zip(evidence.groupings, is_observed, strict=False) if not is_own)
    if not others or not evidence.totals:
        return np.zeros(logits.shape)
    evidence = replace(evidence, groupings=others)
    variances = [variance + 1e-6 for variance in effect_variances(logits, evidence)]
    matched = Matcher(evidence.with_group_effects(variances, logits).groupings).match(logits, FIRST_SWEEPS)
    return np.log(matched + 1e-12) - np.log(softmax(logits) + 1e-12)


def _regressed(
    sample: Sample, base: Base, observed: list[tuple[Array, Groups]], effects: Array, randomness: float, seed: int
) -> Estimate:
    """What to add to the start."""
    start = sample.start
    prior = Prior.of(start.logits, base.is_flat, sample.evidence.freedom is not None)
    terms = Terms(sample, base.columns, constants.FLAT_KNOTS if base.is_flat else constants.KNOTS)

    def fit(number: int) -> Correction:
        rows, groups = _observations(observed, sample.train[number])
        return regress(terms.blocks, start.logits, groups, rows, prior, effects)

    if base.columns is not None:
        logits = start.logits
        if base.is_flat:  # nothing else shows which columns matter, or where trees should cut
            first = fit(0)
            for _ in range(constants.RELEVANCE_STEPS if randomness else 0):
                terms.weigh_columns(first, randomness)
                first = fit(0)
            logits = logits + first.scores(terms.blocks, logits)
        terms.add_leaves(softmax(logits), seed)
    corrections = sample.fits(fit, "Regression on the totals")
    whole, *by_fold = (each.scores(terms.blocks, start.logits) for each in corrections)
    parts = [start.predictor, terms.predictor(corrections[0])]
    return Estimate(blended(parts, [corrections[0].slope, 1], np.zeros(whole.shape[1])), whole, tuple(by_fold))


def _boosted(sample: Sample, columns: Columns, observed: list[tuple[Array, Groups]], seed: int) -> Estimate:
    """Trees on the same Gaussian likelihood of the counts. Their small steps stop well short of its maximum."""
    values = columns.values(sample.X)
    shares = sample.evidence.shares
    settings = constants.TOTALS_TREES | {"seed": seed, "min_data_in_leaf": 2 * sample.leaf_rows}
    settings["lambda_l2"] *= np.mean(shares * (1 - shares))  # a rare outcome gives little curvature

    def fit(number: int) -> Trees:
        rows, groups = _observations(observed, sample.train[number])
        unused = np.zeros(len(rows))
        train_rows = TreeRows(values[rows], unused, unused + 1, sample.start.logits[rows])
        return boost(columns, train_rows, settings, derivatives=partial(_count_derivatives, groups, shares))

    whole, *by_fold = sample.fits(fit, "Trees on the totals")
    return Estimate(whole, whole.score_values(values), tuple(each.score_values(values) for each in by_fold))


def _count_derivatives(groups: Groups, shares: Array, logits: Array) -> tuple[Array, Array]:
    count = len(groups.counts)
    proba = softmax(logits + share_offset(logits, shares))
    slopes = proba * (1 - proba)
    information = group_sums(slopes, groups.index, count)
    variance = information + (constants.TOTALS_TREES_EFFECT * information) ** 2 + groups.variance + LEAST_INFORMATION
    misfit = (group_sums(proba, groups.index, count) - groups.counts) / variance
    # A leaf moves several rows of a group together, so its curvature is more than the sum of theirs.
    return slopes * misfit[groups.index], constants.TOTALS_TREES_CURVATURE * slopes**2 / variance[groups.index]


def _observations(groupings: list[tuple[Array, Groups]], train: Array) -> tuple[Array, Groups]:
    """Several groupings of the training rows as one, in which a row comes once for each."""
    rows = []
    parts = []
    for covered, groups in groupings:
        places = np.flatnonzero(np.isin(covered, train))
        rows.append(covered[places])
        parts.append(groups.of_rows(places)[0])
    firsts = np.cumsum([0, *(len(part.counts) for part in parts)])
    index = np.concatenate([first + part.index for first, part in zip(firsts, parts, strict=False)])
    counts = np.concatenate([part.counts for part in parts])
    return np.concatenate(rows), Groups((), index, counts, np.concatenate([part.variance for part in parts]))


class Terms:
    """The blocks of features: the scaled rows or, for a table, its additive terms and the leaves of a few trees."""

    def __init__(self, sample: Sample, columns: Columns | None, knots: int) -> None:
        self._sample = sample
        self._columns = columns
        self._sizes = np.ones(sample.X.shape[1])  # what each feature of the first block has been multiplied by
        self.blocks = [sample.scaled]
        if columns is not None:
            self._ramps = fit_ramps(sample.X, columns, knots)
            size = constants.CORRECTION_RAMP_SIZE * len(columns) ** -0.5
            self._sizes = np.append(self._sizes, np.full(len(self._ramps.features), size))
            self.blocks[0] = side_by_side(sample.scaled, size * self._ramps.ramps(sample.X))
        self._plain = self.blocks[0]
        self._relevance = np.ones(len(self._sizes))

    def weigh_columns(self, correction: Correction, power: float) -> None:
        """Widen the prior of the columns that this fit used most (automatic relevance determination)."""
        assert self._columns is not None
        column = np.append(np.arange(self._sample.X.shape[1]), self._ramps.features)
        for start, stop in self._columns.categories:
            column[start:stop] = start
        rows = self._plain[:: -(-self._plain.shape[0] // RELEVANCE_ROWS)]
        weights = correction.weights[0] * self._relevance[:, None]
        # Any words are left as they are.
        owned = [np.flatnonzero(column == own) for own in np.unique(column[column < self._columns.width])]
        sizes = np.array([dense(rows[:, own]).var(axis=0).sum() for own in owned]) + 1e-9
        effects = np.array([(rows[:, own] @ weights[own]).var(axis=0).sum() for own in owned]) + 1e-12
        for own, ratio in zip(owned, effects / sizes * sizes.sum() / effects.sum(), strict=True):
            self._relevance[own] = (ratio + constants.LEAST_RELEVANCE) ** (power / 2)
        self.blocks[0] = Scaling(None, self._relevance).apply(self._plain)

    def add_leaves(self, labels: Array, seed: int) -> None:
        assert self._columns is not None
        values = self._columns.values(self._sample.X)
        self._trees = _partitions(self._columns, values, labels, seed, 2 * self._sample.leaf_rows)
        leaves = self._trees.leaves(values)
        is_reached = np.bincount(leaves.ravel()) > 0
        self._leaves = np.flatnonzero(is_reached)
        self.blocks.append(_one_hot(np.cumsum(is_reached, dtype=np.int32)[leaves] - 1))

    def predictor(self, correction: Correction) -> Predictor:
        """What scores as the correction does, but for its slope."""
        width = self._sample.X.shape[1]
        weights = correction.weights[0] * (self._sizes * self._relevance)[:, None]
        parts = [scaled(self._sample.scaling, Linear(weights[:width], correction.intercept))]
        if self._columns is not None:
            parts.append(replace(self._ramps, weights=weights[width:]))
            parts += self._leaf_trees(correction.weights[1])
        return blended(parts, np.ones(len(parts)), 0 * correction.intercept)

    def _leaf_trees(self, weights: Array) -> list[Trees]:
        """A copy of the trees for each class but the first, against which the others are measured."""
        copies = []
        for label, direction in enumerate(np.eye(weights.shape[1])[1:] - 1 / weights.shape[1], 1):
            values = np.zeros(self._trees.values.shape, dtype=np.float32)
            values.flat[self._leaves] = weights[:, label] - weights[:, 0]
            copies.append(replace(self._trees, values=values, directions=np.tile(direction, (len(values), 1))))
        return copies


def _partitions(columns: Columns, values: Array, labels: Array, seed: int, leaf_rows: int) -> Trees:
    """Random trees that cut the rows where their soft labels differ."""
    step = -(-len(values) // PARTITIONED_ROWS)
    labels = labels[::step]
    start = np.tile(np.log(labels.mean(axis=0) + 1e-9), (len(labels), 1))
    settings = constants.LEAF_TREES
    rounds = -(-settings["rounds"] // (1 if labels.shape[1] == 2 else labels.shape[1]))
    rows = TreeRows(values[::step], labels, np.ones(len(labels)), start)
    return boost(columns, rows, settings | {"rounds": rounds, "seed": seed, "min_data_in_leaf": leaf_rows})


def _one_hot(index: Array) -> Matrix:
    starts = np.arange(len(index) + 1, dtype=np.int32) * index.shape[1]
    return sparse.csr_array((np.ones(index.size, dtype=np.float32), index.ravel(), starts))
