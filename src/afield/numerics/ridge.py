"""Three forms of one ridge regression, min |X W - R|^2 + ridge |W|^2, that score each row without its own target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.cholesky import factor, invert_factor, solve
from afield.numerics.kernels import inner_products
from afield.numerics.matrices import group_sums, is_sparse, row_sums

# From the active rows' (m, k) targets to (n, k) scores of all rows. No row's score rests on its own target.
Smoother: TypeAlias = Callable[[Array], Array]

MOST_DUAL_ROWS = 4000
ROW_FOLDS = 5
# Of conjugate gradients.
FIRST_STEPS = 8
LATER_STEPS = 3
FINAL_STEPS = 12


class Ridge(ABC):
    """`X` is (n, features), float32. Targets sum to 0 along each row."""

    def __init__(self, X: Matrix, ridge: float, copies: Array) -> None:
        self.X = X
        self.ridge = ridge
        self.copies = copies

    @abstractmethod
    def smoother(self, active: Array) -> Smoother:
        """Learn from the rows at these positions alone."""

    @abstractmethod
    def weights(self, targets: Array) -> Array:
        """W, learnt from all rows."""


def choose_ridge(X: Matrix, ridge: float, copies: Array) -> Ridge:
    """The cheapest form for rows of this shape."""
    if X.shape[0] <= (MOST_DUAL_ROWS if is_sparse(X) else X.shape[1]):
        return DualRidge(X, ridge, copies)
    return WideRidge(X, ridge, copies) if is_sparse(X) else PrimalRidge(X, ridge, copies)


class DualRidge(Ridge):
    """By the rows' inner products."""

    def __init__(self, X: Matrix, ridge: float, copies: Array) -> None:
        super().__init__(X, ridge, copies)
        self._gram = inner_products(X, X)

    def smoother(self, active: Array) -> Smoother:
        idle = np.setdiff1d(np.arange(len(self._gram)), active)
        across = self._gram[idle][:, active]
        root = invert_factor(factor(self._gram[active][:, active], self.ridge))
        leverage = 1 - self.ridge * np.einsum("ij,ij->j", root, root)

        def smooth(targets: Array) -> Array:
            alpha = root.T @ (root @ targets)
            scores = np.empty((len(self._gram), targets.shape[1]), dtype=targets.dtype)
            scores[active] = leave_copies_out(targets - self.ridge * alpha, targets, leverage, self.copies[active])
            scores[idle] = across @ alpha
            return scores

        return smooth

    def weights(self, targets: Array) -> Array:
        return self.X.T @ solve(factor(self._gram, self.ridge), targets)


class PrimalRidge(Ridge):
    """By the columns' inner products, for more rows than features."""

    def __init__(self, X: Matrix, ridge: float, copies: Array) -> None:
        super().__init__(X, ridge, copies)
        self._gram = X.T @ X

    def smoother(self, active: Array) -> Smoother:
        idle = np.delete(self.X, active, axis=0)
        whitened = self.X @ invert_factor(factor(self._gram - idle.T @ idle, self.ridge)).T
        leverage = np.einsum("ij,ij->i", whitened, whitened)[active]

        def smooth(targets: Array) -> Array:
            padded = np.zeros((len(whitened), targets.shape[1]), dtype=targets.dtype)
            padded[active] = targets
            scores = whitened @ (whitened.T @ padded)
            scores[active] = leave_copies_out(scores[active], targets, leverage, self.copies[active])
            return scores

        return smooth

    def weights(self, targets: Array) -> Array:
        return solve(factor(self._gram, self.ridge), self.X.T @ targets)


class WideRidge(Ridge):
    """For many sparse rows: one solution without each fold of the rows, each a few steps better at every call."""

    def smoother(self, active: Array) -> Smoother:
        rows = self.X.shape[0]
        fold = self.copies % ROW_FOLDS
        counted = np.zeros((rows, ROW_FOLDS), dtype=np.float32)
        counted[active] = fold[active, None] != np.arange(ROW_FOLDS)
        solver: ConjugateGradients | None = None

        def smooth(targets: Array) -> Array:
            nonlocal solver
            contrasts = np.zeros((rows, targets.shape[1] - 1), dtype=np.float32)
            contrasts[active] = targets[:, :-1]
            steps = FIRST_STEPS if solver is None else LATER_STEPS
            solver = solver or ConjugateGradients(self.X, np.repeat(counted, contrasts.shape[1], axis=1), self.ridge)
            solver.step(np.tile(contrasts, ROW_FOLDS), steps)
            return _with_last_class(solver.fitted.reshape(rows, ROW_FOLDS, -1)[np.arange(rows), fold])

        return smooth

    def weights(self, targets: Array) -> Array:
        contrasts = targets[:, :-1]
        solver = ConjugateGradients(self.X, np.ones(contrasts.shape, np.float32), self.ridge)
        solver.step(contrasts, FINAL_STEPS)
        return _with_last_class(solver.W)


class ConjugateGradients:
    """min over W   sum_i row_weights_ic (x_i w_c - targets_ic)^2 + ridge |w_c|^2,   for each column c

    `X` is CSR (n, d), and `row_weights` (n, c). `W` (d, c) and `fitted`, which is X W, carry over to new targets.
    """

    def __init__(self, X: Matrix, row_weights: Array, ridge: float) -> None:
        self._X = X
        self._row_weights = row_weights
        self._ridge = ridge
        sizes = np.bincount(X.indices, np.square(X.data), X.shape[1]) * float(row_weights.mean())
        # Scaling only the heavy columns leaves the rare ones, which the ridge dominates, with equal curvature.
        self._preconditioner = (1 / (np.maximum(sizes, 1) + ridge)).astype(X.dtype)[:, None]
        self.W = np.zeros((X.shape[1], row_weights.shape[1]), dtype=X.dtype)
        self.fitted = np.zeros(row_weights.shape, dtype=X.dtype)

    def step(self, targets: Array, steps: int) -> None:
        direction = np.zeros_like(self.W)
        progress = np.ones(self.W.shape[1], dtype=self.W.dtype)
        for _ in range(steps):
            errors = (self._row_weights * (targets - self.fitted)).astype(self.W.dtype, copy=False)
            residual = self._X.T @ errors - self._ridge * self.W
            preconditioned = self._preconditioner * residual
            previous = progress
            progress = _column_dots(residual, preconditioned)
            direction = preconditioned + progress / (previous + 1e-30) * direction
            moved = self._X @ direction
            curvature = _column_dots(moved, self._row_weights * moved)
            curvature += self._ridge * _column_dots(direction, direction)
            length = progress / (curvature + 1e-30)
            self.W += length * direction
            self.fitted += length * moved


def _column_dots(A: Array, B: Array) -> Array:
    return np.einsum("ij,ij->j", A, B)


def _with_last_class(contrasts: Array) -> Array:
    return np.hstack([contrasts, -row_sums(contrasts)])


def find_copies(X: Matrix) -> Array:
    """(n,) numbers from 0, equal where rows are equal. Copies must not vouch for each other."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    # Unlike BLAS, these add each row's terms in one order, so equal rows get equal keys.
    keys = X @ direction if is_sparse(X) else np.einsum("ij,j->i", X, direction)
    return np.unique(keys, return_inverse=True)[1]


def leave_copies_out(fitted: Array, targets: Array, leverage: Array, copies: Array) -> Array:
    """What a ridge fit (n, k) to `targets` would predict for each row without it and its copies."""
    sizes = np.bincount(copies)
    own = targets if sizes.max() == 1 else group_sums(targets, copies, len(sizes))[copies]
    remaining = np.maximum(1 - sizes[copies] * leverage, 1e-3)
    return (fitted - leverage[:, None] * own) / remaining.astype(fitted.dtype)[:, None]
