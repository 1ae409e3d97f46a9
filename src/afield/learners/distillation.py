"""Copying an RBF kernel model into a form that holds no target row."""

import numpy as np
from scipy import linalg

from afield.arrays import Array, Matrix
from afield.learners.sampling import FEWEST_TARGET_ROWS
from afield.numerics.kernels import draw_frequencies, random_features, rbf
from afield.numerics.matrices import column_means, dense, is_sparse, squared_norms, stack_rows
from afield.numerics.sampling import sample_rows
from afield.predictors.base import SOURCE_ROWS, Predictor
from afield.predictors.blend import Blend
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear, RandomFeatures

BASIS_SIZE = 1000
# Sparse rows are nearly orthogonal, so the kernel is nearly linear on them and needs little beside the linear part.
SPARSE_BASIS_SIZE = 128
FITTED_ROWS = 4000
DISTILLATION_RIDGE = 1e-4


def distil(
    model: Kernel, source: Matrix, target: Matrix, keep_source_rows: bool, rng: np.random.Generator
) -> Predictor:
    """A least-squares copy of a kernel model, that holds no target row.

    The copy is a linear part plus a kernel on source landmarks or, without `keep_source_rows`, on random features.
    On sparse rows it is then the linear part alone.
    The linear part is the model's gradient, which keeps directions that only the target has, such as its own words.
    The copy is fitted to the model's scores on rows of the source and the target.
    """
    size = SPARSE_BASIS_SIZE if is_sparse(source) else BASIS_SIZE
    most = FITTED_ROWS * size // BASIS_SIZE
    rows = stack_rows([sample_rows(source, most // 2, rng), sample_rows(target, most, rng)]).astype(np.float64)
    if target.shape[0] >= FEWEST_TARGET_ROWS:
        gradients = _gradients(model, column_means(rows))
    else:  # the gradient would be a near copy of the target's rows, so the scores' trend on the source stands in
        on_source = rows[: -target.shape[0]]
        scores = model.scores(on_source)
        gradients = on_source.T @ (scores - scores.mean(axis=0))
    gradients /= np.maximum(np.linalg.norm(gradients, axis=0), 1e-300)
    if keep_source_rows:
        basis = sample_rows(source, size, rng).astype(np.float64)
        features = rbf(rows, basis, model.width)
        gram = rbf(basis, basis, model.width)
    elif is_sparse(source):  # a few random features of so many columns would add only noise
        weights, intercept = _ridge(rows @ gradients, model.scores(rows), np.eye(gradients.shape[1]) * model.width / 2)
        return Linear(gradients @ weights, intercept)
    else:
        basis = draw_frequencies(source.shape[1], size // 2, model.width, rng)
        features = random_features(rows, basis)
        gram = np.eye(size)
    # The penalty is the copy's norm in the kernel's space, where a linear function of slope 1 has about width / 2.
    penalty = linalg.block_diag(gram, np.eye(gradients.shape[1]) * model.width / 2)
    weights, intercept = _ridge(np.hstack([features, rows @ gradients]), model.scores(rows), penalty)
    on_basis = weights[: len(gram)]
    on_gradients = weights[len(gram) :]
    zero = np.zeros(len(intercept))
    curve = (
        Kernel(basis, model.width, on_basis, zero, (SOURCE_ROWS,))
        if keep_source_rows
        else RandomFeatures(basis, on_basis, zero)
    )
    return Blend((curve, Linear(gradients @ on_gradients, zero)), np.ones(2), intercept)


def _gradients(model: Kernel, point: Array) -> Array:
    """(features, k): the direction in which each of the model's scores rises fastest at a point."""
    distances = squared_norms(model.rows) - 2 * (model.rows @ point)
    weights = model.weights * np.exp((distances.min() - distances) / model.width)[:, None]
    return dense(model.rows.T @ weights) - np.outer(point, weights.sum(axis=0))


def _ridge(X: Array, scores: Array, penalty: Array) -> tuple[Array, Array]:
    centre = X.mean(axis=0)
    X -= centre
    normal = X.T @ X + DISTILLATION_RIDGE * penalty
    normal[np.diag_indices_from(normal)] += 1e-12 * np.trace(normal)
    weights = linalg.cho_solve(linalg.cho_factor(normal), X.T @ scores)
    return weights, scores.mean(axis=0) - centre @ weights
