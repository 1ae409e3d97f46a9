"""Several linear classifiers for each class, made into one."""

from dataclasses import dataclass

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import softmax
from afield.predictors.base import Predictor
from afield.predictors.linear import Linear


@dataclass(frozen=True, eq=False)
class Highest(Predictor):
    """Each class's highest score among the parts."""

    parts: tuple[Linear, ...]
    owners: tuple[str, ...] = ()  # SOURCE_ROWS, if a part was fitted to so few rows of a class that it resembles them

    def score_batch(self, X: Matrix) -> Array:
        return np.max([part.score_batch(X) for part in self.parts], axis=0)

    def working_width(self) -> int:
        return sum(part.working_width() for part in self.parts)

    def holds(self) -> frozenset[str]:
        return frozenset(self.owners)


@dataclass(frozen=True, eq=False)
class Gated(Predictor):
    """The parts' scores, weighted by the probability that the gate gives each part for the row."""

    parts: tuple[Linear, ...]
    gate: Linear  # one logit a part
    owners: tuple[str, ...] = ()  # as in Highest

    def score_batch(self, X: Matrix) -> Array:
        scores = np.stack([part.score_batch(X) for part in self.parts])
        return np.einsum("np,pnk->nk", softmax(self.gate.score_batch(X)), scores)

    def working_width(self) -> int:
        return sum(part.working_width() for part in self.parts)

    def holds(self) -> frozenset[str]:
        return frozenset(self.owners)
