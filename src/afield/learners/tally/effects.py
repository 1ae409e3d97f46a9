"""From grouped rows to the rest: what features predict of the groups' own effects, and how far totals reach."""

import numpy as np

from afield.arrays import Array
from afield.learners import constants
from afield.learners.boosting import TreeRows, boost
from afield.learners.calibration import spread
from afield.learners.source.blend import Base
from afield.learners.tally.labels import Evidence, LabelStep, change_of_shares, likeliest_shares
from afield.learners.tally.sample import Estimate, Options, Sample
from afield.numerics.counts import count_variances
from afield.numerics.matrices import group_sums, log_softmax, softmax
from afield.predictors.blend import Blend
from afield.totals.groups import Groups


def with_predicted_effects(
    within: Estimate, effects: Estimate | None, sample: Sample, base: Base, options: Options
) -> Estimate:
    """The model for a row whose group is not known. `effects` is what self-training predicted of them, if anything.

    The soft labels keep the base's ranking within each group, so trees that are fitted to them can credit a feature
    with no more than the groups that have it really show.
    """
    evidence = sample.evidence
    if base.effects is not None:
        earlier = Estimate(base.effects, base.effects.scores(sample.given))
        effects = earlier if effects is None else Estimate.blended([effects, earlier], [1, 1])
    if base.columns is not None and any(len(groups.counts) > 1 for _, groups in evidence.totals):
        logits = within.logits if effects is None else within.logits + effects.logits
        # The totals are believed as far as they show groups to differ, or have shown the base to be wrong.
        by_correction = constants.CORRECTION_GAIN * spread(within.logits - sample.start.logits) ** 2 + 1e-6
        by_effects = effect_variances(logits, evidence)
        variances = [constants.EFFECT_GAIN * variance + by_correction for variance in by_effects]
        labels = LabelStep(evidence.with_group_effects(variances, logits))(logits)
        values = base.columns.values(sample.X)
        rows = TreeRows(values, labels, np.ones(len(labels)), logits)
        trees = boost(base.columns, rows, constants.EFFECT_TREES | {"min_data_in_leaf": sample.leaf_rows})
        found = Estimate(trees, trees.score_values(values))
        effects = found if effects is None else Estimate.blended([effects, found], [1, 1])
    if effects is None:
        return within
    weight = _harmless_weight(within.logits, effects.logits, sample) if options.group_effects else 1.0
    logits = within.logits + weight * effects.logits
    offset = evidence.shift(logits)
    # Left nested, so that a file holds the model for grouped rows only once.
    return Estimate(Blend((within.predictor, effects.predictor), np.array([1, weight]), offset), logits + offset)


def _harmless_weight(logits: Array, effects: Array, sample: Sample) -> float:
    """The most of the effects that spares the ranking within groups, which Simpson's paradox would reverse."""
    labels = LabelStep(sample.evidence)(logits)

    def aucs(scores: Array) -> Array:
        totals = sample.evidence.totals
        return np.array([auc_within_groups(scores[rows], labels[rows], groups.index) for rows, groups in totals])

    least = aucs(logits) - constants.RANKING_LOSS

    def is_harmless(weight: float) -> bool:
        return bool((aucs(logits + weight * effects) >= least).all())

    if is_harmless(1.0):
        return 1.0
    weight = 0.0
    for step in 0.5 ** np.arange(1, 5):
        weight += step * is_harmless(weight + step)
    return weight


def auc_within_groups(logits: Array, labels: Array, group: Array) -> float:
    """The chance that, of two rows of one group, one in a class outscores one that is not, given soft labels."""
    scores = log_softmax(logits)
    ranked = 0.0
    pairs = 0.0
    for label in range(1 if labels.shape[1] == 2 else labels.shape[1]):
        order = np.lexsort((scores[:, label], group))
        own = group[order]
        inside = labels[order, label]
        outside = 1 - inside
        below = np.cumsum(outside) - outside
        ranked += inside @ (below - below[np.searchsorted(own, own)])
        pairs += np.bincount(own, inside) @ np.bincount(own, outside) - inside @ outside
    return ranked / max(pairs, 1.0)


def effect_variances(logits: Array, evidence: Evidence) -> list[float]:
    """One for each grouping that has totals."""
    return [effect_variance(logits[rows], groups) for rows, groups in evidence.totals]


def effect_variance(logits: Array, groups: Groups) -> float:
    """The variance of the groups' own effects on the logits, by moments: what chance and noise leave of the misfit."""
    proba = softmax(logits)
    count = len(groups.counts)
    misfit = groups.counts - group_sums(proba, groups.index, count)
    information = count_variances(proba, groups.index, count)
    weights = 1 / (information + groups.variance + 1)
    excess = np.sum(weights * (misfit**2 - information - groups.variance))
    # A group that the model is sure of shows no effect of a finite size, so each counts as at least one row.
    return max(0.0, float(excess / np.sum(weights * (information**2 + 1 / 16))))


def offset_beyond_groups(unadapted: Array, adapted: Array, shares: Array, part: float) -> Array:
    """The (k,) offset for a population in which this part of the rows has no totals. The logits are of such rows.

    The grouped rows may have been chosen for their classes. If so the others score differently, and EM finds their
    shares. The totals' shift is taken back as far as that accounts for it, and no further.
    """
    mixed = shares + part * (likeliest_shares(adapted, shares) - shares)
    weights = np.sqrt(shares * (1 - shares))  # a class with no rows has no say
    offset = change_of_shares(shares, mixed)
    back, shift = ((values - values @ shares) * weights for values in (offset, (adapted - unadapted).mean(axis=0)))
    return offset * np.clip(-(shift @ back) / (back @ back + 1e-12), 0, 1)
