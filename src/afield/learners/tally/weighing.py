"""Weighing whole models by the labels and totals: the user's scores, and a model of the labelled rows."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

from afield.arrays import Array
from afield.learners import constants
from afield.learners.calibration import log_loss, stack
from afield.learners.sampling import FEWEST_TARGET_ROWS
from afield.learners.source.blend import Base, fit_source_blend
from afield.learners.tally.effects import effect_variances
from afield.learners.tally.labels import Evidence
from afield.learners.tally.sample import Estimate, Sample
from afield.numerics.counts import share_offset
from afield.numerics.matrices import softmax
from afield.predictors.base import Predictor
from afield.problem.problem import Problem

LOG_SLOPES = (-3, 3)
CURVATURE_STEP = 0.3
LEAST_EFFECT = 0.1  # the deviation allowed to groups that show none


def recalibrated(sample: Sample, base: Base, randomness: list[float]) -> Estimate:
    """The shifted base, with the scale of the user's model, and its weight beside the source's, checked."""
    evidence = sample.evidence
    if not base.unproven or not sample.folds:
        return sample.start
    *others, given = (Estimate(part, part.scores(sample.given)) for part in base.unproven)
    shares = softmax(sample.start.logits).mean(axis=0)
    given = Estimate.blended([given], [_slope(given.logits, shares, evidence, randomness)])
    parts = [_at_shares(part, shares) for part in (*others, given)]
    weights = np.full(len(parts), 1 / len(parts))
    if others:
        deviations = _effect_deviations(sample.start.logits, evidence)
        likelihood = partial(evidence.log_likelihood, effect_deviations=deviations)
        weights = stack(np.stack([part.logits for part in parts]), likelihood, weights, scale_deviation=0)
    return Estimate.blended(parts, weights).shifted_to(evidence)


def _slope(logits: Array, shares: Array, evidence: Evidence, randomness: list[float]) -> float:
    """What to multiply a model's logits by: the posterior mean, on a log scale, under a mixture of Gaussians.

    Real groups' own effects go along with their scores, so that the slope between groups is often half or twice the
    one within them. That error is added to the sampling error, and stays however many the groups are.
    """

    def loss(log_slope: float) -> float:
        scaled = np.exp(log_slope) * logits
        scaled += share_offset(scaled, shares)
        return -evidence.log_likelihood(scaled, _effect_deviations(scaled, evidence))

    best = minimize_scalar(loss, bounds=LOG_SLOPES, method="bounded", options={"xatol": 0.05})
    curvature = (loss(best.x - CURVATURE_STEP) + loss(best.x + CURVATURE_STEP) - 2 * best.fun) / CURVATURE_STEP**2
    bias, error = (1 - max(randomness, default=1)) * np.array(constants.ECOLOGICAL_BIAS)
    found = best.x - bias
    weights, means, deviations = np.array(constants.SLOPE_PRIOR).T
    variances = deviations**2 + error**2 + 1 / max(curvature, 1e-6)
    weights = weights * np.exp(-((found - means) ** 2) / (2 * variances)) / np.sqrt(variances)
    return float(np.exp(np.average(means + (found - means) * deviations**2 / variances, weights=weights)))


def _effect_deviations(logits: Array, evidence: Evidence) -> list[float]:
    return [(variance + LEAST_EFFECT**2) ** 0.5 for variance in effect_variances(logits, evidence)]


def _at_shares(estimate: Estimate, shares: Array) -> Estimate:
    by_fold = tuple(logits + share_offset(logits, shares) for logits in estimate.by_fold)
    return replace(estimate.shifted(share_offset(estimate.logits, shares)), by_fold=by_fold)


def supervised(start: Estimate, sample: Sample, base: Base, problem: Problem, rng: np.random.Generator) -> Estimate:
    """The start, stacked with what `auto` would fit to the labelled rows alone."""
    labels = sample.evidence.labels
    rows = np.flatnonzero(labels >= 0)
    people = len(np.unique(sample.people[rows]))
    fewest, equal = (FEWEST_TARGET_ROWS, 2 * FEWEST_TARGET_ROWS) if base.is_flat else constants.SUPERVISED_LABELS
    if people <= fewest:
        return start
    train = [np.intersect1d(rows, each) for each in sample.train]
    if min(len(np.unique(labels[own])) for own in train) < 2:
        return start
    seed = int(rng.integers(2**30))

    def fit(own: Array) -> Predictor:
        labelled = replace(
            problem,
            source=sample.X[own],
            labels=labels[own],
            weights=np.ones(len(own)),
            domains=np.zeros(len(own), dtype=int),
            source_positions=own,
            people=sample.people[own],
        )
        return fit_source_blend(labelled, False, np.random.default_rng(seed)).predictor

    whole, *by_fold = map(fit, train)
    own = Estimate(whole, whole.scores(sample.X), tuple(each.scores(sample.X) for each in by_fold))
    # The start has had all that the labels say of the class shares.
    own = _at_shares(own, softmax(start.logits).mean(axis=0))
    is_labelled = labels[sample.held] >= 0
    held_out = np.stack([sample.held_out(sample.runs(each)[1:])[is_labelled] for each in (start, own)])
    held_labels = labels[sample.held][is_labelled]

    def likelihood(logits: Array) -> float:
        return -len(held_labels) * log_loss(logits, held_labels)

    prior = np.array([equal - fewest, people - fewest]) / (equal + people - 2 * fewest)
    both = Estimate.blended([start, own], stack(held_out, likelihood, prior, constants.TABLE_SCALE_DEVIATION))
    return both.shifted_to(sample.evidence)
