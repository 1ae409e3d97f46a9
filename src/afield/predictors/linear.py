"""Scores that are linear in the features or in random features of them, and mixtures of linear classifiers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.kernels import random_features
from afield.numerics.matrices import batches, softmax
from afield.predictors.base import Predictor

CACHED_WAVES = 2**15


@dataclass(frozen=True, eq=False)
class Linear(Predictor):
    weights: Array  # (features, k)
    intercept: Array  # (k,)

    def score_batch(self, X: Matrix) -> Array:
        return X @ self.weights + self.intercept

    def working_width(self) -> int:
        return self.weights.shape[1]


@dataclass(frozen=True, eq=False)
class RandomFeatures(Predictor):
    """An RBF kernel model that holds nobody's rows."""

    frequencies: Array  # (features, count)
    weights: Array  # (2 count, k)
    intercept: Array  # (k,)
    basis: Array | None = None  # (features, r): if given, the frequencies are (r, count) and act on X @ basis

    def score_batch(self, X: Matrix) -> Array:
        X = X if self.basis is None else X @ self.basis
        # The waves of a few rows stay in cache, and need no fresh pages of memory.
        parts = list(batches(X.shape[0], len(self.weights), CACHED_WAVES)) or [slice(0, 0)]
        return np.concatenate([self._waves(X[part]) for part in parts]) + self.intercept

    def working_width(self) -> int:
        return len(self.weights)

    def _waves(self, X: Matrix) -> Array:
        if self._one_wave_each is None:
            return random_features(X, self._frequencies) @ self.weights
        shifts, heights = self._one_wave_each
        phases = X @ self._frequencies
        phases -= shifts
        return np.cos(phases.astype(np.float32)).astype(np.float64) @ heights

    @cached_property
    def _frequencies(self) -> Array:
        return self.frequencies.astype(np.float64)

    @cached_property
    def _one_wave_each(self) -> tuple[Array, Array] | None:
        """Two classes have one score, whose a cos x + b sin x is one cosine with a shift. That halves the work."""
        if len(self.intercept) != 2 or self.weights.sum(axis=1).any():
            return None
        cosines, sines = np.split(self.weights[:, 1].astype(np.float64), 2)
        return np.arctan2(sines, cosines), np.outer(np.hypot(cosines, sines) / np.sqrt(len(sines)), [-1, 1])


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
