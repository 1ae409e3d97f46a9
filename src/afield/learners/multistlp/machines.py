"""The SVMs of one fit: a model for each class against the rest, over shared rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np

from afield.arrays import Array
from afield.learners.multistlp.coupling import coupled_dual, target_coefficients
from afield.learners.multistlp.layout import Source
from afield.learners.multistlp.logits import HeldOut
from afield.learners.multistlp.settings import Settings
from afield.learners.multistlp.spaces import TARGET, MatrixSpace, Space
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
class Machine:
    """One class's model of the target: sum_j weights[j] k(x_j, x) + intercept."""

    weights: Array
    intercept: float
    held_out_weights: Array  # of the same model, fitted without the held-out rows and groups


@dataclass(frozen=True, eq=False)
class Machines:
    space: Space
    sources: Sequence[Source]
    labels: Sequence[int]  # the class of each model: only the second, if there are two
    settings: Settings

    @cached_property
    def usable(self) -> Array:
        """(models, sources): does the source have rows of the class, and of the rest?"""
        shares = np.array([[np.mean(source.labels == label) for source in self.sources] for label in self.labels])
        return (shares > 0) & (shares < 1)

    def source_scores(self, block: int, rng: np.random.Generator) -> Array:
        """(target rows, models) scores of one source's own SVMs, without intercepts."""
        spare = rng.permutation(len(self.sources[block].labels)) >= ROUGH_ROWS

        def solve(model: int) -> tuple[Array, bool]:
            solution = self.space.solve(self._source_dual(block, model, 1).without(spare), ROUGH_TOL, block)
            return solution.coefficients, solution.converged

        return self.space.on_target(block, np.column_stack(self._for_each_model(solve, len(spare))))

    def fit(self, gamma: Array, target_loss: TargetLoss, held: HeldOut) -> list[Machine]:
        """Solve each model's dual, given (models, sources) source weights."""
        tol = self.settings.tol or (SMO_TOL if isinstance(self.space, MatrixSpace) else DESCENT_TOL)

        def solve(model: int) -> tuple[Machine, bool]:
            losses = [target_loss(self.space, self.labels[model], out) for out in (held.groups & False, held.groups)]
            dual, partial = (self._dual(model, gamma[model], loss) for loss in losses)
            whole = self.space.solve(dual, tol)
            partial = partial.without(np.append(held.source_rows, held.groups))
            rough = self.space.solve(partial, ROUGH_TOL, guess=whole.coefficients)
            weights, held_out_weights = (target_coefficients(dual, fit.coefficients) for fit in (whole, rough))
            machine = Machine(weights, whole.intercepts[TARGET], held_out_weights.astype(np.float32))
            return machine, whole.converged and rough.converged

        return self._for_each_model(solve, self.space.blocks[TARGET].stop)

    def _dual(self, model: int, gamma: Array, target: Dual) -> Dual:
        usable = self.usable[model]
        count = max(1, int(usable.sum()))
        weighted = self.settings.coupling == "weighted"
        pulls, gains = (count * gamma, np.ones(len(gamma))) if weighted else (1.0 * usable, gamma)
        sources = [self._source_dual(block, model, count) for block in range(len(usable))]
        return coupled_dual(sources, target, self.settings.transfer * pulls, gains, count)

    def _source_dual(self, block: int, model: int, count: int) -> Dual:
        source = self.sources[block]
        cost = self.settings.C_source / (2 * count) * self.usable[model, block]
        return hinge_dual(np.where(source.labels == self.labels[model], 1.0, -1.0), cost * source.weights)

    def _for_each_model(self, solve: Callable[[int], tuple[Result, bool]], rows: int) -> list[Result]:
        models = range(len(self.labels))
        jobs = self.settings.n_jobs if len(models) * rows >= LEAST_PARALLEL_WORK else 1
        solved, converged = zip(*in_parallel(solve, models, "Fitting SVMs", jobs), strict=True)
        if not all(converged):
            warn_unconverged()
        return list(solved)


def warn_unconverged() -> None:
    warn(
        "An SVM reached its limit of iterations before its optimum, so the model may be less accurate than it could "
        "be. Lower the costs (C), raise tol, or leave preprocess at 'auto'."
    )
