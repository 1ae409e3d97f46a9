"""MultiSTLP from a problem to a predictor, step by step. Three of its baselines are the same steps with fewer parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from afield.arrays import Array
from afield.errors import InputError
from afield.learners.base import Learned
from afield.learners.distillation import FITTED_ROWS, distil
from afield.learners.multistlp.calibration import (
    HeldOut,
    class_columns,
    group_targets,
    likely_overall_shares,
    matched_offset,
)
from afield.learners.multistlp.representatives import representative_source
from afield.learners.multistlp.settings import Settings
from afield.learners.multistlp.spaces import (
    SourceRows,
    Space,
    averaging_matrix,
    build_space,
    choose_scaling,
    choose_width,
)
from afield.learners.multistlp.svms import CoupledSVMs, TargetLoss
from afield.learners.multistlp.weights import matched_weights, source_weights
from afield.learners.parameters import generator
from afield.numerics.dual import Dual
from afield.numerics.matrices import scale_rows
from afield.numerics.sampling import sample_rows
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.kernel import Kernel
from afield.predictors.scaled import Scaled, Scaling
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.totals.groups import Groups

# Logits are about this many times an SVM's scores, until held-out rows say otherwise.
SLOPE_GUESS = 3.0
MANY_CLASSES = 100
MOST_ROWS_BY_CLASSES = 10**7  # with many classes


@dataclass(frozen=True, eq=False)
class TransferModel:
    """A fitted model. Its logits are slope * svm(scaling(x)) + offset."""

    scaling: Scaling
    svm: Predictor
    slope: float
    offset: Array
    target_scores: Array
    width: float | None  # None for the linear kernel
    gamma: Array  # (models, sources)

    def learned(self, findings: Findings) -> Learned:
        predictor = Scaled(self.scaling, blended([self.svm], [self.slope], self.offset))
        return Learned(predictor, findings, self.slope * self.target_scores + self.offset)

    @property
    def kind(self) -> str:
        return "A linear SVM" if self.width is None else "An SVM with an RBF kernel"


def fit_transfer(
    problem: Problem,
    groups: Groups,
    members: Sequence[Array],
    settings: Settings,
    target_loss: TargetLoss | None = None,
) -> TransferModel:
    """Fit the target's model w_t of each class against the rest, beside a model w_i for each of M sources::

        min 1/2 |w_t|^2 + C_target sum_groups max(0, |mean score - logit(share)| - tube)
            + sum_i (|w_i|^2 + transfer M gamma_i |w_t - w_i|^2 + C_source sum_rows weight hinge(w_i)) / 2M

    This is Eq. 14 of the MultiSTLP paper, with the coupling "weighted". `members` lists each source's rows, and may
    be empty. `target_loss` replaces the sum over the groups.
    """
    assert problem.target is not None
    _check_work(problem.source.shape[0] + problem.target.shape[0], len(problem.classes))
    rng = generator(settings.random_state)
    grouped = slice(None) if (groups.index >= 0).all() else np.flatnonzero(groups.index >= 0)
    scaling = choose_scaling(problem.source, problem.target, settings, rng)
    whole_target = scaling.apply(problem.target)
    target = whole_target[grouped]
    averaging = averaging_matrix(groups.index[grouped])
    sources = [SourceRows(scaling.apply(problem.source[m]), problem.labels[m], problem.weights[m]) for m in members]
    width = choose_width(sources, target, settings)
    if settings.representatives:
        sources = [representative_source(source, width) for source in sources]
    space = build_space(sources, target, averaging, width, settings, rng)

    if settings.mean_matching is not None:
        matched = zip(sources, matched_weights(space, sources, groups, settings.matching_ridge), strict=True)
        if settings.mean_matching == "cost":
            sources = [replace(source, weights=weights) for source, weights in matched]
        else:
            sources = [replace(source, rows=scale_rows(source.rows, new / source.weights)) for source, new in matched]
            space = build_space(sources, target, averaging, width, settings, rng)

    shares = likely_overall_shares(groups, problem.source_shares)
    svms = CoupledSVMs(space, sources, [1] if len(shares) == 2 else list(range(len(shares))), settings)
    gamma = source_weights(svms, target, groups, shares, rng)
    held = HeldOut.draw(space.starts[-1], groups, shares, rng)
    target_loss = target_loss or _inverse_calibration(svms, gamma, groups, shares, rng)
    fitted = svms.fit(gamma, target_loss, held)

    weights = class_columns(np.column_stack([each.weights for each in fitted]))
    intercepts = class_columns(np.array([each.intercept for each in fitted]))
    svm: Predictor = space.predictor(weights, intercepts)
    if isinstance(svm, Kernel) and not settings.exact_kernel:
        source = scaling.apply(sample_rows(problem.source, FITTED_ROWS, rng))
        svm = distil(svm, source, whole_target, settings.keep_source_rows, rng)
    scores = svm.scores(whole_target)
    slope = _held_out_slope(svms, gamma, held, np.column_stack([each.held_out_weights for each in fitted]))
    offset = matched_offset(slope * scores[grouped], shares, settings.intercept)
    return TransferModel(scaling, svm, slope, offset, scores, width, gamma)


def _check_work(rows: int, classes: int) -> None:
    if classes > MANY_CLASSES and rows * classes > MOST_ROWS_BY_CLASSES:
        raise InputError(
            f"This method fits several SVMs for each class, which would take too long with {classes:,} classes and "
            f"{rows:,} rows. Give at most {MOST_ROWS_BY_CLASSES // classes:,} rows, of source and target together, "
            f"or merge the classes into {MANY_CLASSES}."
        )


def _inverse_calibration(
    svms: CoupledSVMs, gamma: Array, groups: Groups, shares: Array, rng: np.random.Generator
) -> TargetLoss:
    settings = svms.settings
    targets = group_targets(groups, shares, settings.tolerance)
    cost_factors = targets.cost_factors.copy()
    if settings.adapts_costs:
        # Where labels are mostly chance, so is a group's share. Its cost then falls as a noisy count's: by the square.
        cost_factors[:, svms.labels] *= svms.predictability(gamma, rng) ** 2

    def loss(space: Space, label: int, held: Array) -> Dual:
        costs = settings.C_target * cost_factors[:, label]
        return Dual(targets.scores[:, label], -costs, costs, targets.tubes[:, label]).without(held)

    return loss


def _held_out_slope(svms: CoupledSVMs, gamma: Array, held: HeldOut, weights: Array) -> float:
    space = svms.space
    sources = svms.sources
    on_sources, on_target = (class_columns(scores) for scores in space.on_all(weights))
    labels = np.concatenate([np.zeros(0, int), *(source.labels for source in sources)])
    # A source that the model ignores says nothing of how sure it should be.
    counted = np.concatenate([[], *(s.weights * share for s, share in zip(sources, gamma.mean(axis=0), strict=True))])
    return held.slope(on_sources, labels, counted, on_target, SLOPE_GUESS)
