"""What a sample of the source says of the problem: how much to regularise, and how clear the classes are."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from afield.arrays import Array, Matrix
from afield.learners.calibration import fit_slope, log_loss, spread
from afield.learners.tally.forms import centred_labels
from afield.learners.tally.twins import find_twins, leave_twins_out
from afield.numerics.kernels import inner_products
from afield.numerics.matrices import is_sparse

PROBE_ROWS = 1000
# A source row counts for this share of a target row.
SOURCE_WEIGHT = 0.2
DENSE_RIDGE, SPARSE_RIDGE = 0.1, 0.3
RIDGE_FACTORS = (1, 3, 10, 30, 100)


@dataclass(frozen=True)
class Probe:
    ridge: float
    slope: float  # the spread of well-calibrated logits: about 1 on noisy tables, 3 or more on clear classes
    loss: float  # leave-one-out log loss


def probe_source(features: Matrix, one_hot: Array) -> Probe:
    """Leave-one-out ridge regression on a few source rows. A larger ridge must cut the squared error by 0.5%."""
    if is_sparse(features) or features.shape[1] >= features.shape[0]:
        values, vectors = linalg.eigh(inner_products(features, features), driver="evd", check_finite=False)
    else:
        vectors, roots, _ = linalg.svd(features, full_matrices=False, check_finite=False)
        values = roots**2
    Y, twins, values = centred_labels(one_hot), find_twins(features), np.maximum(values, 0)
    projected, squares = vectors.T @ Y, vectors**2
    least = np.inf
    for candidate in (SPARSE_RIDGE if is_sparse(features) else DENSE_RIDGE) * np.array(RIDGE_FACTORS):
        kept = (values / (values + candidate / SOURCE_WEIGHT)).astype(np.float32)
        held_out = leave_twins_out(vectors @ (kept[:, None] * projected), Y, squares @ kept, twins)
        if (error := np.mean((held_out - Y) ** 2)) < 0.995 * least:
            ridge, scores, least = float(candidate), held_out, error
    # Without the class shares, which say nothing of how well the features tell classes apart.
    labels, shares = one_hot.argmax(axis=1), one_hot.mean(axis=0)
    weights = 1 / shares[labels]
    scores = scores - np.average(scores, axis=0, weights=weights)
    slope = fit_slope(scores, labels, weights / weights.mean())
    return Probe(ridge, slope * spread(scores), log_loss(slope * scores, labels, weights))
