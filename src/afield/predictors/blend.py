"""Predictors made from other predictors' scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.predictors.base import Predictor
from afield.predictors.linear import Linear


@dataclass(frozen=True, eq=False)
class Blend(Predictor):
    """The weighted sum of the parts' scores, plus an offset. With one part, this is a calibration."""

    parts: tuple[Predictor, ...]
    weights: Array  # (parts,)
    offset: Array  # (k,)

    def score_batch(self, X: Matrix) -> Array:
        scores = np.stack([part.score_batch(X) for part in self.parts])
        return np.tensordot(self.weights, scores, 1) + self.offset

    def working_width(self) -> int:
        return max(part.working_width() for part in self.parts)

    def holds(self) -> frozenset[str]:
        return frozenset().union(*(part.holds() for part in self.parts))


def calibrated(predictor: Predictor, slope: float, offset: Array) -> Blend:
    """The predictor whose scores are `slope * scores + offset`."""
    return Blend((predictor,), np.array([slope]), offset)


def blended(parts: Sequence[Predictor], weights: Sequence[float] | Array, offset: Array) -> Predictor:
    """The simplest predictor that scores the weighted sum of the parts' scores, plus the offset."""
    used = [(part, float(weight)) for part, weight in zip(parts, weights, strict=True) if weight]
    linear = [(part, weight) for part, weight in used if isinstance(part, Linear)]
    others = [(part, weight) for part, weight in used if not isinstance(part, Linear)]
    if linear:
        slopes = np.sum([weight * part.weights.astype(np.float64) for part, weight in linear], axis=0)
        merged = Linear(slopes, sum(weight * part.intercept for part, weight in linear) + offset)
        if not others:
            return merged
        others, offset = [*others, (merged, 1.0)], np.zeros(len(offset))
    return Blend(tuple(part for part, _ in others), np.array([weight for _, weight in others]), offset)
