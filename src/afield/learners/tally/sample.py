"""The rows that tally learns from: a bounded sample of the target, what is known of it, and folds of its groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.boosting import leaf_rows
from afield.learners.sampling import FEWEST_TARGET_ROWS, sample_positions
from afield.learners.scaling import fit_plain_scaling
from afield.learners.source.blend import Base
from afield.learners.tally.labels import Evidence, guess_shares
from afield.numerics.matrices import column_means, dense, group_sums, is_sparse, softmax, summing_matrix
from afield.numerics.ridge import MOST_DUAL_ROWS, find_copies
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.scaled import Scaling
from afield.problem.partitions import Rows
from afield.problem.problem import Problem
from afield.totals.groups import Groups

# Limits on cost. The sample's rows: without totals, for a kernel, and at most.
UNGROUPED_ROWS = 3000
CURVED_ROWS = 10_000
MOST_ROWS = 100_000
MOST_ENTRIES = 10**7
FEWEST_SAMPLED_GROUPS = 500  # large groups are cut short, so as to keep about this many
FOLDS = 5
ENOUGH_HELD_OUT_ROWS = 800
MOST_FOLD_ROWS = 2000
SHUFFLES = 5
TESTED_ENTRIES = 2**21


@dataclass(frozen=True)
class Options:
    """As `TallyClassifier` documents them."""

    estimator: Any = None
    kernel: str = "auto"
    exact_kernel: bool = False
    group_effects: bool = True
    keep_source_rows: bool = False


@dataclass(frozen=True, eq=False)
class Estimate:
    """A model, with its (n, k) logits of the sampled rows. No row's own label has a part in them."""

    predictor: Predictor
    logits: Array
    by_fold: tuple[Array, ...] = ()  # the same from a fit without each fold's totals, where that differs

    @classmethod
    def blended(cls, parts: Sequence[Self], weights: Sequence[float] | Array) -> Self:
        logits = np.tensordot(weights, [part.logits for part in parts], 1)
        return cls(blended([part.predictor for part in parts], weights, np.zeros(logits.shape[1])), logits)

    def shifted(self, offset: Array) -> "Estimate":
        return Estimate(blended([self.predictor], [1], offset), self.logits + offset, self.by_fold)


@dataclass(frozen=True, eq=False)
class Sample:
    positions: Array  # (n,) among the target's rows
    X: Matrix
    scaling: Scaling
    scaled: Matrix
    copies: Array  # (n,) equal where rows are
    leaf_rows: int
    evidence: Evidence
    folds: list[Array]  # the rows of whole groups, to hold out; none unless there are several groups
    base_logits: Array
    start: Estimate  # the base, shifted
    whole: Groups | None  # the target's groups
    numbers: Array  # each sampled group's position in those

    @property
    def taught(self) -> list[Array]:
        """The rows of each fit: all of them, then all but each fold."""
        everything = np.arange(len(self.positions))
        return [everything, *(np.delete(everything, held) for held in self.folds)]

    @property
    def held(self) -> Array:
        return np.concatenate(self.folds)

    def runs(self, estimate: Estimate) -> list[Array]:
        """The estimate's logits in each of those fits."""
        return [estimate.logits, *(estimate.by_fold or [estimate.logits] * len(self.folds))]

    def held_out(self, by_fold: Sequence[Array]) -> Array:
        """The held rows' scores, each from the fit without its own fold."""
        return np.concatenate([scores[held] for scores, held in zip(by_fold, self.folds, strict=True)])

    def held_out_counts(self, estimate: Estimate) -> Array | None:
        """(G, k) predicted for each of the target's groups by a fit that did not see its totals; NaN if none did."""
        if self.whole is None or not self.folds:
            return None
        if estimate.by_fold:
            rows, logits = self.held, self.held_out(estimate.by_fold)
        else:
            rows, logits = np.arange(len(self.positions)), estimate.logits
        groups, kept = self.evidence.groups.of_rows(rows)
        shares = group_sums(softmax(logits), groups.index, len(kept)) / groups.sizes[:, None]
        counts = np.full(self.whole.counts.shape, np.nan)
        counts[self.numbers[kept]] = shares * self.whole.sizes[self.numbers[kept], None]
        return counts


def draw_sample(
    problem: Problem, target: Rows, base: Base, options: Options, rng: np.random.Generator
) -> Sample | None:
    """None if the rows are too few to learn from. With totals, rows that have none play no part."""
    if problem.groups is None:
        positions, groups, numbers = sample_positions(target.shape[0], UNGROUPED_ROWS, rng), None, np.arange(0)
    else:
        positions, groups, numbers = sample_groups(problem.groups, _most_rows(target, base, options), rng)
    X = target.take(positions)
    copies = find_copies(X)
    people = positions if problem.target_people is None else problem.target_people[positions]
    if len(np.unique(people)) < FEWEST_TARGET_ROWS or not copies.any():
        return None
    logits = base.predictor.scores(X)
    if groups is None:
        evidence, offset = guess_shares(logits, X, base, problem, rng)
        folds = []
    else:
        evidence = Evidence(groups, groups.overall_shares(base.shares))
        offset = evidence.shift(logits)
        folds = fold_groups(groups, FOLDS if options.estimator is None else 1, rng)
    scaling = fit_plain_scaling(X)
    return Sample(
        positions=positions,
        X=X,
        scaling=scaling,
        scaled=scaling.apply(X).astype(np.float32, copy=False),
        copies=copies,
        leaf_rows=leaf_rows(people),
        evidence=evidence,
        folds=folds,
        base_logits=logits,
        start=Estimate(base.predictor, logits).shifted(offset),
        whole=problem.groups,
        numbers=numbers,
    )


def _most_rows(target: Rows, base: Base, options: Options) -> int:
    if options.exact_kernel:
        return MOST_DUAL_ROWS
    if options.estimator is not None or options.kernel == "rbf" or (base.is_curved and base.columns is None):
        return CURVED_ROWS
    return int(np.clip(MOST_ENTRIES // target.stored_width, CURVED_ROWS, MOST_ROWS))


def sample_groups(groups: Groups, most: int, rng: np.random.Generator) -> tuple[Array, Groups, Array]:
    """About `most` grouped rows, ascending, each as likely as any other; their groups; and their old numbers."""
    by_group, by_row = rng.spawn(2)
    rows = np.flatnonzero(groups.index >= 0)
    sizes = groups.sizes
    rate = min(1, most / len(rows))
    within = np.clip(most / FEWEST_SAMPLED_GROUPS / sizes, rate, 1)
    within[by_group.random(len(sizes)) > rate / within] = 0
    rows = rows[by_row.random(len(rows)) < within[groups.index[rows]]]
    sampled, kept = groups.of_rows(rows)
    # A group cut short has uncertain counts: they vary as a sample without replacement does.
    taken = sampled.sizes[:, None]
    part = taken / sizes[kept, None]
    shares = np.clip(sampled.counts / sizes[kept, None], 0, 1)
    variance = sampled.variance * part**2 + taken * shares * (1 - shares) * (1 - part)
    return rows, Groups((), sampled.index, sampled.counts * part, variance), kept


def fold_groups(groups: Groups, most_folds: int, rng: np.random.Generator) -> list[Array]:
    """The rows of just enough folds of whole groups. A single group cannot be held out."""
    sizes = groups.sizes
    if len(sizes) < 2:
        return []
    count = min(len(sizes), max(FOLDS, sizes.sum() // MOST_FOLD_ROWS))
    fold = (np.argsort(rng.spawn(1)[0].random(len(sizes))).argsort() % count)[groups.index]
    needed = np.searchsorted(np.cumsum(np.bincount(fold)), ENOUGH_HELD_OUT_ROWS) + 1
    return [np.flatnonzero(fold == number) for number in range(min(needed, count, most_folds))]


def chance_share(X: Matrix, group: Array, rng: np.random.Generator) -> float:
    """0 to 1: how much of the spread of the groups' mean features shuffled groups would show too.

    Where that is nearly all, a group's features say nothing of its own effect, and its totals can be put down to them.
    """
    if group.max() == 0:
        return 0.0
    support = np.bincount(X.indices, minlength=X.shape[1]) if is_sparse(X) else np.ones(X.shape[1])
    most = max(constants.MANY_NUMBERS * 4, TESTED_ENTRIES // len(group))
    X = X if X.shape[1] <= most else X[:, np.argsort(-support, kind="stable")[:most]]
    centre = column_means(X)
    variance = column_means(X * X) - centre**2
    varies = variance > 1e-4 * variance.max()
    sizes = np.bincount(group)

    def between(index: Array) -> float:
        """The root mean square, over the features, of the variance between groups, so that one feature can tell."""
        means = dense(summing_matrix(index, len(sizes), (1 / sizes[index]).astype(X.dtype)) @ X)
        return float(np.linalg.norm((sizes @ (means - centre) ** 2)[varies] / variance[varies]))

    shuffled = [between(own.permutation(group)) for own in rng.spawn(SHUFFLES)]
    return min(1.0, float(np.mean(shuffled) + 2 * np.std(shuffled)) / max(between(group), 1e-12))
