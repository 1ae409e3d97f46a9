"""Tally on unlabelled rows alone. The target's class shares are unknown, so it moves only as far as looks safe."""

from dataclasses import replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.base import Learned
from afield.learners.calibration import spread
from afield.learners.scaling import fit_round_scaling
from afield.learners.source.blend import fit_source_blend
from afield.learners.tally.evidence import as_logits, expect, mixing_weights
from afield.learners.tally.neighbours import Neighbours, suits_neighbours
from afield.learners.tally.ridges import MOST_DUAL_ROWS
from afield.learners.tally.rounds import SHARPNESS, self_train
from afield.learners.tally.twins import find_twins
from afield.learners.tally.workspace import FEWEST_CENTRED_ROWS, Settings, prepare
from afield.numerics.matrices import is_sparse, softmax
from afield.predictors.blend import blended
from afield.predictors.scaled import scaled
from afield.problem.findings import Findings
from afield.problem.problem import Problem

# The class shares move from the predicted ones towards the expected by this times the neighbours' disagreement.
DOUBT = 2.5
# While rounds run, the shares follow the model's own predictions by at most this share.
MOST_FREEDOM = 0.7
ROWS_AT_HALF_FREEDOM = 15  # in each class
# Below this, with no totals to correct it, self-training mostly repeats its own mistakes.
LEAST_CLARITY = 1.5
LEAST_AGREEMENT = 0.5
LEAST_SOURCE_SHARE = 0.1


def learn_without_totals(problem: Problem, target: Matrix, settings: Settings, rng: np.random.Generator) -> Learned:
    blend = fit_source_blend(problem, settings.keep_source_rows, rng)
    if target.shape[0] < FEWEST_CENTRED_ROWS:
        return Learned(blend.predictor, Findings(f"The target has too few rows to learn from. {blend.summary}"))
    rows = target[np.sort(rng.permutation(target.shape[0])[:MOST_DUAL_ROWS])]
    count, classes = rows.shape[0], len(problem.classes)
    reference = blend.predictor.scores(rows)
    neighbours = Neighbours(rows if is_sparse(rows) else fit_round_scaling(rows).apply(rows), find_twins(rows))
    # Where neighbours get the same class, the predictions follow the target's own clusters, and so do their shares.
    agreement, predicted = neighbours.agreement(reference.argmax(axis=1), classes), _confident_shares(reference)
    shares = predicted + min(1.0, DOUBT * (1 - agreement)) * (blend.shares - predicted)
    work = prepare(problem, rows, shares, None, settings, rng)
    if work.clarity < LEAST_CLARITY:
        reason = "The classes overlap too much to learn from unlabelled rows safely; totals by group would help."
        return Learned(blend.predictor, Findings(f"{reason} {blend.summary}"))
    freedom = MOST_FREEDOM * count / (count + ROWS_AT_HALF_FREEDOM * classes)

    def label(scores: Array) -> Array:
        return softmax(as_logits(scores, SHARPNESS, shares + freedom * (_confident_shares(scores) - shares)))

    form = work.form(settings, rng)
    spreads_labels = agreement >= LEAST_AGREEMENT and suits_neighbours(count, classes, work.clarity)
    labels, scores = self_train(form, neighbours if spreads_labels else None, np.arange(count), label, reference)
    expected = expect(work.clarity, count / classes, neighbours.agreement(labels.argmax(axis=1), classes))
    source_share = LEAST_SOURCE_SHARE + (1 - LEAST_SOURCE_SHARE) * expected.partner_share
    weights = mixing_weights(scores, reference, replace(expected, partner_share=source_share))
    predictor = blended([scaled(work.scaling, form.predictor(labels)), blend.predictor], weights, np.zeros(classes))
    summary = (
        f"With no totals, tally estimated the target's class shares, labelled {count:,} of its rows to fit them, "
        "refitted on those rows, and mixed the result with the source's model."
    )
    return Learned(predictor, Findings(summary))


def _confident_shares(scores: Array) -> Array:
    """Nearly the shares of the predicted classes. Calibrated probabilities would lean towards the source's."""
    return softmax(scores * (4 / spread(scores))).mean(axis=0)
