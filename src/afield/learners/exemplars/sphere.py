"""The exemplars' default preprocessing."""

import numpy as np

from afield.arrays import Matrix
from afield.learners.scaling import fit_scaling
from afield.numerics.matrices import is_sparse
from afield.predictors.exemplars import SphereScaling
from afield.predictors.scaled import Scaling

# A dense row's length, and the constant feature, each count for about this many of its columns.
COLUMNS_WORTH = 4


def fit_sphere(X: Matrix) -> tuple[Scaling, float]:
    """A scaling that puts rows on the unit sphere whatever their units, and the constant feature to go with it.

    Centred rows get a small constant. With a large one, an exemplar holds its negatives down by its intercept alone,
    and a row from a new domain, which is far from every exemplar, goes to the class with the highest intercepts.
    """
    if is_sparse(X):
        return fit_scaling(X, unit_length=True), 1.0
    radial = min(1.0, float(np.sqrt(COLUMNS_WORTH / X.shape[1])))
    return SphereScaling(**vars(fit_scaling(X)), lowest=X.min(axis=0), highest=X.max(axis=0), radial=radial), radial
