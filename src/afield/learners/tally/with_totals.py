"""Tally, from a problem with totals to a predictor."""

from dataclasses import replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.base import Learned
from afield.learners.calibration import spread
from afield.learners.sampling import FEWEST_TARGET_ROWS
from afield.learners.source.blend import fit_source_blend
from afield.learners.tally.all_rows import relearn_from_all_rows
from afield.learners.tally.candidate import Candidate, Run, fold_groups
from afield.learners.tally.evidence import HeldOut, Judgement, expect, judge, mixing_weights
from afield.learners.tally.few_rows import are_too_few, learn_shares_only
from afield.learners.tally.forms import Form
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
    raw = target if len(rows) == target.shape[0] and not is_remote(target) else target[rows]
    if are_too_few(raw):
        return learn_shares_only(problem, all_groups, settings, rng)
    if len(all_groups.counts) < FEW_GROUPS:
        warn(
            f"There are totals for fewer than {FEW_GROUPS} groups. They fix the class shares, but cannot show "
            "whether the model is right about single rows. Smaller groups would teach more."
        )
    shares = groups.overall_shares(problem.source_shares)
    work = prepare(problem, raw, shares, groups.index if settings.group_effects else None, settings, rng)
    form = work.form(settings, rng)
    if settings.estimator is None and target.shape[0] <= SAMPLE_ROWS:
        source_model = fit_source_blend(problem, settings.keep_source_rows, rng).predictor
        reference = source_model.scores(raw)
        # On weak features, the probe's few rows understate what the whole source has learnt.
        work = replace(work, clarity=max(work.clarity, min(spread(reference), 1.0)))
    else:
        source_model = scaled(work.scaling, form.predictor(None))
        reference = source_model.scores(raw)

    with_source, neighbours = _first_candidate(form, work, reference, groups, problem.source_shares, settings)
    folds = fold_groups(groups, form.most_folds, rng)
    run = with_source.run_on_all(folds)
    agreement = None if neighbours is None else neighbours.agreement(run.labels.argmax(axis=1), len(shares))
    expected = expect(work.clarity, len(rows) / len(shares), agreement)
    has_partner = settings.estimator is None and not settings.group_effects
    candidate, held, judgement = _choose(with_source, work, folds, expected, has_partner)
    keeps_source = candidate is with_source
    if not keeps_source:
        run = candidate.run_on_all(folds)

    tally = candidate.form.predictor(run.labels)
    used_rows = len(rows)
    if used_rows < np.count_nonzero(all_groups.index >= 0):
        if isinstance(tally, Linear) and not is_sparse(raw) and not settings.group_effects:
            source = work.regression if keeps_source else None
            tally = relearn_from_all_rows(target, all_groups, work, tally, shares, source)
            run, used_rows = replace(run, scores=tally.score_batch(candidate.rows)), int(all_groups.sizes.sum())
        else:
            note(f"Tally learnt from a sample of {used_rows:,} grouped rows.")

    own, logits, reference_weight = _mix_with_partner(tally, run, judgement, shares)
    predictor = scaled(work.scaling, own)
    if keeps_source:
        weights = [1, reference_weight / spread(reference)]
        predictor = blended([predictor, source_model], weights, np.zeros(len(shares)))
    summary = _summary(len(all_groups.counts), used_rows, judgement, keeps_source)
    findings = Findings(summary, held_out_counts=_held_out_counts(held, judgement, groups, group_numbers, all_groups))
    return Learned(predictor, findings, _target_logits(predictor, target, rows, logits))


def _most_rows(target: Matrix, settings: Settings) -> int:
    if settings.exact_kernel or settings.group_effects:
        return MOST_DUAL_ROWS
    return target.shape[0] if is_sparse(target) and not is_remote(target) else SAMPLE_ROWS


def _first_candidate(
    form: Form, work: Workspace, reference: Array, groups: Groups, source_shares: Array, settings: Settings
) -> tuple[Candidate, Neighbours | None]:
    """The candidate that starts from the source's scores, and the rows' neighbours if they are few enough to find."""
    rows, (count, classes) = work.regression.target, reference.shape
    neighbours = Neighbours(rows, work.regression.twins) if count <= MOST_DUAL_ROWS else None
    graph = neighbours if suits_neighbours(count, classes, work.clarity) and not settings.group_effects else None
    start = reference / spread(reference)
    return Candidate(form, rows, start, groups, source_shares, work.clarity, graph, settings.group_effects), neighbours


def _choose(
    with_source: Candidate, work: Workspace, folds: list[Array], expected: Judgement, has_partner: bool
) -> tuple[Candidate, HeldOut | None, Judgement]:
    """Keep the source, unless a challenger without it predicts the held-out totals clearly better."""
    expected = expected if has_partner else replace(expected, partner_share=0.0)
    if not folds:
        return with_source, None, expected
    held = with_source.hold_out(folds)
    judgement = judge(held, expected, has_partner)
    # If one group has nearly all the rows, a challenger learns nothing without it, and could lead only by luck.
    is_lopsided = len(with_source.reference) - with_source.groups.sizes.max() < FEWEST_TARGET_ROWS
    if not has_partner or is_lopsided or (with_source.is_plentiful and _source_helps(with_source, held, expected)):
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


def _mix_with_partner(
    tally: Predictor, run: Run, judgement: Judgement, shares: Array
) -> tuple[Predictor, Array, float]:
    """The mixed model on scaled rows, the rows' held-out logits, and the weight left for the source's scores."""
    weights = mixing_weights(run.scores, run.partner_scores, judgement)
    logits = weights[0] * run.scores + weights[1] * run.partner_scores
    offset = share_offset(logits, shares)
    mixed = blended([tally, Linear(run.partner.weights, run.partner.intercept)], weights, offset)
    return mixed, logits + offset, weights[1] * run.partner.slope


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
