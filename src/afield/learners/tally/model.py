"""Tally: one model for all that is known of the target.

    logits_i = base(x_i) + correction(x_i) + sum over groupings of u[group of i]
    each group's totals = the weighted sum of its rows' labels + declared noise

Tally seeks the correction that is most probable given the totals, under Gaussian priors on it and on the groups' own
effects u. So it leaves the base only as far as the totals can tell a feature's effect from a group's. A labelled row
is an exact group of one. Rows with no totals at all are one group, whose total is a guess.

1. Take the base from the source, from the user's model, or flat (`start`), and shift it to the class shares (`labels`).
2. Check the scale of a user's scores (`weighing`).
3. Regress the labels, and the totals of groups that are as good as random, on their features (`correction`).
4. Where the labels are many, stack that with a model of them alone (`weighing`).
5. Where the classes are clear, repeat the label step and the model step, and stack that too (`rounds`).
6. A new row has no known u, so add what the features predict of it, by one more label and model step (`effects`).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from afield.arrays import Array
from afield.learners import constants
from afield.learners.base import Learned
from afield.learners.calibration import ramp
from afield.learners.sampling import FEWEST_TARGET_ROWS
from afield.learners.source.blend import Base
from afield.learners.tally.correction import corrected
from afield.learners.tally.effects import effect_variance, offset_beyond_groups, with_predicted_effects
from afield.learners.tally.rounds import self_trained
from afield.learners.tally.sample import Estimate, Options, Sample, chance_share, draw_sample
from afield.learners.tally.start import starting_base
from afield.learners.tally.weighing import recalibrated, supervised
from afield.messages import warn
from afield.numerics.matrices import softmax
from afield.predictors.base import Predictor, scores_of_each
from afield.predictors.blend import Blend, blended
from afield.problem.findings import Adaptation, Findings
from afield.problem.problem import Problem
from afield.problem.rows import Rows

FEWEST_USEFUL_GROUPS = 10


def learn_tally(problem: Problem, options: Options, rng: np.random.Generator) -> Learned:
    """Learn from all that the problem knows of the target."""
    for_base, for_sample, for_regression, for_rounds, for_labels = rng.spawn(5)
    base = starting_base(problem, options, for_base)
    target = problem.target_rows
    sample = None if target is None else draw_sample(problem, target, base, options, for_sample)
    if target is None or sample is None:
        return _without_rows(base, problem)
    if 0 < _group_count(problem) < FEWEST_USEFUL_GROUPS and problem.target_labels is None:
        warn(
            f"There are totals for fewer than {FEWEST_USEFUL_GROUPS} groups. They fix the class shares, but cannot "
            "show whether the model is right about single rows. Smaller groups would teach more."
        )

    totals = sample.evidence.totals
    chances = [chance_share(sample.scaled[rows], groups.index, for_regression) for rows, groups in totals]
    randomness = [
        ramp(chance, constants.CHANCE_SHARE) if options.group_effects else float(len(groups.counts) > 1)
        for chance, (_, groups) in zip(chances, totals, strict=True)
    ]
    steps = {"shift": sample.start}
    current = steps["recalibration"] = recalibrated(sample, base, randomness)
    sample = replace(sample, start=current)
    if options.estimator is None or base.is_flat:
        current = steps["regression"] = corrected(sample, base, randomness, for_regression)
        current = steps["labels"] = supervised(current, sample, base, problem, for_labels)
    within, effects = self_trained(current, sample, base, problem, options, randomness, for_rounds)
    overall = with_predicted_effects(within, effects, sample, base, options)
    steps |= {"self-training": within, "group effects": overall}

    adaptation = _measured(base, sample, steps, chances, problem)
    findings = Findings(
        adaptation.summary,
        held_out_counts=sample.held_out_counts(within, problem.groups),
        adaptation=adaptation,
        base=None if base.is_flat else base.predictor,
    )
    predictor, logits = _for_all_rows(base, within, overall, sample, problem, target)
    return Learned(predictor, findings, logits, None if predictor is within.predictor else within.predictor)


def _for_all_rows(
    base: Base, within: Estimate, overall: Estimate, sample: Sample, problem: Problem, target: Rows
) -> tuple[Predictor, Array]:
    """The model for the whole population, of which the totals may cover only a part; and the target's logits."""
    is_ungrouped = np.zeros(target.shape[0], dtype=bool)
    if sample.evidence.totals:
        is_ungrouped = np.all([groups.index < 0 for groups in problem.groupings], axis=0)
    predictor = overall.predictor
    if is_ungrouped.any():
        scores = target.map(partial(scores_of_each, [base.predictor, overall.predictor, within.predictor]))
        unadapted = scores[is_ungrouped, 0]
        adapted = scores[is_ungrouped, 1]
        offset = partial(offset_beyond_groups, unadapted, adapted, sample.evidence.shares)
        predictor = Blend((predictor,), np.ones(1), offset(np.average(is_ungrouped, weights=problem.target_weights)))
        logits = np.where(is_ungrouped[:, None], scores[:, 1] + offset(1.0), scores[:, 2])
    elif np.bincount(sample.positions, minlength=target.shape[0]).all():
        logits = np.empty((target.shape[0], within.logits.shape[1]))
    else:
        logits = target.map(within.predictor.scores)
    logits[sample.positions] = within.logits  # in which a row's own soft label has no part
    return predictor, logits


def _without_rows(base: Base, problem: Problem) -> Learned:
    """The base, shifted part of the way to what is known.

    Weights learnt from a few rows would be near copies of them.
    """
    classes = len(problem.classes)
    counts: Array = np.zeros(classes)
    if problem.groups is not None:
        counts = problem.groups.sizes.sum() * problem.groups.overall_shares(base.shares)
    elif problem.target_labels is not None:
        counts = np.bincount(problem.target_labels + 1, minlength=classes + 1)[1:]
    adaptation = Adaptation(base.members, groups=_group_count(problem), labelled=_label_count(problem))
    findings = Findings(adaptation.summary, adaptation=adaptation, base=None if base.is_flat else base.predictor)
    if not counts.any():
        grouped = None if problem.base is None or len(problem.labels) else problem.base.grouped_predictor
        return Learned(base.predictor, findings, grouped_predictor=grouped)
    warn(
        f"The {'labels' if problem.groups is None else 'totals'} cover under {FEWEST_TARGET_ROWS} people, or equal "
        "rows, so they only shift the class shares. More rows would teach more."
    )
    shares = (FEWEST_TARGET_ROWS * base.shares + counts) / (FEWEST_TARGET_ROWS + counts.sum())
    # The base cannot recognise a class that it never saw, whatever its share.
    offset = np.log(np.divide(shares, base.shares, out=np.ones(classes), where=base.shares > 0))
    parts = [base.predictor] if base.effects is None else [base.predictor, base.effects]
    return Learned(blended(parts, np.ones(len(parts)), offset), findings)


def _group_count(problem: Problem) -> int:
    return sum(len(groups.counts) for groups in problem.groupings)


def _label_count(problem: Problem) -> int:
    return 0 if problem.target_labels is None else int(np.sum(problem.target_labels >= 0))


def _measured(
    base: Base, sample: Sample, steps: dict[str, Estimate], chances: list[float], problem: Problem
) -> Adaptation:
    proba = [softmax(logits) for logits in (sample.base_logits, *(step.logits for step in steps.values()))]

    def distance(before: Array, after: Array) -> float:
        return float(np.abs(after - before).sum(axis=1).mean() / 2)

    adaptation = Adaptation(
        members=base.members,
        rows=len(np.unique(sample.positions)),
        groups=_group_count(problem),
        labelled=_label_count(problem),
        moved=distance(proba[0], proba[-1]),
        changed=float(np.mean(proba[0].argmax(axis=1) != proba[-1].argmax(axis=1))),
        moves=dict(zip(steps, map(distance, proba, proba[1:]), strict=True)),
    )
    if not any(chances[:1]):
        return adaptation
    rows, groups = sample.evidence.totals[0]
    variance = effect_variance(steps["self-training"].logits[rows], groups)
    return replace(adaptation, chance_share=chances[0], effect_deviation=variance**0.5)
