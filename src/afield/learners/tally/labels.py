"""The label step: soft labels that meet what is known of the totals."""

from dataclasses import dataclass, replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.calibration import ramp, spread
from afield.learners.features import Space
from afield.learners.sampling import sample_source
from afield.learners.scaling import fit_round_scaling
from afield.learners.source.blend import Base
from afield.numerics.counts import CountMatcher, share_offset
from afield.numerics.matrices import column_means, is_sparse, softmax, squared_norms, stack_rows
from afield.problem.problem import Problem
from afield.totals.groups import Groups

FIRST_SWEEPS = 25
LATER_SWEEPS = 6  # they start from the last shifts
EM_STEPS = 30
COMPARED_ROWS = 1500


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of some rows' classes. Unlabelled rows are one group, whose total is a guess."""

    groups: Groups
    shares: Array  # of all the rows
    freedom: float | None = None  # for a guess, how far it gives way to the model's own predictions
    explained: float = 0.0  # and how far a change of shares is all that there is to learn

    def of_rows(self, rows: Array) -> "Evidence":
        """The same for some whole groups."""
        if self.freedom is not None:
            return self
        groups = self.groups.of_rows(rows)[0]
        return Evidence(groups, groups.overall_shares(self.shares))

    def shift(self, logits: Array) -> Array:
        """The (k,) offset that gives the rows their class shares. None is needed for a guess, which came from them."""
        return share_offset(logits, self.shares) if self.freedom is None else np.zeros(len(self.shares))

    def with_group_effects(self, variance: float) -> "Evidence":
        """Totals to be met by group effects of this variance. Under their prior, a shift u leaves u / variance."""
        return replace(self, groups=replace(self.groups, variance=self.groups.variance + 1 / variance))


class Labeller:
    """Turns logits into the nearest soft labels that meet the totals."""

    def __init__(self, evidence: Evidence, noise_discount: float = 1.0) -> None:
        groups = evidence.groups
        self._evidence = evidence
        self._matcher = CountMatcher(groups.index, groups.counts, groups.variance / noise_discount)
        self._sweeps = FIRST_SWEEPS

    def __call__(self, logits: Array) -> Array:
        evidence = self._evidence
        if evidence.freedom is not None:
            shares = evidence.shares + evidence.freedom * (predicted_shares(logits) - evidence.shares)
            self._matcher.counts = len(logits) * shares[None]
        if self._matcher.variance is not None:  # uncertain groups are drawn towards the overall shares
            logits = logits + evidence.shift(logits)
        labels = self._matcher.match(logits, self._sweeps)
        self._sweeps = LATER_SWEEPS
        return labels


def guess_shares(
    logits: Array, X: Matrix, base: Base, problem: Problem, rng: np.random.Generator
) -> tuple[Evidence, Array]:
    """The evidence of unlabelled rows, and the (k,) offset that they call for in the base's logits.

    A wrong guess does more harm than none, so the shares leave the source's only on one of two signs. A change in
    them accounts for all of the target's move; or the classes are clear, and the source's shares plainly do not fit.
    """
    rows, classes = logits.shape
    likeliest = likeliest_shares(logits, base.shares)
    source = sample_source(problem, COMPARED_ROWS, rng)
    both = stack_rows([source.source, X[:: -(-rows // COMPARED_ROWS)]])
    if not is_sparse(both):
        both = fit_round_scaling(both).apply(both).astype(np.float32)
        both = Space.curved(both, rng).features(both)
    count = len(source.labels)
    explained, left = _fit_of_shares(both[:count], source.labels, both[count:], base.shares, likeliest)
    pure = ramp(explained, constants.EXPLAINED) * (1 - ramp(left, constants.LEFT_BY_CHANCE))
    plain = base.clarity * ramp(_misfit(logits, base.shares), constants.MISFIT)
    # Where more than the shares has changed, EM overshoots, and one step of it does best.
    one_step = likeliest_shares(logits, base.shares, steps=1)
    offset = pure * change_of_shares(base.shares, likeliest)
    offset += (1 - pure) * plain * change_of_shares(base.shares, one_step)
    freedom = constants.FREEDOM * rows / (rows + classes * constants.BASE_ROWS / 2)
    counts = rows * base.shares[None]
    groups = Groups((), np.zeros(rows, dtype=int), counts, 0 * counts)
    return Evidence(groups, base.shares, freedom + (1 - freedom) * max(pure, plain), pure), offset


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
