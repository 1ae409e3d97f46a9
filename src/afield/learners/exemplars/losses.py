"""One class's exemplar loss (Eq. 2), for all its exemplars at once.

Weights are (n, r), one row an exemplar. Likelihoods are (n, n), one row an exemplar: the transpose of the paper's G.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from afield.arrays import Array
from afield.learners.exemplars.span import Span
from afield.numerics.lbfgs import Point, row_dots


@dataclass(frozen=True)
class Penalty:
    at: Callable[[Array], tuple[float, Array]]  # its value and gradient at some likelihoods
    curvature: float  # a bound on its second derivative


@dataclass(eq=False)
class Loss(ABC):
    span: Span
    exemplars: Array  # (n,) positions among the span's rows
    positive_costs: Array  # (n,) C1, times each exemplar's weight
    negative_costs: Array  # (N,) C2, times each row's weight; 0 on the class's own rows

    @cached_property
    def positives(self) -> Array:
        return self.span.rows[self.exemplars]

    @abstractmethod
    def at(self, weights: Array, penalty: Penalty | None = None) -> Point:
        """Eq. 2, plus the penalty on the likelihoods."""

    @abstractmethod
    def start(self) -> Array:
        """Weights at or near the minimum of Eq. 2."""

    @abstractmethod
    def penalised(self, weights: Array) -> Array:
        """The matrix that a penalty is given: the likelihoods, or a narrower one with the same singular values."""

    @abstractmethod
    def as_likelihoods(self, scores: Array) -> Array:
        """Scores on the scale from 0 to 1."""

    @abstractmethod
    def left_out_scores(self, weights: Array, rows: Array) -> Array:
        """(n, len(rows)) scores of the span's rows, about as they would be had each not served as a negative."""


def with_own_row(solved: Array, towards: Array, positives: Array, stiffness: Array) -> Array:
    """From H^-1 g and H^-1 x, each exemplar's (H + stiffness x x')^-1 g, by the Sherman-Morrison formula."""
    stiffness = stiffness[:, None]
    return solved - stiffness * row_dots(solved, positives) / (1 + stiffness * row_dots(towards, positives)) * towards
