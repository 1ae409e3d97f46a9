"""Tally, from a problem with totals to a predictor."""

from dataclasses import replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.base import Learned
from afield.learners.calibration import spread
from afield.learners.source.blend import fit_source_blend
from afield.learners.tally.all_rows import relearn_from_all_rows
from afield.learners.tally.candidate import Candidate, fold_groups
from afield.learners.tally.evidence import HeldOut, Judgement, expect, judge, mixing_weights
from afield.learners.tally.neighbours import Neighbours, suits_neighbours
from afield.learners.tally.ridges import MOST_DUAL_ROWS
from afield.learners.tally.subsets import sample_grouped_rows
from afield.learners.tally.workspace import Settings, Workspace, prepare
from afield.messages import note, warn
from afield.numerics.counts import share_offset
from afield.numerics.matrices import group_sums, is_sparse, softmax
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.linear import Linear
from afield.predictors.scaled import scaled
from afield.problem.findings import Findings
from afield.problem.groups import Groups
from afield.problem.partitions import is_remote
from afield.problem.problem import Problem

SAMPLE_ROWS = 10_000
FEW_GROUPS = 10
CHALLENGER_LEAD = 3.0  # in log probability of the held-out totals


def learn_with_totals(
    problem: Problem, target: Matrix, all_groups: Groups, settings: Settings, rng: np.random.Generator
) -> Learned:
    rows, groups, group_numbers = sample_grouped_rows(all_groups, _most_rows(target, settings), rng)
    if len(all_groups.counts) < FEW_GROUPS:
        warn(
            f"There are totals for fewer than {FEW_GROUPS} groups. They fix the class shares, but cannot show "
            "whether the model is right about single rows. Smaller groups would teach more."
        )
    raw = target if len(rows) == target.shape[0] and not is_remote(target) else target[rows]
    shares = groups.overall_shares(problem.source_shares)
    work = prepare(problem, raw, shares, groups.index if settings.group_effects else None, settings, rng)
    form = work.form(settings, rng)
    if is_calibrated := settings.estimator is None and target.shape[0] <= SAMPLE_ROWS:
        source_model = fit_source_blend(problem, settings.keep_source_rows, rng).predictor
    else:
        source_model = scaled(work.scaling, form.predictor(None))
    reference = source_model.scores(raw)
    if is_calibrated:  # on weak features, the probe's few rows understate what the whole source has learnt
        work = replace(work, clarity=max(work.clarity, min(spread(reference), 1.0)))
    has_partner = settings.estimator is None and not settings.group_effects
    neighbours = Neighbours(work.regression.target, work.regression.twins) if len(rows) <= MOST_DUAL_ROWS else None
    spreads_labels = suits_neighbours(len(rows), len(shares), work.clarity) and not settings.group_effects
    with_source = Candidate(
        form,
        work.regression.target,
        reference / spread(reference),
        groups,
        problem.source_shares,
        work.clarity,
        neighbours if spreads_labels else None,
        settings.group_effects,
    )
    folds = fold_groups(groups, form.most_folds, rng)
    run = with_source.run_on_all(folds)
    agreement = None if neighbours is None else neighbours.agreement(run.labels.argmax(axis=1), len(shares))
    expected = expect(work.clarity, len(rows) / len(shares), agreement)
    candidate, held, judgement = _choose(with_source, work, folds, expected, has_partner)
    if candidate is not with_source:
        run = candidate.run_on_all(folds)

    tally = candidate.form.predictor(run.labels)
    used_rows = len(rows)
    if used_rows < np.count_nonzero(all_groups.index >= 0):
        if isinstance(tally, Linear) and not is_sparse(raw) and not settings.group_effects:
            source = work.regression if candidate is with_source else None
            tally = relearn_from_all_rows(target, all_groups, work, tally, shares, source)
            run, used_rows = replace(run, scores=tally.score_batch(candidate.rows)), int(all_groups.sizes.sum())
        else:
            note(f"Tally learnt from a sample of {used_rows:,} grouped rows.")

    tally_weight, partner_weight = mixing_weights(run.scores, run.partner_scores, judgement)
    logits = tally_weight * run.scores + partner_weight * run.partner_scores
    offset = share_offset(logits, shares)
    own = blended([tally, Linear(run.partner.weights, run.partner.intercept)], [tally_weight, partner_weight], offset)
    predictor = scaled(work.scaling, own)
    if candidate is with_source:
        source_weight = partner_weight * run.partner.slope / spread(reference)
        predictor = blended([predictor, source_model], [1, source_weight], np.zeros(len(shares)))
    summary = _summary(len(all_groups.counts), used_rows, judgement, candidate is with_source)
    findings = Findings(summary, held_out_counts=_held_out_counts(held, judgement, groups, group_numbers, all_groups))
    return Learned(predictor, findings, _target_logits(predictor, target, rows, logits + offset))


def _most_rows(target: Matrix, settings: Settings) -> int:
    if settings.exact_kernel or settings.group_effects:
        return MOST_DUAL_ROWS
    return target.shape[0] if is_sparse(target) and not is_remote(target) else SAMPLE_ROWS


def _choose(
    with_source: Candidate, work: Workspace, folds: list[Array], expected: Judgement, has_partner: bool
) -> tuple[Candidate, HeldOut | None, Judgement]:
    """Keep the source, unless a challenger without it predicts the held-out totals clearly better."""
    expected = expected if has_partner else replace(expected, partner_share=0.0)
    if not folds:
        return with_source, None, expected
    held = with_source.hold_out(folds)
    judgement = judge(held, expected, has_partner)
    if not has_partner or (with_source.is_plentiful and _source_helps(with_source, held, expected)):
        return with_source, held, judgement
    form, nothing = work.regression.without_source(), np.zeros(with_source.reference.shape)
    challenger = replace(with_source, form=form, reference=nothing)
    # It must lead on the first fold before it is worth running on the others.
    leads = [judge(side.hold_out(folds[:1]), expected, False).evidence for side in (with_source, challenger)]
    if leads[1] > leads[0]:
        challenger_held = challenger.hold_out(folds)
        challenger_judgement = judge(challenger_held, expected)
        if challenger_judgement.evidence > judgement.evidence + CHALLENGER_LEAD:
            return challenger, challenger_held, challenger_judgement
    return with_source, held, judgement


def _source_helps(with_source: Candidate, held: HeldOut, expected: Judgement) -> bool:
    """Whether the source's model alone predicts the totals clearly better than a constant does."""
    reference = with_source.reference[held.rows]
    alone, constant = (replace(held, tally=scores) for scores in (reference, 0 * reference))
    return judge(alone, expected, False).evidence > judge(constant, expected, False).evidence + CHALLENGER_LEAD


def _held_out_counts(
    held: HeldOut | None, judgement: Judgement, groups: Groups, numbers: Array, all_groups: Groups
) -> Array | None:
    if held is None:
        return None
    proba = softmax(held.logits(judgement.partner_share, judgement.spread))
    shares = group_sums(proba, held.groups.index, len(held.groups.counts)) / held.groups.sizes[:, None]
    counts, which = np.full(all_groups.counts.shape, np.nan), numbers[np.unique(groups.index[held.rows])]
    counts[which] = shares * all_groups.sizes[which, None]
    return counts


def _target_logits(predictor: Predictor, target: Matrix, rows: Array, held_out_logits: Array) -> Array | None:
    """A row that was learnt from keeps the logits in which its own label has no part."""
    if is_remote(target):
        return None
    if len(rows) == target.shape[0]:
        return held_out_logits
    logits = predictor.scores(target)
    logits[rows] = held_out_logits
    return logits


def _summary(groups: int, rows: int, judgement: Judgement, kept_source: bool) -> str:
    learnt = f"Tally learnt from the totals of {groups:,} group{'s' * (groups != 1)} ({rows:,} target rows)"
    if not kept_source:
        return f"{learnt} and set the source aside, because that predicted held-out totals clearly better."
    if judgement.partner_share > 0.5:
        return (
            f"{learnt}, but stayed close to the source's model, shifted to the target's class shares, "
            "because the classes overlap too much for labelling the target's rows to be safe."
        )
    return f"{learnt}: it labelled the rows to agree with their totals, starting from the source, and refitted on them."
