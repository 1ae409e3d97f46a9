"""Tally on unlabelled rows alone. The target's class shares are unknown, so it moves only as far as looks safe."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.approximation import sample_rows
from afield.learners.base import Learned
from afield.learners.calibration import spread
from afield.learners.scaling import fit_round_scaling
from afield.learners.source.blend import fit_source_blend
from afield.learners.tally.evidence import expect
from afield.learners.tally.neighbours import Neighbours
from afield.learners.tally.ridges import MOST_DUAL_ROWS
from afield.learners.tally.rounds import SHARPNESS, self_train
from afield.learners.tally.twins import find_twins
from afield.learners.tally.workspace import FEWEST_CENTRED_ROWS, Settings, prepare
from afield.numerics.counts import share_offset
from afield.numerics.matrices import is_sparse, softmax
from afield.predictors.blend import blended
from afield.predictors.scaled import scaled
from afield.problem.findings import Findings
from afield.problem.problem import Problem

# The class shares move from the predicted towards the expected by this times the neighbours' disagreement.
DOUBT = 2.0
FREEDOM = 0.0
MIX = 0.1


def learn_without_totals(problem: Problem, target: Matrix, settings: Settings, rng: np.random.Generator) -> Learned:
    blend = fit_source_blend(problem, settings.keep_source_rows, rng)
    if target.shape[0] < FEWEST_CENTRED_ROWS:
        return Learned(blend.predictor, Findings(f"The target has too few rows to learn from. {blend.summary}"))
    rows, classes = sample_rows(target, MOST_DUAL_ROWS, rng), len(problem.classes)
    reference = blend.predictor.scores(rows)
    neighbours = Neighbours(rows if is_sparse(rows) else fit_round_scaling(rows).apply(rows), find_twins(rows))
    predicted = _confident_shares(reference)
    doubt = min(1.0, DOUBT * (1 - neighbours.agreement(reference.argmax(axis=1), classes)))
    shares = predicted + doubt * (blend.shares - predicted)
    work = prepare(problem, rows, shares, None, settings, rng)
    expected = expect(work.clarity, rows.shape[0] / classes)
    form = work.form(settings, rng)

    def label(scores: Array) -> Array:
        logits = scores * (SHARPNESS / spread(scores))
        return softmax(logits + share_offset(logits, shares + FREEDOM * (_confident_shares(scores) - shares)))

    labels, scores = self_train(form, neighbours, np.arange(rows.shape[0]), label, reference)
    share = MIX + (1 - MIX) * expected.partner_share
    weights = np.array([(1 - share) / spread(scores), share / spread(reference)])
    weights *= expected.spread / spread(weights[0] * scores + weights[1] * reference)
    predictor = blended([scaled(work.scaling, form.predictor(labels)), blend.predictor], weights, np.zeros(classes))
    return Learned(predictor, Findings("Tally labelled the target's rows."))


def _confident_shares(scores: Array) -> Array:
    return softmax(scores * (4 / spread(scores))).mean(axis=0)
