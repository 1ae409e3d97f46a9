"""A model that the user already has, as a learner sees it."""

from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import InputError
from afield.predictors.linear import Linear
from afield.problem.problem import GivenBase


def scores_as_base(name: str, features: int, classes: int) -> GivenBase:
    """The base whose logits are the last of these features."""
    weights = np.eye(features, classes, classes - features)
    return GivenBase(name, Linear(weights, np.zeros(classes)), score_features=classes)


def fitted_classes(classifier: Any) -> Array:
    """The classes of another library's classifier, sorted."""
    if isinstance(classifier, type) or not (hasattr(classifier, "predict") or hasattr(classifier, "predict_proba")):
        raise InputError(
            f"base cannot be a {type(classifier).__name__}. Give a fitted classifier; or to afield.fit, an afield "
            "model, its path, or the columns that hold a model's scores, as in base={'ill': 'risk'}."
        )
    classes = getattr(classifier, "classes_", None)
    if classes is None or np.ndim(classes[0]) or len(classes) < 2:
        raise InputError(
            f"The base, {type(classifier).__name__}, has no classes_ of one label. It is used as it is, so it must be "
            "a classifier that is already fitted. For any other model, give columns of its scores."
        )
    return np.sort(np.asarray(classes))
