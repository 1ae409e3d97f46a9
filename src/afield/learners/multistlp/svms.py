"""Each source's SVM, coupled to the target's, for each class against the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np

from afield.arrays import Array
from afield.learners.multistlp.calibration import HeldOut
from afield.learners.multistlp.settings import Settings
from afield.learners.multistlp.spaces import TARGET, MatrixSpace, SourceRows, Space
from afield.learners.parallel import in_parallel
from afield.messages import warn
from afield.numerics.dual import Dual, hinge_dual

Result = TypeVar("Result")

# The target's block of the dual, for a class and a mask of the groups to leave out.
TargetLoss: TypeAlias = Callable[[Space, int, Array], Dual]

SMO_TOL = 1e-3
DESCENT_TOL = 0.1
# Fits that only rank the sources, or judge how sure to be, need less.
ROUGH_TOL = 0.3
ROUGH_ROWS = 3000
# With fewer rows times models, starting threads costs more than it saves.
LEAST_PARALLEL_WORK = 20_000


@dataclass(frozen=True, eq=False)
class TargetSVM:
    """One class's model of the target: sum_j weights[j] k(x_j, x) + intercept."""

    weights: Array
    intercept: float
    held_out_weights: Array  # of the same model, fitted without the held-out rows and groups


@dataclass(frozen=True, eq=False)
class CoupledSVMs:
    """The SVMs of one fit. There is a model for each class, or one for two classes, and all share the rows."""

    space: Space
    sources: Sequence[SourceRows]
    labels: Sequence[int]  # the class of each model: only the second, if there are two
    settings: Settings
    _fitted_alone: dict[int, list[tuple[Dual, Array]]] = field(default_factory=dict, init=False)

    @cached_property
    def usable(self) -> Array:
        """(models, sources): does the source have rows of the class, and of the rest?"""
        shares = np.array([[np.mean(source.labels == label) for source in self.sources] for label in self.labels])
        return (shares > 0) & (shares < 1)

    def source_scores(self, block: int, rng: np.random.Generator) -> Array:
        """(target rows, models) scores of one source's own SVMs, without intercepts."""
        coefficients = np.column_stack([own for _, own in self._own_svms(block, rng)])
        return self.space.on_target(block, coefficients)

    def predictability(self, gamma: Array, rng: np.random.Generator) -> Array:
        """For each model, from 0 to 1: the share of the rows' cost that the sources' own SVMs do not have to pay.

        By the optimality conditions, a row on the wrong side of its margin has a coefficient equal to its cost.
        """
        if self.settings.C_source != Settings.C_source:  # a low cost would make any labels look like chance
            return replace(self, settings=replace(self.settings, C_source=Settings.C_source)).predictability(gamma, rng)
        paid = np.zeros(gamma.shape)
        for block in range(len(self.sources)):
            for model, (dual, coefficients) in enumerate(self._own_svms(block, rng)):
                paid[model, block] = np.abs(coefficients).sum() / ((dual.upper - dual.lower).sum() or 1)
        return 1 - (gamma * paid).sum(axis=1)

    def fit(self, gamma: Array, target_loss: TargetLoss, held: HeldOut) -> list[TargetSVM]:
        """Solve each model's dual, given (models, sources) source weights."""
        tol = self.settings.tol or (SMO_TOL if isinstance(self.space, MatrixSpace) else DESCENT_TOL)

        def solve(model: int) -> tuple[TargetSVM, bool]:
            label = self.labels[model]
            dual = self._dual(model, gamma[model], target_loss(self.space, label, np.zeros_like(held.groups)))
            whole = self.space.solve(dual, tol)
            reduced = self._dual(model, gamma[model], target_loss(self.space, label, held.groups))
            reduced = reduced.without(np.append(held.source_rows, held.groups))
            rough = self.space.solve(reduced, ROUGH_TOL, guess=whole.coefficients)
            # The weight of each row's kernel in the target's model, for each unit of its coefficient.
            factors = dual.shared[TARGET] * dual.shared[dual.blocks]
            held_out_weights = (factors * rough.coefficients).astype(np.float32)
            svm = TargetSVM(factors * whole.coefficients, whole.intercepts[TARGET], held_out_weights)
            return svm, whole.converged and rough.converged

        return self._for_each_model(solve, self.space.blocks[TARGET].stop)

    def _own_svms(self, block: int, rng: np.random.Generator) -> list[tuple[Dual, Array]]:
        """Each model's dual on one source alone, with its rough solution. They are fitted once."""
        if block in self._fitted_alone:
            return self._fitted_alone[block]
        unused = rng.permutation(len(self.sources[block].labels)) >= ROUGH_ROWS

        def solve(model: int) -> tuple[tuple[Dual, Array], bool]:
            dual = self._source_dual(block, model, 1).without(unused)
            solution = self.space.solve(dual, ROUGH_TOL, block)
            return (dual, solution.coefficients), solution.converged

        self._fitted_alone[block] = self._for_each_model(solve, len(unused))
        return self._fitted_alone[block]

    def _dual(self, model: int, gamma: Array, target: Dual) -> Dual:
        usable = self.usable[model]
        count = max(1, int(usable.sum()))
        weighted = self.settings.coupling == "weighted"
        ties = count * gamma if weighted else 1.0 * usable
        gains = np.ones(len(gamma)) if weighted else gamma
        sources = [self._source_dual(block, model, count) for block in range(len(usable))]
        return coupled_dual(sources, target, self.settings.transfer * ties, gains, count)

    def _source_dual(self, block: int, model: int, count: int) -> Dual:
        source = self.sources[block]
        cost = self.settings.C_source / (2 * count) * self.usable[model, block]
        is_positive = source.labels == self.labels[model]
        weights = _balanced(source.weights, is_positive) if self.settings.adapts_costs else source.weights
        return hinge_dual(np.where(is_positive, 1.0, -1.0), cost * weights)

    def _for_each_model(self, solve: Callable[[int], tuple[Result, bool]], rows: int) -> list[Result]:
        models = range(len(self.labels))
        jobs = self.settings.n_jobs if len(models) * rows >= LEAST_PARALLEL_WORK else 1
        solved, converged = zip(*in_parallel(solve, models, "Fitting SVMs", jobs), strict=True)
        if not all(converged):
            warn_unconverged()
        return list(solved)


def _balanced(weights: Array, is_positive: Array) -> Array:
    """The same total weight, half on each side. Otherwise the hinge loss of a rare, noisy class is least at w = 0."""
    sides = np.bincount(is_positive, weights, minlength=2)
    return weights * weights.sum() / (2 * sides[1 * is_positive]) if sides.all() else weights


def warn_unconverged() -> None:
    warn(
        "An SVM reached its limit of iterations before its optimum, so the model may be less accurate than it could "
        "be. Lower the costs (C), raise tol, or leave preprocess at 'auto'."
    )


def coupled_dual(sources: Sequence[Dual], target: Dual, ties: Array, gains: Array, count: int) -> Dual:
    """Join one-block duals, whose losses are L_i and L_t, into the dual of::

        min 1/2 |w_t|^2 + L_t(w_t, b_t) + sum_i L_i(w_i, b_i)
            + sum_i (|w_i|^2 + ties[i] |w_t - gains[i] w_i|^2) / (2 count)

    `count` is the number of sources that take part. `ties` and `gains` have one entry a source.
    The result has a block for each source and then the target's, and replaces the paper's Eqs. 16 to 18.
    """
    curvatures = 1 + ties * gains**2
    scale = np.sqrt(1 + np.sum(ties / curvatures) / count)
    parts = [*sources, target]
    targets, tubes, _, lower, upper = np.concatenate([part.table() for part in parts], axis=1)
    return Dual(
        targets,
        lower,
        upper,
        tubes,
        starts=tuple(np.cumsum([0, *(len(source.targets) for source in sources)]).tolist()),
        shared=np.append(ties * gains / curvatures, 1) / scale,
        own=np.append(count / curvatures, 0),
    )
