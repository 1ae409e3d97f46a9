"""The rows of a dual in the kernel's space: a block for each source, then a block of means of target rows.

Each step of the method is written once against `Space`, and runs on a kernel matrix or on explicit features. The
functions at the end choose the scaling, the kernel and the space that suit a problem's shape.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.multistlp.settings import Settings
from afield.learners.scaling import SCALING_SAMPLE_ROWS, fit_scaling
from afield.numerics.descent import PackedRows, solve_descent
from afield.numerics.dual import Dual, Solution
from afield.numerics.gram import gram
from afield.numerics.kernels import spread_width
from afield.numerics.matrices import batches, column_means, dense, filled_rows, is_sparse, squared_norms, stack_rows
from afield.numerics.nystroem import Nystroem
from afield.numerics.sampling import sample_rows
from afield.numerics.smo import solve_smo
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear
from afield.predictors.scaled import Scaling

TARGET = -1  # the last block
# Source and grouped target rows up to which the kernel matrix is formed by default, and on request.
MATRIX_ROWS = 8000
MOST_MATRIX_ROWS = 25_000
# The number of landmarks falls from the most to the least so as to keep the features within this many entries.
LEAST_LANDMARKS = 100
MOST_LANDMARKS = 400
FEATURE_ENTRIES = 200_000_000
# Past these many columns a linear model has room enough, and the RBF kernel, exact or on landmarks, does no better.
RBF_COLUMNS = 500
LANDMARK_COLUMNS = 100
LEAST_FILLED_ROWS = 5  # of the target, in a column that the source lacks


def averaging_matrix(group: Array) -> Matrix:
    """(groups, n): its product with n rows gives each group's mean."""
    sizes = np.bincount(group)
    return sparse.csr_array((1 / sizes[group], (group, np.arange(len(group)))), dtype=np.float32)


class Space(ABC):
    """The kernel k between the rows of all blocks, and between those and the grouped target rows."""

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
        self._rows = stack_rows([*sources, target])
        self._width = width
        count = self.starts[TARGET]
        size = self.blocks[TARGET].stop
        source = self._rows[:count]
        self._K = np.empty((size, size), np.float32)
        self._to_target = np.empty((size, target.shape[0]), np.float32)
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
        coefficients = coefficients.astype(np.float32)
        on_rows = self._K.T @ coefficients
        on_target = self._to_target.T @ coefficients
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

    def __init__(self, sources: Sequence[Matrix], target: Matrix, averaging: Matrix, nystroem: Nystroem | None) -> None:
        super().__init__(sources, averaging)
        features = [
            X.astype(np.float32, copy=False) if nystroem is None else nystroem.features(X) for X in (*sources, target)
        ]
        self._nystroem = nystroem
        self._target = features[TARGET]
        self._features = [*features[:TARGET], averaging @ self._target]
        self._rows = PackedRows.of(self._features)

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
        if self._nystroem is None:
            return Linear(weights, intercepts)
        owners = (SOURCE_ROWS, TARGET_ROWS) if len(self.blocks) > 1 else (TARGET_ROWS,)
        weights = self._nystroem.whitening @ weights
        return Kernel(self._nystroem.landmarks, self._nystroem.width, weights, intercepts, owners)

    def _weights(self, block: int, coefficients: Array) -> Array:
        return self._features[block].T @ coefficients.astype(np.float32)

    def _all_weights(self, coefficients: Array) -> Array:
        return np.sum([self._weights(a, coefficients[rows]) for a, rows in enumerate(self.blocks)], axis=0)


@dataclass(frozen=True, eq=False)
class SourceRows:
    """One source's scaled rows."""

    rows: Matrix
    labels: Array
    weights: Array


def choose_scaling(source: Matrix, target: Matrix, settings: Settings, rng: np.random.Generator) -> Scaling:
    """A scaling for both, as a column that barely varies in the source may vary widely in the target."""
    sample = stack_rows([sample_rows(part, SCALING_SAMPLE_ROWS // 2, rng) for part in (source, target)])
    if settings.preprocess is None:
        # Moving the origin changes no result unless rows are rescaled about it, and saves the digits of float32.
        keep_origin = is_sparse(sample) or settings.mean_matching == "features"
        return Scaling(None if keep_origin else column_means(sample), np.ones(sample.shape[1]))
    scaling = fit_scaling(sample)
    shared = shared_columns(source, target)
    return Scaling(None if scaling.centre is None else scaling.centre * shared, scaling.factors * shared)


def shared_columns(source: Matrix, target: Matrix) -> Array:
    """A mask of the columns to use. A weight on one that only a few target rows fill would tell what they hold."""
    return (filled_rows(source, 1) > 0) | (filled_rows(target, LEAST_FILLED_ROWS) >= LEAST_FILLED_ROWS)


def choose_width(sources: Sequence[SourceRows], target: Matrix, settings: Settings) -> float | None:
    """The RBF kernel's width, or None for the linear kernel."""
    exact = _row_count(sources, target) <= MATRIX_ROWS or settings.solver == "smo"
    wide = is_sparse(target) or target.shape[1] > (RBF_COLUMNS if exact else LANDMARK_COLUMNS)
    if settings.kernel == "linear" or (settings.kernel == "auto" and wide and settings.width is None):
        return None
    return settings.width or spread_width(stack_rows([source.rows for source in sources] or [target]))


def build_space(
    sources: Sequence[SourceRows],
    target: Matrix,
    averaging: Matrix,
    width: float | None,
    settings: Settings,
    rng: np.random.Generator,
) -> Space:
    """The kernel matrix where it is small enough and pays, and else the rows or their features on landmarks."""
    blocks = [source.rows for source in sources]
    count = _row_count(sources, target)
    if settings.solver == "smo" or (settings.solver == "auto" and _suits_matrix(count, target, width)):
        if count > MOST_MATRIX_ROWS:
            raise InputError(
                f"A kernel matrix is limited to {MOST_MATRIX_ROWS:,} source and grouped target rows, but there are "
                f"{count:,}. Leave kernel and solver at 'auto', which take any number of rows."
            )
        return MatrixSpace(blocks, target, averaging, width)
    if width is None:
        return FeatureSpace(blocks, target, averaging, None)
    landmarks = min(max(FEATURE_ENTRIES // count, LEAST_LANDMARKS), MOST_LANDMARKS)
    # The target has as many landmarks as all the sources together, as it is where the model will be used.
    each = landmarks // (2 * len(blocks)) if blocks else 0
    chosen = [sample_rows(block, each, rng) for block in blocks]
    chosen.append(sample_rows(target, landmarks - each * len(blocks), rng))
    return FeatureSpace(blocks, target, averaging, Nystroem(stack_rows(chosen).astype(np.float64), width, ridge=1e-5))


def _suits_matrix(count: int, target: Matrix, width: float | None) -> bool:
    if is_sparse(target):
        # Landmarks cannot stand in for sparse rows, most of whose columns they lack.
        return width is not None
    # The linear kernel's matrix has low rank on many narrow rows, and there descent is the faster.
    narrow = width is None and count > max(1000, 10 * target.shape[1])
    return count <= MATRIX_ROWS and not narrow


def _row_count(sources: Sequence[SourceRows], target: Matrix) -> int:
    return sum(len(source.labels) for source in sources) + target.shape[0]
