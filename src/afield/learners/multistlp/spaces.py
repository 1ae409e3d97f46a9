"""The rows of a dual in the kernel's space: a block for each source, then a block of means of target rows.

Each step of the method is written once against `Space`, and runs on a kernel matrix or on explicit features.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from afield.arrays import Array, Matrix
from afield.numerics.descent import Rows, solve_descent
from afield.numerics.dual import Dual, Solution
from afield.numerics.gram import gram
from afield.numerics.matrices import batches, dense, squared_norms, stack_rows
from afield.numerics.nystroem import Nystroem
from afield.numerics.smo import solve_smo
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear

TARGET = -1  # the last block


def averaging_matrix(group: Array) -> Matrix:
    """(groups, n): its product with n rows gives each group's mean."""
    sizes = np.bincount(group)
    return sparse.csr_array((1 / sizes[group], (group, np.arange(len(group)))), dtype=np.float32)


class Space(ABC):
    def __init__(self, sources: Sequence[Matrix], averaging: Matrix) -> None:
        edges = np.cumsum([0, *(source.shape[0] for source in sources), averaging.shape[0]]).tolist()
        self.starts = tuple(edges[:-1])
        self.blocks = [slice(start, stop) for start, stop in zip(self.starts, edges[1:], strict=True)]
        self.averaging = averaging

    @abstractmethod
    def solve(self, dual: Dual, tol: float, block: int | None = None, guess: Array | None = None) -> Solution:
        """Solve a dual over all the rows, or over one block's. A guess at the coefficients may speed it up."""

    @abstractmethod
    def diagonal(self, block: int) -> Array:
        """k(x, x) for each of the block's rows."""

    @abstractmethod
    def on_block(self, rows: int, block: int, coefficients: Array) -> Array:
        """sum_j coefficients[j] k(x_j, x) over one block's j, for each x of the block `rows`."""

    @abstractmethod
    def on_target(self, block: int, coefficients: Array) -> Array:
        """The same sum for each target row x."""

    @abstractmethod
    def on_all(self, coefficients: Array) -> tuple[Array, Array]:
        """The sum over every block's j: for each source row x, and for each target row."""

    @abstractmethod
    def predictor(self, coefficients: Array, intercepts: Array) -> Linear | Kernel:
        """The same sums over all rows for any x, plus the intercepts. Coefficients are (rows, k)."""


class MatrixSpace(Space):
    """The exact kernel matrix, for sequential minimal optimisation. A width of None is the linear kernel."""

    def __init__(self, sources: Sequence[Matrix], target: Matrix, averaging: Matrix, width: float | None) -> None:
        super().__init__(sources, averaging)
        self._rows, self._width = stack_rows([*sources, target]), width
        count, size = self.starts[TARGET], self.blocks[TARGET].stop
        source = self._rows[:count]
        self._K, self._to_target = np.empty((size, size), np.float32), np.empty((size, target.shape[0]), np.float32)
        for block in self.blocks[:TARGET]:
            gram(source[block], source[: block.stop], width, out=self._K[block, : block.stop])
            self._K[: block.start, block] = self._K[block, : block.start].T
        gram(source, target, width, out=self._to_target[:count])
        self._to_target[count:] = averaging @ gram(target, target, width)
        for part in batches(size, target.shape[0]):
            self._K[count:, part] = averaging @ self._to_target[part].T
        self._K[:count, count:] = self._K[count:, :count].T

    def solve(self, dual: Dual, tol: float, block: int | None = None, guess: Array | None = None) -> Solution:
        return solve_smo(self._K, dual, tol, first=0 if block is None else self.starts[block])

    def diagonal(self, block: int) -> Array:
        return self._K.diagonal()[self.blocks[block]]

    def on_block(self, rows: int, block: int, coefficients: Array) -> Array:
        return (self._K[self.blocks[rows], self.blocks[block]] @ coefficients.astype(np.float32)).astype(np.float64)

    def on_target(self, block: int, coefficients: Array) -> Array:
        return (self._to_target[self.blocks[block]].T @ coefficients.astype(np.float32)).astype(np.float64)

    def on_all(self, coefficients: Array) -> tuple[Array, Array]:
        on_rows, on_target = (K.T @ coefficients.astype(np.float32) for K in (self._K, self._to_target))
        return on_rows[: self.starts[TARGET]].astype(np.float64), on_target.astype(np.float64)

    def predictor(self, coefficients: Array, intercepts: Array) -> Linear | Kernel:
        count = self.starts[TARGET]
        weights = np.concatenate([coefficients[:count], self.averaging.T @ coefficients[count:]])
        if self._width is None:
            return Linear(dense(self._rows.T @ weights), intercepts)
        # One row is always kept, so that a constant model has the same form.
        used = weights.any(axis=1) | (np.arange(len(weights)) == 0)
        owners = (SOURCE_ROWS,) * bool(used[:count].any()) + (TARGET_ROWS,) * bool(used[count:].any())
        return Kernel(self._rows[used].astype(np.float64), self._width, weights[used], intercepts, owners)


class FeatureSpace(Space):
    """The rows themselves, or their features on landmarks, for coordinate descent."""

    def __init__(
        self, sources: Sequence[Matrix], target: Matrix, averaging: Matrix, landmarks: Nystroem | None
    ) -> None:
        super().__init__(sources, averaging)
        features = [
            X.astype(np.float32, copy=False) if landmarks is None else landmarks.features(X) for X in (*sources, target)
        ]
        self._landmarks, self._target = landmarks, features[TARGET]
        self._features = [*features[:TARGET], averaging @ self._target]
        self._rows = Rows.of(self._features)

    def solve(self, dual: Dual, tol: float, block: int | None = None, guess: Array | None = None) -> Solution:
        rows = self._rows if block is None else self._rows.block(block, self.blocks[block])
        return solve_descent(rows, dual, tol, guess)

    def diagonal(self, block: int) -> Array:
        uncentred = self._rows.centres is None
        return self._rows.norms[self.blocks[block]] if uncentred else squared_norms(self._features[block])

    def on_block(self, rows: int, block: int, coefficients: Array) -> Array:
        return (self._features[rows] @ self._weights(block, coefficients)).astype(np.float64)

    def on_target(self, block: int, coefficients: Array) -> Array:
        return (self._target @ self._weights(block, coefficients)).astype(np.float64)

    def on_all(self, coefficients: Array) -> tuple[Array, Array]:
        weights = self._all_weights(coefficients)
        on_rows = np.concatenate([features @ weights for features in self._features])
        return on_rows[: self.starts[TARGET]].astype(np.float64), (self._target @ weights).astype(np.float64)

    def predictor(self, coefficients: Array, intercepts: Array) -> Linear | Kernel:
        weights = self._all_weights(coefficients).astype(np.float64)
        if self._landmarks is None:
            return Linear(weights, intercepts)
        owners = (SOURCE_ROWS, TARGET_ROWS) if len(self.blocks) > 1 else (TARGET_ROWS,)
        nystroem = self._landmarks
        return Kernel(nystroem.landmarks, nystroem.width, nystroem.whitening @ weights, intercepts, owners)

    def _weights(self, block: int, coefficients: Array) -> Array:
        return self._features[block].T @ coefficients.astype(np.float32)

    def _all_weights(self, coefficients: Array) -> Array:
        return np.sum([self._weights(a, coefficients[rows]) for a, rows in enumerate(self.blocks)], axis=0)
