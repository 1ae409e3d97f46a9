"""What the baselines built of linear SVMs share: preprocessing, one class against the rest, and calibration."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.base import Learned, Learner
from afield.learners.calibration import fit_slope
from afield.learners.exemplars.ensemble import ABSENT_LOGIT
from afield.learners.parameters import check_choice, generator
from afield.learners.scaling import fit_scaling
from afield.messages import warn
from afield.numerics.descent import LinearSolution, PackedRows, solve_descent
from afield.numerics.dual import hinge_dual
from afield.numerics.pooling import LEAST_POOLED_ROWS
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.linear import Linear
from afield.predictors.scaled import scaled
from afield.problem.findings import Findings
from afield.problem.problem import Problem

SLOPE_SAMPLE_ROWS = 3000


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Scaled source rows."""

    X: Matrix
    labels: Array
    weights: Array
    domains: Array  # true or discovered
    classes: int

    def take(self, rows: Array) -> "LabelledRows":
        return LabelledRows(self.X[rows], self.labels[rows], self.weights[rows], self.domains[rows], self.classes)


class LinearBaseline(Learner):
    """Finds any structure in the source once, then fits on it twice: on a part to calibrate, and on all rows."""

    preprocess: str | None
    random_state: int | None

    @abstractmethod
    def _check_parameters(self, problem: Problem) -> None:
        """Raise `InputError` for a parameter that is wrong, or that does not suit the problem."""

    def _find_domains(self, source: LabelledRows, target: Matrix | None, rng: np.random.Generator) -> Array:
        return source.domains

    @abstractmethod
    def _fit_scores(self, source: LabelledRows, rng: np.random.Generator) -> Predictor:
        """Uncalibrated scores. The last call is on all rows."""

    @abstractmethod
    def _summary(self) -> str:
        """What was fitted, in a sentence."""

    def _learn(self, problem: Problem) -> Learned:
        check_choice("preprocess", self.preprocess, ("auto", None))
        self._check_parameters(problem)
        rng = generator(self.random_state)
        X = problem.source
        target = problem.target
        scaling = None if self.preprocess is None else fit_scaling(X)
        if scaling is not None:
            X = scaling.apply(X)
            target = None if target is None else scaling.apply(target)
        source = LabelledRows(X, problem.labels, problem.weights, problem.domains, len(problem.classes))
        source = replace(source, domains=self._find_domains(source, target, rng))
        slope = self._held_out_slope(source, rng)
        scores = self._fit_scores(source, rng)
        scores = scores if scaling is None else scaled(scaling, scores)
        offsets = np.where(problem.source_shares > 0, 0, ABSENT_LOGIT)
        return Learned(blended([scores], [slope], offsets), Findings(self._summary()))

    def _held_out_slope(self, source: LabelledRows, rng: np.random.Generator) -> float:
        sample = source.take(rng.permutation(len(source.labels))[:SLOPE_SAMPLE_ROWS])
        is_held = ranks_in_class(sample.labels) % 4 == 1
        if not is_held.any():
            return 1.0
        held = sample.take(np.flatnonzero(is_held))
        svms = self._fit_scores(sample.take(np.flatnonzero(~is_held)), rng)
        return fit_slope(svms.scores(held.X), held.labels, held.weights)


def ranks_in_class(labels: Array) -> Array:
    """How many earlier rows share each row's label."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), dtype=int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def in_small_parts(labels: Array, parts: Array) -> Array:
    """A mask of the rows whose part has only a few of their class. An SVM for those few is a near copy of them."""
    _, cells, sizes = np.unique(labels * (parts.max() + 1) + parts, return_inverse=True, return_counts=True)
    return sizes[cells] < np.minimum(LEAST_POOLED_ROWS, np.bincount(labels)[labels])


def without_small_parts(labels: Array, parts: Array) -> Array:
    """Each row's part, after the rows in small ones have joined their class's largest."""
    sizes = np.zeros((labels.max() + 1, parts.max() + 1))
    np.add.at(sizes, (labels, parts), 1)
    return np.where(in_small_parts(labels, parts), sizes.argmax(axis=1)[labels], parts)


def against_the_rest(source: LabelledRows, solve: Callable[[Array], LinearSolution]) -> Linear:
    """One SVM a class, from a solver that takes the rows' signs. A class with no rows, or no rival, is constant."""
    present = np.unique(source.labels)
    weights = np.zeros((source.X.shape[1], source.classes))
    intercept = np.full(source.classes, -1.0)
    intercept[present] = 1
    for label in present[1:] if len(present) <= 2 else present:
        solution = solve(np.where(source.labels == label, 1.0, -1.0))
        if not solution.converged:
            warn("A linear SVM did not converge. Lower its costs, or use preprocess='auto'.")
        weights[:, label] = solution.weights
        intercept[label] = solution.intercepts[-1]
    if len(present) == 2:
        weights[:, present[0]] = -weights[:, present[1]]
        intercept[present[0]] = -intercept[present[1]]
    return Linear(weights, intercept)


def plain_svm(source: LabelledRows, C: float) -> Linear:
    """For each class, min 1/2 |w|^2 + C sum_rows weight hinge(w)."""
    rows = PackedRows.of([source.X])
    return against_the_rest(source, lambda signs: solve_descent(rows, hinge_dual(signs, C * source.weights)))
