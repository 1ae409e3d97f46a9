"""Scoring rows by a model's two predictors, one of which is usually a part of the other."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np

from afield.arrays import Array, Matrix
from afield.predictors.base import Predictor, scores_of_each
from afield.predictors.blend import Blend


def paired_scorer(plain: Predictor, grouped: Predictor | None) -> Callable[[Matrix], Array]:
    """Gives the (n, 2, k) scores of both, or (n, 1, k) of one. `grouped` is scored once if it is a part of `plain`."""
    if grouped is None:
        return partial(scores_of_each, [plain])
    weight, rest = without_part(plain, grouped)

    def score(X: Matrix) -> Array:
        scores = scores_of_each([rest, grouped], X)
        scores[:, 0] += weight * scores[:, 1]
        return scores

    return score


def without_part(whole: Predictor, part: Predictor) -> tuple[float, Predictor]:
    """The part's weight in a blend, and the rest of the blend."""
    if not isinstance(whole, Blend):
        return 0.0, whole
    others = [at for at, own in enumerate(whole.parts) if not _is_same(own, part)]
    if not others:
        return 0.0, whole
    weights, rests = zip(*(without_part(whole.parts[at], part) for at in others), strict=True)
    weight = np.delete(whole.weights, others).sum() + whole.weights[others] @ weights
    return float(weight), Blend(rests, whole.weights[others], whole.offset)


def _is_same(one: Any, other: Any) -> bool:
    """In a loaded model, what was one object is two, which share their arrays."""
    if one is other or type(one) is not type(other):
        return one is other
    if is_dataclass(one):
        return all(_is_same(getattr(one, field.name), getattr(other, field.name)) for field in fields(one))
    if isinstance(one, tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    return isinstance(one, int | float | str) and one == other
