"""Tally: one model for all that is known of the target.

    logits_i = base(x_i) + correction(x_i) + u[group of i]
    each group's totals = the sum of its rows' labels + declared noise

Tally seeks the correction that is most probable given the totals, under Gaussian priors on it and on the groups' own
effects u. So it leaves the base only as far as the totals can tell a feature's effect from a group's. Unlabelled rows
are one group, whose total is a guess.

1. Shift the base to the overall class shares (`labels`).
2. Where the groups are as good as random, regress their totals on their features (`regression`).
3. Where the classes are clear, repeat the label step and the model step, and stack that with step 2 (`rounds`).
4. A new row has no known u, so add what the features predict of it, by one more label and model step (`effects`).
"""

from functools import partial

import numpy as np

from afield.arrays import Array
from afield.learners import constants
from afield.learners.base import Learned
from afield.learners.calibration import ramp
from afield.learners.sampling import FEWEST_TARGET_ROWS
from afield.learners.source.blend import Base, fit_source_blend
from afield.learners.tally.effects import effect_variance, offset_beyond_groups, with_predicted_effects
from afield.learners.tally.regression import regressed
from afield.learners.tally.rounds import self_trained
from afield.learners.tally.sample import Estimate, Options, Sample, chance_share, draw_sample
from afield.learners.tally.steps import estimator_base
from afield.messages import warn
from afield.numerics.matrices import softmax
from afield.predictors.base import scores_of_each
from afield.predictors.blend import Blend, blended
from afield.problem.findings import Adaptation, Findings
from afield.problem.problem import Problem
from afield.totals.groups import Groups

FEW_GROUPS = 10


def learn_tally(problem: Problem, options: Options, rng: np.random.Generator) -> Learned:
    """Learn from all that the problem knows of the target."""
    for_base, for_sample, for_regression, for_rounds = rng.spawn(4)
    if options.estimator is None:
        base = fit_source_blend(problem, options.keep_source_rows, for_base)
    else:
        base = estimator_base(options.estimator, problem, for_base)
    target = problem.target_rows
    sample = None if target is None else draw_sample(problem, target, base, options, for_sample)
    if target is None or sample is None:
        return _without_rows(base, problem.groups)
    if problem.groups is not None and len(problem.groups.counts) < FEW_GROUPS:
        warn(
            f"There are totals for fewer than {FEW_GROUPS} groups. They fix the class shares, but cannot show "
            "whether the model is right about single rows. Smaller groups would teach more."
        )

    shifted = sample.start
    chance = chance_share(sample.scaled, sample.evidence.groups.index, for_regression)
    randomness = ramp(chance, constants.CHANCE_SHARE) if options.group_effects else float(bool(sample.folds))
    corrected = regressed(shifted, sample, base, randomness * (options.estimator is None), for_regression)
    within, effects = self_trained(corrected, sample, base, problem, options, randomness, for_rounds)
    overall = with_predicted_effects(within, effects, sample, base, options)

    steps = {"shift": shifted, "regression": corrected, "self-training": within, "group effects": overall}
    adaptation = _measured(base, sample, steps, chance, problem.groups)
    findings = Findings(
        adaptation.summary, held_out_counts=sample.held_out_counts(within), adaptation=adaptation, base=base.predictor
    )
    is_ungrouped = np.zeros(0, dtype=bool) if problem.groups is None else problem.groups.index < 0
    if not is_ungrouped.any():
        is_whole = len(sample.positions) == target.shape[0]
        predictor = overall.predictor
        logits = within.logits if is_whole else target.map(within.predictor.scores)
    else:
        scores = target.map(partial(scores_of_each, [base.predictor, overall.predictor, within.predictor]))
        unadapted, adapted = scores[is_ungrouped, 0], scores[is_ungrouped, 1]
        offset = partial(offset_beyond_groups, unadapted, adapted, sample.evidence.shares)
        predictor = Blend((overall.predictor,), np.ones(1), offset(is_ungrouped.mean()))
        logits = np.where(is_ungrouped[:, None], scores[:, 1] + offset(1.0), scores[:, 2])
    logits[sample.positions] = within.logits  # in which a row's own label has no part
    return Learned(predictor, findings, logits, None if predictor is within.predictor else within.predictor)


def _without_rows(base: Base, groups: Groups | None) -> Learned:
    """The base, shifted part of the way to any totals. Weights learnt from a few rows would be near copies of them."""
    if groups is None:
        adaptation = Adaptation(base.members)
        return Learned(base.predictor, Findings(adaptation.summary, adaptation=adaptation))
    warn(
        f"The totals cover under {FEWEST_TARGET_ROWS} people, or equal rows, so they only shift the class shares. "
        "More rows would teach more."
    )
    rows = groups.sizes.sum()
    shares = base.shares + (groups.overall_shares(base.shares) - base.shares) * rows / (rows + FEWEST_TARGET_ROWS)
    # The base cannot recognise a class that it never saw, whatever its share.
    offset = np.log(np.divide(shares, base.shares, out=np.ones(len(shares)), where=base.shares > 0))
    adaptation = Adaptation(base.members, groups=len(groups.counts))
    return Learned(blended([base.predictor], [1], offset), Findings(adaptation.summary, adaptation=adaptation))


def _measured(
    base: Base, sample: Sample, steps: dict[str, Estimate], chance: float, groups: Groups | None
) -> Adaptation:
    proba = [softmax(logits) for logits in (sample.base_logits, *(step.logits for step in steps.values()))]

    def distance(before: Array, after: Array) -> float:
        return float(np.abs(after - before).sum(axis=1).mean() / 2)

    has_groups = bool(sample.folds)
    variance = effect_variance(steps["self-training"].logits, sample.evidence.groups)
    return Adaptation(
        members=base.members,
        rows=len(sample.positions),
        groups=0 if groups is None else len(groups.counts),
        moved=distance(proba[0], proba[-1]),
        changed=float(np.mean(proba[0].argmax(axis=1) != proba[-1].argmax(axis=1))),
        moves=dict(zip(steps, map(distance, proba, proba[1:]), strict=True)),
        chance_share=chance if has_groups else None,
        effect_deviation=variance**0.5 if has_groups else None,
    )
