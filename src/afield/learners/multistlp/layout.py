"""A problem laid out for the solvers: scaled, and with a kernel and a solver that suit its shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.multistlp.representatives import representatives
from afield.learners.multistlp.settings import Settings
from afield.learners.multistlp.spaces import FeatureSpace, MatrixSpace, Space
from afield.learners.scaling import SAMPLE_ROWS, fit_scaling
from afield.numerics.kernels import spread_width
from afield.numerics.matrices import column_means, filled_rows, is_sparse, stack_rows
from afield.numerics.nystroem import Nystroem
from afield.numerics.sampling import sample_rows
from afield.predictors.scaled import Scaling

# Source and grouped target rows up to which the kernel matrix is formed by default, and on request.
MATRIX_ROWS = 8000
MOST_MATRIX_ROWS = 25_000
# The number of landmarks falls from the most to the least so as to keep the features within this many entries.
LEAST_LANDMARKS, MOST_LANDMARKS, FEATURE_ENTRIES = 100, 400, 200_000_000
# Past these many columns a linear model has room enough, and the RBF kernel, exact or on landmarks, does no better.
RBF_COLUMNS = 500
LANDMARK_COLUMNS = 100
LEAST_TARGET_ROWS = 5


@dataclass(frozen=True, eq=False)
class Source:
    rows: Matrix
    labels: Array
    weights: Array


def choose_scaling(source: Matrix, target: Matrix, settings: Settings, rng: np.random.Generator) -> Scaling:
    """A scaling for both, as a column that barely varies in the source may vary widely in the target."""
    sample = stack_rows([sample_rows(part, SAMPLE_ROWS // 2, rng) for part in (source, target)])
    if settings.preprocess is None:
        # Moving the origin changes no result unless rows are rescaled about it, and saves the digits of float32.
        keep_origin = is_sparse(sample) or settings.mean_matching == "features"
        return Scaling(None if keep_origin else column_means(sample), np.ones(sample.shape[1]))
    scaling = fit_scaling(sample)
    shared = shared_columns(source, target)
    return Scaling(None if scaling.centre is None else scaling.centre * shared, scaling.factors * shared)


def shared_columns(source: Matrix, target: Matrix) -> Array:
    """A mask of the columns to use. A weight on one that only a few target rows fill would tell what they hold."""
    return (filled_rows(source, 1) > 0) | (filled_rows(target, LEAST_TARGET_ROWS) >= LEAST_TARGET_ROWS)


def choose_width(sources: Sequence[Source], target: Matrix, settings: Settings) -> float | None:
    """The RBF kernel's width, or None for the linear kernel."""
    exact = _count(sources, target) <= MATRIX_ROWS or settings.solver == "smo"
    wide = is_sparse(target) or target.shape[1] > (RBF_COLUMNS if exact else LANDMARK_COLUMNS)
    if settings.kernel == "linear" or (settings.kernel == "auto" and wide and settings.width is None):
        return None
    return settings.width or spread_width(stack_rows([source.rows for source in sources] or [target]))


def thinned(source: Source, width: float | None) -> Source:
    """The source's representative rows, chosen class by class."""
    weights = np.zeros(len(source.weights))
    for label in np.unique(source.labels):
        rows = np.flatnonzero(source.labels == label)
        weights[rows] = representatives(source.rows[rows], source.weights[rows], width)
    kept = np.flatnonzero(weights)
    return Source(source.rows[kept], source.labels[kept], weights[kept])


def build_space(
    sources: Sequence[Source],
    target: Matrix,
    averaging: Matrix,
    width: float | None,
    settings: Settings,
    rng: np.random.Generator,
) -> Space:
    blocks, count = [source.rows for source in sources], _count(sources, target)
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


def _count(sources: Sequence[Source], target: Matrix) -> int:
    return sum(len(source.labels) for source in sources) + target.shape[0]
