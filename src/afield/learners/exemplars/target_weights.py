"""Weighting exemplars by how near their training rows are to the target (Eqs. 13 and 14)."""

from collections.abc import Callable

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.sampling import balanced_sample
from afield.numerics.kernels import median_width, rbf
from afield.numerics.matrices import batches, stack_rows
from afield.numerics.sampling import sample_rows
from afield.problem.problem import Problem

# Kernel means are taken over at most this many rows of the source, and of the target.
MMD_ROWS = 1000


def exemplar_log_weights(
    problem: Problem, rows: Array, scale: Callable[[Matrix], Matrix], rng: np.random.Generator
) -> Array:
    """Eq. 14 for the exemplars at these source rows: log v = -d / median(d) within each class, with d from Eq. 13."""
    assert problem.target is not None
    sample = np.concatenate(balanced_sample(problem.labels, MMD_ROWS, rng))
    shares = np.eye(len(problem.classes))[problem.labels[sample]] * problem.weights[sample, None]
    shares *= problem.source_shares / np.maximum(shares.sum(axis=0), 1e-300)
    source = scale(problem.source[sample])
    target = scale(sample_rows(problem.target, MMD_ROWS, rng))
    width = median_width(source, target, rng)
    labels = problem.labels[rows]
    distances = _squared_mmds(scale(problem.source[rows]), labels, source, shares, target, width)
    medians = np.zeros(len(problem.classes))
    for label in np.unique(labels):
        medians[label] = np.median(distances[labels == label])
    return -distances / (medians[labels] + 1e-12)


def _squared_mmds(
    exemplars: Matrix, labels: Array, source: Matrix, shares: Array, target: Matrix, width: float
) -> Array:
    """Eq. 13: for each exemplar s of class c, |a phi(s) + sum of the negatives' shares times phi - target's mean|^2.

    `shares` is (source rows, k): each row's share of the source's weight, in its class's column. a is column c's sum.
    """
    own_shares = shares.sum(axis=0)
    # Column c weighs the source rows and then the target rows into the part that class c's exemplars have in common.
    on_target = np.full((target.shape[0], len(own_shares)), -1 / target.shape[0])
    common = np.vstack([shares.sum(axis=1, keepdims=True) - shares, on_target])
    rows = stack_rows([source, target]).astype(np.float64)
    common_norms = np.einsum("ij,ij->j", common, rbf(rows, rows, width) @ common)
    parts = batches(len(labels), len(common))
    products = np.vstack([rbf(exemplars[part].astype(np.float64), rows, width) @ common for part in parts])
    a = own_shares[labels]
    return np.maximum(a**2 + 2 * a * products[np.arange(len(labels)), labels] + common_norms[labels], 0)
