"""The exemplars' default preprocessing."""

import numpy as np

from afield.arrays import Matrix
from afield.learners.scaling import SAMPLE_ROWS, fit_scaling
from afield.numerics.matrices import is_sparse
from afield.numerics.sampling import sample_rows
from afield.predictors.exemplars import SphereScaling
from afield.predictors.scaled import Scaling

# A dense row's length, and the constant feature, each count for about this many of its columns.
COLUMNS_WORTH = 4
# Uncentred rows have most of their length in common, so they need more of it for the costs to tell them apart.
HISTOGRAM_LENGTH = 7


def fit_sphere(X: Matrix, histogram: bool) -> tuple[Scaling, float]:
    """A scaling that puts rows on or near a sphere whatever their units, and the constant feature to go with it.

    Dense rows get a small constant. With a large one, an exemplar holds its negatives down by its intercept alone,
    and a row from a new domain, which is far from every exemplar, goes to the class with the highest intercepts.

    A histogram keeps its origin and its bins' proportions, as an empty bin is no evidence and a rare one is noise.
    Its square roots are taken, which evens out the variance of counts.
    """
    if is_sparse(X):
        return fit_scaling(X, unit_length=True), 1.0
    radial = min(1.0, float(np.sqrt(COLUMNS_WORTH / X.shape[1])))
    sample = sample_rows(X, SAMPLE_ROWS)
    are_flags = np.isin(sample, (0, 1)).all()
    if histogram and not are_flags:
        root_length = np.sqrt(sample.sum(axis=1, dtype=np.float64).mean())
        return Scaling(None, np.full(X.shape[1], HISTOGRAM_LENGTH / root_length), root=True), radial
    return SphereScaling(**vars(fit_scaling(X)), lowest=X.min(axis=0), highest=X.max(axis=0), radial=radial), radial
