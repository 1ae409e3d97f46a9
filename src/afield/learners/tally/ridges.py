"""Three forms of one ridge regression, min |X W - R|^2 + ridge |W|^2, that score each row without its own target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.tally.twins import leave_twins_out
from afield.numerics.cholesky import factor, invert_factor, solve
from afield.numerics.conjugate import ridge_steps
from afield.numerics.kernels import inner_products
from afield.numerics.matrices import is_sparse, row_sums

# From the active rows' (m, k) targets to (n, k) scores of all rows. No row's score rests on its own target.
Smoother: TypeAlias = Callable[[Array], Array]

MOST_DUAL_ROWS = 4000
ROW_FOLDS = 5


class Ridge(ABC):
    """`X` is (n, features), float32. Targets sum to 0 along each row."""

    rounds = 18  # of self-training; many more drift where the totals say little

    def __init__(self, X: Matrix, ridge: float, twins: Array) -> None:
        self.X, self.ridge, self.twins = X, ridge, twins

    @abstractmethod
    def smoother(self, active: Array) -> Smoother:
        """Learn from the rows at these positions alone."""

    @abstractmethod
    def weights(self, targets: Array) -> Array:
        """W, learnt from all rows."""


def choose_ridge(X: Matrix, ridge: float, twins: Array, effects: Array | None = None) -> Ridge:
    """The cheapest form for rows of this shape. Only the dual takes `effects`, each row's group."""
    if effects is not None or X.shape[0] <= (MOST_DUAL_ROWS if is_sparse(X) else X.shape[1]):
        return DualRidge(X, ridge, twins, effects)
    return WideRidge(X, ridge, twins) if is_sparse(X) else PrimalRidge(X, ridge, twins)


class DualRidge(Ridge):
    """By the rows' inner products. With `effects`, each group has an intercept that new rows do not share."""

    def __init__(self, X: Matrix, ridge: float, twins: Array, effects: Array | None = None) -> None:
        super().__init__(X, ridge, twins)
        self._gram = inner_products(X, X)
        if effects is not None:
            self._gram += effects[:, None] == effects
            self.twins = np.unique(np.column_stack([twins, effects]), axis=0, return_inverse=True)[1].ravel()

    def smoother(self, active: Array) -> Smoother:
        idle = np.setdiff1d(np.arange(len(self._gram)), active)
        across = self._gram[idle][:, active]
        root = invert_factor(factor(self._gram[active][:, active], self.ridge))
        leverage = 1 - self.ridge * np.einsum("ij,ij->j", root, root)

        def smooth(targets: Array) -> Array:
            alpha = root.T @ (root @ targets)
            scores = np.empty((len(self._gram), targets.shape[1]), dtype=targets.dtype)
            scores[active] = leave_twins_out(targets - self.ridge * alpha, targets, leverage, self.twins[active])
            scores[idle] = across @ alpha
            return scores

        return smooth

    def weights(self, targets: Array) -> Array:
        return self.X.T @ solve(factor(self._gram, self.ridge), targets)


class PrimalRidge(Ridge):
    """By the columns' inner products, for more rows than features."""

    def __init__(self, X: Matrix, ridge: float, twins: Array) -> None:
        super().__init__(X, ridge, twins)
        self._gram = X.T @ X

    def smoother(self, active: Array) -> Smoother:
        idle = np.delete(self.X, active, axis=0)
        whitened = self.X @ invert_factor(factor(self._gram - idle.T @ idle, self.ridge)).T
        leverage = np.einsum("ij,ij->i", whitened, whitened)[active]

        def smooth(targets: Array) -> Array:
            padded = np.zeros((len(whitened), targets.shape[1]), dtype=targets.dtype)
            padded[active] = targets
            scores = whitened @ (whitened.T @ padded)
            scores[active] = leave_twins_out(scores[active], targets, leverage, self.twins[active])
            return scores

        return smooth

    def weights(self, targets: Array) -> Array:
        return solve(factor(self._gram, self.ridge), self.X.T @ targets)


class WideRidge(Ridge):
    """For many sparse rows: one solution without each fold of the rows, each a few steps better at every call."""

    rounds = 10

    def smoother(self, active: Array) -> Smoother:
        rows, fold = self.X.shape[0], self.twins % ROW_FOLDS
        counted = np.zeros((rows, ROW_FOLDS), dtype=np.float32)
        counted[active] = fold[active, None] != np.arange(ROW_FOLDS)
        solutions: Array | None = None

        def smooth(targets: Array) -> Array:
            nonlocal solutions
            contrasts = np.zeros((rows, targets.shape[1] - 1), dtype=np.float32)
            contrasts[active] = targets[:, :-1]
            row_weights, steps = np.repeat(counted, contrasts.shape[1], axis=1), 8 if solutions is None else 3
            stacked = np.tile(contrasts, ROW_FOLDS)
            solutions, fitted = ridge_steps(self.X, stacked, row_weights, self.ridge, steps, solutions)
            return _with_last_class(fitted.reshape(rows, ROW_FOLDS, -1)[np.arange(rows), fold])

        return smooth

    def weights(self, targets: Array) -> Array:
        return sparse_ridge_weights(self.X, targets, np.ones(len(targets)), self.ridge)


def sparse_ridge_weights(X: Matrix, targets: Array, row_weights: Array, ridge: float) -> Array:
    """W for weighted sparse rows, to the few digits that classifying needs."""
    solution, _ = ridge_steps(X, targets[:, :-1], row_weights.astype(np.float32)[:, None], ridge, 25)
    return _with_last_class(solution)


def _with_last_class(contrasts: Array) -> Array:
    return np.hstack([contrasts, -row_sums(contrasts)])
