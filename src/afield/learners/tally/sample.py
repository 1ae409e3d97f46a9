"""The rows that tally learns from: a bounded sample of the target, what is known of it, and folds of its groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.boosting import leaf_rows
from afield.learners.parallel import in_parallel
from afield.learners.sampling import FEWEST_TARGET_ROWS
from afield.learners.scaling import fit_plain_scaling
from afield.learners.source.blend import CURVED_ROWS, Base
from afield.learners.tally.labels import Evidence, guess_shares
from afield.numerics.matrices import column_means, dense, group_sums, is_sparse, softmax, summing_matrix
from afield.numerics.ridge import MOST_DUAL_ROWS, find_copies
from afield.numerics.sampling import sample_positions
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.scaled import Scaling
from afield.problem.problem import Problem
from afield.problem.rows import Rows
from afield.totals.groups import Groups

# Limits on cost. The sample's rows: without totals, and at most.
UNGROUPED_ROWS = 3000
MOST_ROWS = 100_000
MOST_ENTRIES = 10**7
MOST_LOGITS = 250_000
FEWEST_SAMPLED_GROUPS = 500  # large groups are cut short, so as to keep about this many
FOLDS = 5
ENOUGH_HELD_OUT_ROWS = 800
MOST_FOLD_ROWS = 2000
SPARED_SHARE = 0.09  # of the sample; a fold under it is not worth a second fit
SHUFFLES = 5
TESTED_ENTRIES = 2**21

Result = TypeVar("Result")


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
        predictor = blended([part.predictor for part in parts], weights, np.zeros(logits.shape[1]))
        folds = max(len(part.by_fold) for part in parts)
        runs = zip(*(part.by_fold or [part.logits] * folds for part in parts), strict=True)
        return cls(predictor, logits, tuple(np.tensordot(weights, run, 1) for run in runs))

    def shifted(self, offset: Array) -> "Estimate":
        return Estimate(blended([self.predictor], [1], offset), self.logits + offset, self.by_fold)

    def shifted_to(self, evidence: Evidence) -> "Estimate":
        """At the class shares that the evidence shows."""
        return self.shifted(evidence.shift(self.logits))


@dataclass(frozen=True, eq=False)
class Sample:
    positions: Array  # (n,) among the target's rows. One that stands for several people may come several times
    given: Matrix  # the rows as the base needs them
    X: Matrix  # the same without the base's own scores
    scaling: Scaling
    scaled: Matrix
    copies: Array  # (n,) equal where rows are
    people: Array  # (n,) whose row each is
    evidence: Evidence
    folds: list[Array]  # labelled rows, and the rows of whole groups, to hold out; none unless there are several
    base_logits: Array
    start: Estimate  # the base, shifted

    @property
    def leaf_rows(self) -> int:
        return leaf_rows(self.people)

    @cached_property
    def train(self) -> list[Array]:
        """The rows of each fit: all of them, then all but each fold."""
        everything = np.arange(len(self.positions))
        return [everything, *(np.delete(everything, held) for held in self.folds)]

    @property
    def held(self) -> Array:
        return np.concatenate(self.folds)

    def fits(self, fit: Callable[[int], Result], description: str) -> list[Result]:
        """`fit` of each position in `train`. Where they differ by one small fold, one fit does for both."""
        if len(self.folds) == 1 and len(self.folds[0]) < SPARED_SHARE * len(self.positions):
            return [fit(1)] * 2
        return in_parallel(fit, range(len(self.folds) + 1), description, n_jobs=-1)

    def runs(self, estimate: Estimate) -> list[Array]:
        """The estimate's logits in each of those fits."""
        return [estimate.logits, *(estimate.by_fold or [estimate.logits] * len(self.folds))]

    def held_out(self, by_fold: Sequence[Array]) -> Array:
        """The held rows' scores, each from the fit without its own fold."""
        return np.concatenate([scores[held] for scores, held in zip(by_fold, self.folds, strict=True)])

    def held_out_counts(self, estimate: Estimate, groups: Groups | None) -> Array | None:
        """(G, k) predicted for each of the target's groups by a fit that did not see its totals; NaN if none did."""
        if groups is None or not self.folds:
            return None
        if estimate.by_fold:
            rows = self.positions[self.held]
            logits = self.held_out(estimate.by_fold)
        else:
            rows = self.positions
            logits = estimate.logits
        sums = group_sums(softmax(logits), groups.index[rows] + 1, len(groups.counts) + 1)[1:]
        sizes = sums.sum(axis=1, keepdims=True)
        return sums / np.where(sizes > 0, sizes, np.nan) * groups.sizes[:, None]


def draw_sample(
    problem: Problem, target: Rows, base: Base, options: Options, rng: np.random.Generator
) -> Sample | None:
    """None if the rows are too few to learn from. With totals, rows that have neither those nor a label play no part.

    A row comes once for each person that it stands for. A labelled row comes once, as it is one observation.
    """
    labels = np.full(target.shape[0], -1) if problem.target_labels is None else problem.target_labels
    weights = np.ones(len(labels)) if problem.target_weights is None else problem.target_weights
    groupings = sorted((groups.without_labelled(labels) for groups in problem.groupings), key=_reach, reverse=True)
    if groupings:
        unlabelled = sample_groups(groupings, weights, _most_rows(target, base, options), rng)
    else:
        unlabelled = _sample_people(weights * (labels < 0), rng)
    labelled = np.flatnonzero((labels >= 0) & (weights > 0))
    if len(labelled):
        labelled = labelled[sample_positions(len(labelled), _most_rows(target, base, options), rng, stable=True)]
    positions = np.sort(np.concatenate([unlabelled, labelled]))
    labels = labels[positions]
    people = np.arange(len(positions)) if problem.target_people is None else problem.target_people[positions]
    if len(np.unique(people)) < FEWEST_TARGET_ROWS:
        return None
    given = _taken(target, positions)
    copies = find_copies(given)
    if not copies.any():
        return None
    X = without_scores(given, problem)
    logits = base.predictor.scores(given)
    if groupings or not len(unlabelled):
        evidence = Evidence.of_totals([groups.of_rows(positions)[0] for groups in groupings], labels, base.shares)
        offset = evidence.shift(logits)
    else:
        evidence, offset = guess_shares(logits, X, labels, base, problem, rng)
    scaling = fit_plain_scaling(X, problem.histogram)
    return Sample(
        positions=positions,
        given=given,
        X=X,
        scaling=scaling,
        scaled=scaling.apply(X).astype(np.float32, copy=False),
        copies=copies if X is given else find_copies(X),
        people=people,
        evidence=evidence,
        folds=fold_evidence(evidence, FOLDS if options.estimator is None else 1, rng),
        base_logits=logits,
        start=Estimate(base.predictor, logits).shifted(offset),
    )


def without_scores(X: Matrix, problem: Problem) -> Matrix:
    """The rows with a given base's scores set to 0, as in the source, so that nothing else learns from them."""
    if problem.base is None or not problem.base.score_features:
        return X
    is_kept = np.arange(X.shape[1]) < problem.own_features
    X = Scaling(None, is_kept.astype(X.dtype)).apply(X)
    if is_sparse(X):
        X.eliminate_zeros()
    return X


def _reach(groups: Groups) -> tuple[float, int]:
    return round(groups.sizes.sum()), len(groups.counts)


def _taken(target: Rows, positions: Array) -> Matrix:
    distinct, repeats = np.unique(positions, return_inverse=True)
    X = target.take(distinct)
    return X if len(distinct) == len(positions) else X[repeats]


def _most_rows(target: Rows, base: Base, options: Options) -> int:
    if options.exact_kernel:
        return MOST_DUAL_ROWS
    if options.estimator is not None or options.kernel == "rbf" or (base.is_curved and base.columns is None):
        return CURVED_ROWS
    return int(
        np.clip(min(MOST_ENTRIES // target.stored_width, MOST_LOGITS // len(base.shares)), CURVED_ROWS, MOST_ROWS)
    )


def sample_groups(groupings: Sequence[Groups], weights: Array, most: int, rng: np.random.Generator) -> Array:
    """The rows of about `most` people who have totals, each as likely as any other. Small groups are kept whole."""
    by_group, by_row = rng.spawn(2)
    rows = np.flatnonzero(np.any([groups.index >= 0 for groups in groupings], axis=0) & (weights > 0))
    if not len(rows):
        return rows
    people = _at_least_one_each(weights[rows])
    index = groupings[0].index[rows]
    sizes = np.bincount(index % (len(groupings[0].counts) + 1), people, len(groupings[0].counts) + 1)
    rate = min(1, most / people.sum())
    within = np.clip(most / FEWEST_SAMPLED_GROUPS / np.maximum(sizes, 1), rate, 1)
    within[by_group.random(len(sizes)) > rate / within] = 0
    within[-1] = rate  # for the rows that only other groupings cover
    return _repeated(rows, people * within[index], by_row)


def _sample_people(weights: Array, rng: np.random.Generator) -> Array:
    rows = np.flatnonzero(weights)
    if (weights[rows] != 1).any():
        people = _at_least_one_each(weights[rows])
        rows = _repeated(rows, people * min(1, MOST_ENTRIES / people.sum()), np.random.default_rng(0))
    return rows[sample_positions(len(rows), UNGROUPED_ROWS, rng, stable=True)]


def _at_least_one_each(weights: Array) -> Array:
    """On average, so that weights which sum to 1 do not make one person of all the rows."""
    return weights / min(1, weights.mean())


def _repeated(rows: Array, times: Array, rng: np.random.Generator) -> Array:
    """Each row this many times, rounded at random."""
    return np.repeat(rows, np.ceil(times - rng.random(len(rows))).astype(int))


def fold_evidence(evidence: Evidence, most_folds: int, rng: np.random.Generator) -> list[Array]:
    """The rows of just enough folds of whole groups and labelled rows. A single group cannot be held out."""
    unit = evidence.groupings[0].index.copy() if evidence.totals else np.full(len(evidence.labels), -1)
    labelled = evidence.labelled[0]
    unit[labelled] = unit.max() + 1 + np.arange(len(labelled))
    units = int(unit.max()) + 1
    if units < 2:
        return []
    count = min(units, max(FOLDS, int(np.sum(unit >= 0)) // MOST_FOLD_ROWS))
    fold = np.append(np.argsort(rng.spawn(1)[0].random(units)).argsort() % count, -1)[unit]
    needed = np.searchsorted(np.cumsum(np.bincount(fold[fold >= 0])), ENOUGH_HELD_OUT_ROWS) + 1
    return [np.flatnonzero(fold == number) for number in range(min(int(needed), count, most_folds))]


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
