"""Predictors made from other predictors' scores."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.predictors.base import Predictor
from afield.predictors.linear import Linear
from afield.predictors.trees import Trees


@dataclass(frozen=True, eq=False)
class Blend(Predictor):
    """The weighted sum of the parts' scores, plus an offset. With one part, this is a calibration."""

    parts: tuple[Predictor, ...]
    weights: Array  # (parts,)
    offset: Array  # (k,)

    def score_batch(self, X: Matrix) -> Array:
        return self.score_sharing(X, {})

    def score_sharing(self, X: Matrix, shared: dict[Hashable, Array]) -> Array:
        weighted = zip(self.weights, self.parts, strict=True)
        return sum((weight * part.score_sharing(X, shared) for weight, part in weighted), self.offset)

    def working_width(self) -> int:
        return max(part.working_width() for part in self.parts)

    def holds(self) -> frozenset[str]:
        return frozenset().union(*(part.holds() for part in self.parts))


class Root(Blend):
    """The first model in a chain of updates. It is never merged with what they add."""


def blended(parts: Sequence[Predictor], weights: Sequence[float] | Array, offset: Array) -> Predictor:
    """The simplest predictor that scores the weighted sum of the parts' scores, plus the offset."""
    whole = Blend(tuple(parts), np.asarray(weights, dtype=np.float64), offset)
    terms, offset = flattened(whole)
    terms = {part: weight for part, weight in terms.items() if weight}
    linear = {part: weight for part, weight in terms.items() if isinstance(part, Linear)}
    trees = {part: weight for part, weight in terms.items() if isinstance(part, Trees)}
    others = {part: weight for part, weight in terms.items() if not isinstance(part, Linear | Trees)}
    if trees:
        others[Trees.summed(list(trees), list(trees.values()))] = 1.0
    if linear:
        slopes = np.sum([weight * part.weights.astype(np.float64) for part, weight in linear.items()], axis=0)
        merged = Linear(slopes, sum(weight * part.intercept for part, weight in linear.items()) + offset)
        if not others:
            return merged
        others[merged] = 1.0
        offset = np.zeros(len(offset))
    return Blend(tuple(others), np.array(list(others.values())), offset)


def flattened(predictor: Predictor, weight: float = 1.0) -> tuple[dict[Predictor, float], Array]:
    """The weight of each part that is no blend, however deep it lies, and the sum of the offsets."""
    if type(predictor) is not Blend:
        return {predictor: weight}, np.zeros(1)
    terms: dict[Predictor, float] = {}
    offset = weight * predictor.offset
    for part, own in zip(predictor.parts, predictor.weights.tolist(), strict=True):
        if own:
            inner, inner_offset = flattened(part, weight * own)
            terms |= {each: terms.get(each, 0.0) + value for each, value in inner.items()}
            offset = offset + inner_offset
    return terms, offset
