"""MultiSTLP from a problem to a predictor, step by step. Three of its baselines are the same steps with fewer parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from afield.arrays import Array
from afield.errors import InputError
from afield.learners.base import Learned
from afield.learners.distillation import FITTED_ROWS, distil
from afield.learners.multistlp import layout
from afield.learners.multistlp.group_targets import group_targets
from afield.learners.multistlp.layout import Source
from afield.learners.multistlp.logits import HeldOut, class_columns, likely_overall_shares, matched_offset
from afield.learners.multistlp.machines import Machines, TargetLoss, warn_unconverged
from afield.learners.multistlp.mean_matching import match_means
from afield.learners.multistlp.settings import Settings
from afield.learners.multistlp.source_weights import source_weights
from afield.learners.multistlp.spaces import Space, averaging_matrix
from afield.learners.parameters import generator
from afield.numerics.dual import Dual
from afield.numerics.matrices import scale_rows
from afield.numerics.sampling import sample_rows
from afield.predictors.base import Predictor
from afield.predictors.blend import calibrated
from afield.predictors.kernel import Kernel
from afield.predictors.scaled import Scaled, Scaling
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.totals.groups import Groups

# Logits are about this many times an SVM's scores, until held-out rows say otherwise.
SLOPE_GUESS = 3.0
MANY_CLASSES = 100
MOST_ROWS_BY_CLASSES = 10**7  # with many classes: under a minute on one core


@dataclass(frozen=True, eq=False)
class Transfer:
    """A fitted model. Its logits are slope * svm(scaling(x)) + offset."""

    scaling: Scaling
    svm: Predictor
    slope: float
    offset: Array
    target_scores: Array
    width: float | None  # None for the linear kernel
    gamma: Array  # (models, sources)

    def learned(self, findings: Findings) -> Learned:
        predictor = Scaled(self.scaling, calibrated(self.svm, self.slope, self.offset))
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
) -> Transfer:
    """Fit the target's model. `members` lists each source's rows, and may be empty.

    By default the target's loss is that of inverse calibration on the groups' totals.
    """
    assert problem.target is not None
    _check_work(problem.source.shape[0] + problem.target.shape[0], len(problem.classes))
    rng = generator(settings.random_state)
    grouped = slice(None) if (groups.index >= 0).all() else np.flatnonzero(groups.index >= 0)
    scaling = layout.choose_scaling(problem.source, problem.target, settings, rng)
    whole_target = scaling.apply(problem.target)
    target, averaging = whole_target[grouped], averaging_matrix(groups.index[grouped])
    sources = [Source(scaling.apply(problem.source[m]), problem.labels[m], problem.weights[m]) for m in members]
    width = layout.choose_width(sources, target, settings)
    if settings.representatives:
        sources = [layout.thinned(source, width) for source in sources]
    space = layout.build_space(sources, target, averaging, width, settings, rng)

    if settings.mean_matching == "cost":
        sources = [
            replace(s, weights=w) for s, w in zip(sources, _matched(space, sources, groups, settings), strict=True)
        ]
    elif settings.mean_matching == "features":
        pairs = zip(sources, _matched(space, sources, groups, settings), strict=True)
        sources = [replace(s, rows=scale_rows(s.rows, w / s.weights)) for s, w in pairs]
        space = layout.build_space(sources, target, averaging, width, settings, rng)

    shares = likely_overall_shares(groups, problem.source_shares)
    machines = Machines(space, sources, [1] if len(shares) == 2 else list(range(len(shares))), settings)
    gamma = source_weights(machines, target, groups, shares, rng)
    held = HeldOut.draw(space.starts[-1], groups, shares, rng)
    fitted = machines.fit(gamma, target_loss or _inverse_calibration(machines, gamma, groups, shares, rng), held)

    weights = class_columns(np.column_stack([machine.weights for machine in fitted]))
    svm: Predictor = space.predictor(weights, class_columns(np.array([machine.intercept for machine in fitted])))
    if isinstance(svm, Kernel) and not settings.exact_kernel:
        source = scaling.apply(sample_rows(problem.source, FITTED_ROWS, rng))
        svm = distil(svm, source, whole_target, settings.keep_source_rows, rng)
    scores = svm.scores(whole_target)
    slope = _slope(machines, gamma, held, np.column_stack([machine.held_out_weights for machine in fitted]))
    offset = matched_offset(slope * scores[grouped], shares, settings.intercept)
    return Transfer(scaling, svm, slope, offset, scores, width, gamma)


def _check_work(rows: int, classes: int) -> None:
    if classes > MANY_CLASSES and rows * classes > MOST_ROWS_BY_CLASSES:
        raise InputError(
            f"This method fits several SVMs for each class, which would take too long with {classes:,} classes and "
            f"{rows:,} rows. Give at most {MOST_ROWS_BY_CLASSES // classes:,} rows, of source and target together, "
            f"or merge the classes into {MANY_CLASSES}."
        )


def _matched(space: Space, sources: Sequence[Source], groups: Groups, settings: Settings) -> list[Array]:
    mix = groups.sizes / groups.sizes.sum()
    changes = [match_means(space, a, source.weights, mix, settings.matching_ridge) for a, source in enumerate(sources)]
    if not all(change.converged for change in changes):
        warn_unconverged()
    return [source.weights + change.coefficients for source, change in zip(sources, changes, strict=True)]


def _inverse_calibration(
    machines: Machines, gamma: Array, groups: Groups, shares: Array, rng: np.random.Generator
) -> TargetLoss:
    settings = machines.settings
    targets = group_targets(groups, shares, settings.tolerance)
    trust = targets.trust.copy()
    if settings.adapts_costs:
        # Where labels are mostly chance, so is a group's share. It is then trusted as a noisy count is: by the square.
        trust[:, machines.labels] *= machines.predictability(gamma, rng) ** 2

    def loss(space: Space, label: int, held: Array) -> Dual:
        costs = settings.C_target * trust[:, label]
        return Dual(targets.scores[:, label], -costs, costs, targets.tubes[:, label]).without(held)

    return loss


def _slope(machines: Machines, gamma: Array, held: HeldOut, weights: Array) -> float:
    space, sources = machines.space, machines.sources
    on_sources, on_target = (class_columns(scores) for scores in space.on_all(weights))
    labels = np.concatenate([np.zeros(0, int), *(source.labels for source in sources)])
    # A source that the model ignores says nothing of how sure it should be.
    counted = np.concatenate([[], *(s.weights * share for s, share in zip(sources, gamma.mean(axis=0), strict=True))])
    return held.slope(on_sources, labels, counted, on_target, SLOPE_GUESS)
