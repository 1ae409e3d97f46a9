"""Tally on unlabelled rows alone. The target's class shares are unknown, so it moves only as far as looks safe."""

from dataclasses import replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.base import Learned
from afield.learners.sampling import sample_source
from afield.learners.scaling import fit_round_scaling
from afield.learners.source.blend import fit_source_blend
from afield.learners.tally.evidence import as_logits, expect, mixing_weights
from afield.learners.tally.few_rows import are_too_few
from afield.learners.tally.neighbours import Neighbours, suits_neighbours
from afield.learners.tally.ridges import MOST_DUAL_ROWS
from afield.learners.tally.rounds import SHARPNESS, self_train
from afield.learners.tally.shares import (
    cautious_shares,
    change_of_shares,
    evened_shares,
    predicted_shares,
    shifted_shares,
    trust_in_shift,
)
from afield.learners.tally.twins import find_twins
from afield.learners.tally.workspace import Settings, prepare
from afield.numerics.matrices import is_sparse, softmax, stack_rows
from afield.predictors.blend import blended
from afield.predictors.scaled import scaled
from afield.problem.findings import Findings
from afield.problem.problem import Problem

SOURCE_ROWS = 2000
# While rounds run, the shares follow the model's own predictions by at most this much.
MOST_FREEDOM = 0.7
ROWS_AT_HALF_FREEDOM = 15  # in each class
# Below this, with no totals to correct it, self-training mostly repeats its own mistakes.
LEAST_CLARITY = 1.5
LEAST_AGREEMENT = 0.5
LEAST_SOURCE_SHARE = 0.1


def learn_without_totals(problem: Problem, target: Matrix, settings: Settings, rng: np.random.Generator) -> Learned:
    blend = fit_source_blend(problem, settings.keep_source_rows, rng)
    rows = target[np.sort(rng.permutation(target.shape[0])[:MOST_DUAL_ROWS])]
    if are_too_few(rows):
        return Learned(blend.predictor, Findings(f"The target has too few rows to learn from. {blend.summary}"))
    count, classes, source_shares = rows.shape[0], len(problem.classes), problem.source_shares
    sample = sample_source(problem, SOURCE_ROWS, rng)
    scaled_source, scaled_rows = _scaled_together(sample.source, rows)
    neighbours = Neighbours(scaled_rows, find_twins(rows))

    reference = blend.predictor.scores(rows)
    shifted = shifted_shares(reference, source_shares)
    trust = trust_in_shift(scaled_source, sample.labels, scaled_rows, source_shares, shifted, rng)
    prior = trust * shifted + (1 - trust) * evened_shares(source_shares, shifted)
    offset = change_of_shares(source_shares, prior)
    reference = reference + offset
    agreement = neighbours.agreement(reference.argmax(axis=1), classes)
    shares = trust * shifted + (1 - trust) * cautious_shares(reference, prior, agreement)

    work = prepare(problem, rows, shares, None, settings, rng)
    if work.clarity < LEAST_CLARITY:
        reason = "The classes overlap too much to label the target's rows safely; totals by group would help."
        moved = " It is shifted towards the class shares that the target's rows suggest." * (trust > 0)
        source_model = blended([blend.predictor], [1], trust * change_of_shares(source_shares, shifted))
        return Learned(source_model, Findings(f"{reason} {blend.summary}{moved}"))
    freedom = MOST_FREEDOM * count / (count + ROWS_AT_HALF_FREEDOM * classes)

    def label(scores: Array) -> Array:
        return softmax(as_logits(scores, SHARPNESS, shares + freedom * (predicted_shares(scores) - shares)))

    form = work.form(settings, rng)
    spreads_labels = agreement >= LEAST_AGREEMENT and suits_neighbours(count, classes, work.clarity)
    labels, scores = self_train(form, neighbours if spreads_labels else None, np.arange(count), label, reference)
    expected = expect(work.clarity, count / classes, neighbours.agreement(labels.argmax(axis=1), classes))
    least_say = max(LEAST_SOURCE_SHARE, 1 / (1 + count / (ROWS_AT_HALF_FREEDOM * classes)))
    source_say = least_say + (1 - least_say) * expected.partner_share
    weights = mixing_weights(scores, reference, replace(expected, partner_share=source_say))
    predictor = blended([scaled(work.scaling, form.predictor(labels)), blend.predictor], weights, weights[1] * offset)
    summary = (
        f"With no totals, tally estimated the target's class shares, labelled {count:,} of its rows to fit them, "
        "refitted on those rows, and mixed the result with the source's model."
    )
    return Learned(predictor, Findings(summary))


def _scaled_together(source: Matrix, target: Matrix) -> tuple[Matrix, Matrix]:
    if is_sparse(source):
        return source, target
    both = stack_rows([source, target])
    both = fit_round_scaling(both).apply(both).astype(np.float32, copy=False)
    return both[: len(source)], both[len(source) :]
