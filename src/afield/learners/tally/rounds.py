"""Self-training: the label step and the model step in turn, with no row's label confirming itself."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import nnls

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.calibration import implied_skill, ramp, spread, stack
from afield.learners.source.blend import Base
from afield.learners.tally.labels import FIRST_SWEEPS, Evidence, LabelStep
from afield.learners.tally.sample import UNGROUPED_ROWS, Estimate, Options, Sample
from afield.learners.tally.steps import CrossFit, ModelStep, RidgeStep, base_worth
from afield.numerics.graphs import neighbour_graph
from afield.numerics.matrices import (
    doubly_centred,
    group_sums,
    is_sparse,
    scale_rows,
    softmax,
)
from afield.problem.problem import Problem
from afield.progress import track
from afield.totals.groups import Groups
from afield.totals.matching import Matcher

LABEL_TOLERANCE = 0.05  # rounds end when one moves the labels of fewer rows than this for each group
ROUND_STEP = 0.8  # full steps go back and forth between neighbours
NEIGHBOUR_ROWS = (UNGROUPED_ROWS, 4500)  # finding them is quadratic, so they fade out
NEIGHBOUR_CLASS_ROWS = (10, 30)  # and with few rows of a class, they are of other classes
HELD_OUT_EFFECT = 0.25  # a held-out group's logits are all off by about this much
LEAST_TRUST = 0.1  # that is worth twice the time of a fit; held-out totals can still raise its weight from there
ASKED_FOR = 0.5  # the least trust in a step that the user has set an option of


def self_trained(
    start: Estimate,
    sample: Sample,
    base: Base,
    problem: Problem,
    options: Options,
    randomness: list[float],
    rng: np.random.Generator,
) -> tuple[Estimate, Estimate | None]:
    """The model for comparing rows within a group; and what to add for the groups' effects, if it found any."""
    correlation = _correlation(sample.start.logits, start.logits)
    trust = _trust(start, sample, base, options, correlation, 1 in randomness)
    if trust < LEAST_TRUST or not sample.copies.any():
        return start, None
    step: ModelStep
    if options.estimator is not None:
        step = CrossFit(options.estimator, sample, problem, rng)
    else:
        # A source that predicts nothing, or that the totals contradict, has no say.
        source_trust = ramp(base.skill, constants.FEATURE_SKILL) * ramp(correlation, (0, 0.3))
        is_curved = options.kernel == "rbf" or (options.kernel == "auto" and (base.is_curved or options.exact_kernel))
        step = RidgeStep(sample, problem, is_curved and not is_sparse(sample.X), source_trust, options, rng)
    rows, classes = start.logits.shape
    has_totals = sample.evidence.freedom is None
    vote_weight = (1 - ramp(rows, NEIGHBOUR_ROWS)) * ramp(rows / classes, NEIGHBOUR_CLASS_ROWS)
    neighbours = Neighbours(step.rows, sample.copies, vote_weight) if vote_weight or not has_totals else None
    if neighbours is not None and not has_totals:  # with nothing to correct them, they must agree from the start
        neighbours.weight *= ramp(neighbours.agreement(start.logits), constants.START_AGREEMENT)

    # With no base, the first labels are so noisy that neighbours would only spread them.
    first_vote = step.rounds // 2 if base.is_flat else 0

    def run(number: int) -> tuple[Array, Array]:
        train = sample.train[number]
        evidence = sample.evidence.of_rows(train)
        return _run_rounds(step, neighbours, train, evidence, sample.runs(start)[number], first_vote)

    # Each fold is refitted from the start, or its totals would have shaped the others' labels.
    (labels, scores), *folds = sample.fits(run, "Self-training")
    if len(labels) < rows:  # a fold was left out, and its totals join in the last step
        labels = LabelStep(sample.evidence, constants.NOISE_DISCOUNT)(_sharpened(scores))

    share = trust * (1 - np.interp(base_worth(sample), (0, 1), constants.BASE_SHARE))
    if neighbours is not None and not has_totals:
        share *= np.interp(neighbours.agreement(labels), constants.AGREEMENT, (0.1, 1))
    own = Estimate(step.predictor(labels), scores, tuple(each for _, each in folds))
    stacked = _stacked(start, own, share, trust, sample)

    by_grouping = [
        (1 - random) * _confounding(start.logits[rows], labels[rows], scores[rows], groups)
        for random, (rows, groups) in zip(randomness, sample.evidence.totals, strict=True)
        if len(groups.counts) > 1
    ]
    confounding = max(by_grouping, default=0)
    if not confounding:
        return stacked, None
    within = Estimate.blended([start, stacked], [confounding, 1 - confounding])
    within = replace(within, by_fold=stacked.by_fold).shifted_to(sample.evidence)
    return within, Estimate.blended([start, stacked], [-confounding, confounding])


def _stacked(start: Estimate, own: Estimate, share: float, trust: float, sample: Sample) -> Estimate:
    """The two together, with weights from held-out groups. `share` is the prior's for `own`, which has no scale.

    The start has one, and totals judge a scale poorly. So it is in doubt only as far as `own` is trusted.
    """
    size = spread(start.logits)
    expected_size = np.sqrt(constants.SHARPNESS * np.clip(size, 0.5, constants.SHARPNESS))
    weights = np.array([1 - share, share]) * size ** (1 - share) * expected_size**share
    runs = zip(sample.runs(start)[1:], own.by_fold, strict=True)
    by_fold = [np.stack([doubly_centred(scores) / spread(scores) for scores in pair]) for pair in runs]
    if by_fold:
        held_out = np.stack([sample.held_out(side) for side in zip(*by_fold, strict=True)])
        evidence = sample.evidence.of_rows(sample.held)
        likelihood = partial(evidence.log_likelihood, effect_deviations=[HELD_OUT_EFFECT] * len(evidence.groupings))
        weights = stack(held_out, likelihood, weights, trust * constants.FEATURE_SCALE_DEVIATION)
    fold_logits = [np.tensordot(weights, scores, 1) for scores in by_fold]
    both = Estimate.blended([start, own], weights / [size, spread(own.logits)])
    both = replace(both, by_fold=tuple(logits + sample.evidence.shift(logits) for logits in fold_logits))
    return both.shifted_to(sample.evidence)


def _trust(start: Estimate, sample: Sample, base: Base, options: Options, correlation: float, is_random: bool) -> float:
    """0 to 1: are the classes clear? The source says so or, where it was wrong, the regression on the totals."""
    # With no base, the regression's skill must be what a source's would have to be.
    by_totals = ramp(
        implied_skill(softmax(start.logits)), constants.TABLE_SKILL if base.is_flat else constants.TARGET_SKILL
    )
    # Straight classes may be clearer in the target than the source showed, and random groups can tell if they are.
    is_on_trial = by_totals > 0 and is_random and not (base.is_curved or is_sparse(sample.X))
    by_totals = max(by_totals * (1 - ramp(correlation, constants.WRONG_BASE)), LEAST_TRUST * is_on_trial)
    is_asked_for = sample.evidence.freedom is None and (options.kernel != "auto" or options.exact_kernel)
    # Whoever passes an estimator wants it to learn from its own labels too.
    trust = max(base.separability, by_totals, ASKED_FOR * is_asked_for, options.estimator is not None)
    return trust * (1 - sample.evidence.explained)


def _correlation(first: Array, second: Array) -> float:
    first = doubly_centred(first).ravel()
    second = doubly_centred(second).ravel()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))


def _run_rounds(
    step: ModelStep, neighbours: "Neighbours | None", train: Array, evidence: Evidence, start: Array, first_vote: int
) -> tuple[Array, Array]:
    """The training rows' soft labels, and all rows' scores. `evidence` is of the former, and `start` of the latter."""
    label = LabelStep(evidence, constants.NOISE_DISCOUNT)
    smooth = step.smoother(train)
    group_count = sum(len(groups.counts) for groups in evidence.groupings)
    labels = label(_sharpened(start[train]))
    for number in track(range(step.rounds), "Self-training"):
        scores = smooth(labels)[train]
        if neighbours is not None and number >= first_vote:
            scores = neighbours.mixed_in(scores, labels, train)
        change = label(_sharpened(scores)) - labels
        labels += ROUND_STEP * change
        # Few groups hold the labels loosely, and then a whole cluster can still turn after a lull.
        if number >= first_vote and np.abs(change).sum() / 2 < LABEL_TOLERANCE * group_count:
            break
    return labels, smooth(labels)


def _sharpened(scores: Array) -> Array:
    return scores * (constants.SHARPNESS / spread(scores))


def _confounding(start: Array, labels: Array, scores: Array, groups: Groups) -> float:
    """0 to 1: do the scores look to have credited features with the groups' own effects?

    Totals say nothing of the order of rows within a group. So the sign is that self-training has overturned that
    order, and still leaves part of the groups' differences unexplained.
    """
    group = groups.index
    sizes = np.bincount(group)

    def within(values: Array) -> Array:
        return values - (group_sums(values, group, len(sizes)) / sizes[:, None])[group]

    labels = doubly_centred(labels)
    predicted = doubly_centred(softmax(_sharpened(scores)))
    residuals = labels - predicted * (np.vdot(predicted, labels) / (np.vdot(predicted, predicted) + 1e-12))
    # By chance, a group's mean takes one row's worth of the residuals.
    by_rows = np.sum(within(residuals) ** 2) * len(group) / max(len(group) - len(sizes), 1)
    unexplained = (np.sum(residuals**2) - by_rows) / (np.sum(labels**2) + 1e-12)
    kept = _correlation(within(scores), within(Matcher([groups]).match(_sharpened(start), FIRST_SWEEPS)))
    return ramp(unexplained, constants.UNEXPLAINED) * (1 - ramp(kept, constants.KEPT_ORDER))


class Neighbours:
    """Links each distinct row to the nearest others. Copies share one node, so they are not neighbours."""

    def __init__(self, X: Matrix, copies: Array, weight: float = 1.0) -> None:
        self.weight = weight
        self._copies = copies
        nodes = X[np.unique(copies, return_index=True)[1]]
        graph = neighbour_graph(nodes, constants.NEIGHBOURS, cosine=is_sparse(nodes))
        graph = graph + graph.T
        self._step = scale_rows(graph, 1 / np.maximum(graph.sum(axis=1), 1))
        two_steps = self._step @ self._step
        # The chance that a walk of two or three steps ends where it began.
        self._returns = two_steps.diagonal() + two_steps.multiply(self._step.T).sum(axis=1)

    def mixed_in(self, scores: Array, labels: Array, train: Array) -> Array:
        """The training rows' scores, with their neighbours' labels as far as those explain what the scores do not."""
        votes = self.mean_labels(labels, train)[train]
        columns = np.column_stack([doubly_centred(part).ravel() for part in (scores, votes)])
        weights = nnls(columns, doubly_centred(labels).ravel())[0]
        mixed = weights[0] * scores + weights[1] * votes
        return scores + self.weight * (mixed - scores) if weights.any() else scores

    def mean_labels(self, labels: Array, train: Array) -> Array:
        """(n, k): for each row, the mean label of the other training rows that a walk of up to three steps reaches."""
        nodes = self._copies[train]
        sizes = np.bincount(nodes, minlength=len(self._returns))
        own = group_sums(labels, nodes, len(sizes)) / np.maximum(sizes, 1)[:, None]
        own = np.column_stack([own, sizes > 0])
        reached = self._step @ (own + self._step @ (own + self._step @ own)) - self._returns[:, None] * own
        return ((reached[:, :-1] + 1e-3 * labels.mean(axis=0)) / (reached[:, -1:] + 1e-3))[self._copies]

    def agreement(self, scores: Array) -> float:
        """Cohen's kappa between each row's predicted class and its neighbours'."""
        own = np.zeros((len(self._returns), scores.shape[1]))
        own[self._copies, scores.argmax(axis=1)] = 1
        others = self._step @ own
        by_chance = own.mean(axis=0) @ others.mean(axis=0)
        return float(((own * others).sum(axis=1).mean() - by_chance) / max(1 - by_chance, 1e-9))
