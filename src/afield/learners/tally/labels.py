"""The label step: soft labels that meet what is known of the totals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.calibration import log_loss, ramp, spread
from afield.learners.features import Space
from afield.learners.sampling import sample_source
from afield.learners.scaling import fit_round_scaling
from afield.learners.source.blend import Base
from afield.numerics.counts import count_log_likelihood, count_variances, share_offset
from afield.numerics.matrices import (
    column_means,
    is_sparse,
    log_softmax,
    softmax,
    squared_norms,
    stack_rows,
)
from afield.problem.problem import Problem
from afield.totals.groups import Groups
from afield.totals.matching import Matcher

FIRST_SWEEPS = 25
LATER_SWEEPS = 6  # they start from the last shifts
EM_STEPS = 30
MEAN_TEST_ROWS = 1500


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of some rows' classes. Rows with no totals at all are one group, whose total is a guess."""

    groupings: tuple[Groups, ...]  # of the rows that have no label, the widest first
    labels: Array  # (n,) positions among the classes, or -1
    shares: Array  # of the rows that have a label, or a group in the first grouping
    freedom: float | None = None  # for a guess, how far it gives way to the model's own predictions
    explained: float = 0.0  # and how far a change of shares is all that there is to learn

    @classmethod
    def of_totals(cls, groupings: Sequence[Groups], labels: Array, prior: Array) -> "Evidence":
        """Noisy totals are drawn towards `prior`, some class shares."""
        groupings = tuple(groups for groups in groupings if len(groups.counts))
        counts = np.bincount(labels[labels >= 0], minlength=len(prior)).astype(np.float64)
        if groupings:
            counts += groupings[0].sizes.sum() * groupings[0].overall_shares(prior)
        return cls(groupings, labels, counts / counts.sum() if counts.any() else prior)

    @property
    def totals(self) -> list[tuple[Array, Groups]]:
        """For each grouping that is no guess, the rows that it covers and their groups."""
        return [] if self.freedom is not None else [_covered(groups) for groups in self.groupings]

    @property
    def labelled(self) -> tuple[Array, Groups]:
        """The labelled rows, as exact groups of one."""
        rows = np.flatnonzero(self.labels >= 0)
        counts = np.eye(len(self.shares))[self.labels[rows]]
        return rows, Groups((), np.arange(len(rows)), counts, 0 * counts)

    def of_rows(self, rows: Array) -> "Evidence":
        groupings = [groups.of_rows(rows)[0] for groups in self.groupings]
        if self.freedom is None:
            return Evidence.of_totals(groupings, self.labels[rows], self.shares)
        return replace(self, groupings=tuple(groupings), labels=self.labels[rows])

    def shift(self, logits: Array) -> Array:
        """The (k,) offset that gives the rows their class shares. None is needed for a guess, which came from them."""
        if self.freedom is not None:
            return np.zeros(len(self.shares))
        is_counted = (self.labels >= 0) | (self.groupings[0].index >= 0 if self.groupings else False)
        return share_offset(logits if is_counted.all() else logits[is_counted], self.shares)

    def with_group_effects(self, variances: Sequence[float], logits: Array) -> "Evidence":
        """Totals to be met by group effects of these variances, near these logits.

        Under their prior, a shift u leaves a misfit of u / variance; more, by as much as noise adds to chance.
        """
        proba = softmax(logits)
        groupings = []
        for groups, variance in zip(self.groupings, variances, strict=True):
            by_chance = count_variances(proba, groups.index + 1, len(groups.counts) + 1)[1:]
            groupings.append(replace(groups, variance=(1 + groups.variance / (by_chance + 1e-3)) / variance))
        return replace(self, groupings=tuple(groupings))

    def log_likelihood(self, logits: Array, effect_deviations: Sequence[float]) -> float:
        """Of the labels and totals, once the logits are shifted, if the groups have effects of these sizes."""
        log_proba = log_softmax(logits + self.shift(logits))
        rows = np.flatnonzero(self.labels >= 0)
        total = float(log_proba[rows, self.labels[rows]].sum())
        for (rows, groups), deviation in zip(self.totals, effect_deviations, strict=False):
            by_effect = deviation * count_variances(np.exp(log_proba[rows]), groups.index, len(groups.counts))
            total += count_log_likelihood(log_proba[rows], groups.index, groups.counts, groups.variance + by_effect**2)
        return total


def _covered(groups: Groups) -> tuple[Array, Groups]:
    rows = np.flatnonzero(groups.index >= 0)
    return rows, replace(groups, index=groups.index[rows])


class LabelStep:
    """Turns logits into the nearest soft labels that meet the totals. A known label stays as it is."""

    def __init__(self, evidence: Evidence, noise_discount: float = 1.0) -> None:
        self._evidence = evidence
        # The counts are copied, as a guess is revised in place.
        self._groupings = [
            replace(groups, counts=groups.counts.copy(), variance=groups.variance / noise_discount)
            for groups in evidence.groupings
        ]
        self._matcher = Matcher(self._groupings)
        self._labelled = evidence.labelled
        self._sweeps = FIRST_SWEEPS

    def __call__(self, logits: Array) -> Array:
        evidence = self._evidence
        if evidence.freedom is not None:
            shares = evidence.shares + evidence.freedom * (predicted_shares(logits) - evidence.shares)
            self._groupings[0].counts[:] = np.sum(evidence.labels < 0) * shares
        if any(groups.variance.any() for groups in self._groupings):  # those are drawn towards the overall shares
            logits = logits + evidence.shift(logits)
        labels = self._matcher.match(logits, self._sweeps)
        self._sweeps = LATER_SWEEPS
        rows, known = self._labelled
        labels[rows] = known.counts
        return labels


def guess_shares(
    logits: Array, X: Matrix, labels: Array, base: Base, problem: Problem, rng: np.random.Generator
) -> tuple[Evidence, Array]:
    """The evidence of unlabelled rows, and the (k,) offset that they call for in the base's logits.

    A wrong guess does more harm than none, so the shares leave the source's only on one of two signs. A change in
    them accounts for all of the target's move; or the classes are clear, and the source's shares plainly do not fit.
    """
    rows, classes = logits.shape
    likeliest = likeliest_shares(logits, base.shares)
    pure = _is_change_of_shares(X, base.shares, likeliest, problem, rng) if len(problem.labels) else 0.0
    plain = base.separability * ramp(_misfit(logits, base.shares), constants.MISFIT)
    # Where more than the shares has changed, EM overshoots, and one step of it does best.
    one_step = likeliest_shares(logits, base.shares, steps=1)
    offset = pure * change_of_shares(base.shares, likeliest)
    offset += (1 - pure) * plain * change_of_shares(base.shares, one_step)
    offset += _shift_by_labels(logits + offset, labels)
    freedom = constants.FREEDOM * rows / (rows + classes * constants.BASE_ROWS / 2)
    counts = np.sum(labels < 0) * base.shares[None]
    groups = Groups((), np.where(labels < 0, 0, -1), counts, 0 * counts)
    known = np.bincount(labels[labels >= 0], minlength=classes)
    shares = (constants.BASE_ROWS * base.shares + known) / (constants.BASE_ROWS + known.sum())
    return Evidence((groups,), labels, shares, freedom + (1 - freedom) * max(pure, plain), pure), offset


def _shift_by_labels(logits: Array, labels: Array) -> Array:
    """The (k,) offset that a few labels call for.

    Most shifts are small and a few are large, so it is shrunk as James and Stein's estimate is: to nothing until it
    stands out from chance, and hardly at all once it is plain.
    """
    logits = logits[labels >= 0]
    labels = labels[labels >= 0]
    classes = logits.shape[1]
    if not len(labels):
        return np.zeros(classes)
    counts = np.bincount(labels, minlength=classes) + softmax(logits).mean(axis=0) * classes / 2
    offset = share_offset(logits, counts / counts.sum())
    gain = 2 * len(labels) * (log_loss(logits, labels) - log_loss(logits + offset, labels))
    return offset * max(0, 1 - (constants.SHIFT_CHANCE + classes - 1) / max(gain, 1e-9))


def _is_change_of_shares(
    X: Matrix, expected: Array, shares: Array, problem: Problem, rng: np.random.Generator
) -> float:
    """0 to 1: are these rows the source's classes, only in these new shares?"""
    source = sample_source(problem, MEAN_TEST_ROWS, rng)
    both = stack_rows([source.source, X[:: -(-X.shape[0] // MEAN_TEST_ROWS)]])
    if not is_sparse(both):
        both = fit_round_scaling(both, problem.histogram).apply(both).astype(np.float32)
        both = Space.curved(both, rng).features(both)
    count = len(source.labels)
    explained, left = _fit_of_shares(both[:count], source.labels, both[count:], expected, shares)
    return ramp(explained, constants.EXPLAINED) * (1 - ramp(left, constants.LEFT_BY_CHANCE))


def predicted_shares(scores: Array) -> Array:
    """Nearly the shares of the predicted classes. Calibrated probabilities would lean towards the source's."""
    return softmax(scores * (2.4 * constants.SHARPNESS / spread(scores))).mean(axis=0)


def change_of_shares(before: Array, after: Array) -> Array:
    """What to add to logits that expect one set of class shares, for them to expect another."""
    return np.log((after + 1e-12) / (before + 1e-12))


def likeliest_shares(logits: Array, expected: Array, steps: int = EM_STEPS) -> Array:
    """The class shares by EM, if nothing else has changed (Saerens, Latinne and Decaestecker 2002)."""
    shares = expected
    for _ in range(steps):
        proba = softmax(logits + change_of_shares(expected, shares))
        shares = (proba.sum(axis=0) + expected) / (len(logits) + 1)
    return shares


def _misfit(logits: Array, expected: Array) -> float:
    """How much less sure of the rows the model becomes when it is held to these class shares."""
    held = logits + share_offset(logits, expected)
    return float(softmax(logits).max(axis=1).mean() - softmax(held).max(axis=1).mean())


def _fit_of_shares(
    source: Matrix, labels: Array, target: Matrix, expected: Array, shares: Array
) -> tuple[float, float]:
    """How well the source's classes, in these new shares, account for the move in the features' mean.

    Returns the part of the squared move that they explain, and what is left as a multiple of what chance leaves.
    """
    members = np.eye(len(expected))[labels]
    sizes = np.maximum(members.sum(axis=0), 1)
    class_means = source.T @ (members / sizes)
    target_mean = column_means(target)
    gaps = class_means - target_mean[:, None]
    class_errors = (squared_norms(source) @ members / sizes - np.sum(class_means**2, axis=0)) / sizes
    by_source = class_errors @ shares**2
    by_target = (squared_norms(target).mean() - target_mean @ target_mean) / target.shape[0]
    before = np.sum((gaps @ expected) ** 2)
    after = np.sum((gaps @ shares) ** 2)
    return float(1 - (after - by_source) / (before + 1e-12)), float(after / (by_source + by_target + 1e-12))
