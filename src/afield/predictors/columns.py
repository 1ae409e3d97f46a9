"""A table's own columns, read back from its features."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import dense, is_sparse


@dataclass(frozen=True, eq=False)
class Columns:
    """Where the numbers and the categories stand among the features. Any features after them are words."""

    numbers: Array  # (a,) each number's feature
    categories: Array  # (b, 2) where each category's one-hot features start and stop
    # For each column, numbers first, the feature that is set where it is blank, or -1. An array has no blanks.
    flags: Array | None = None
    one: float = 1.0  # the value of a flag or a one-hot feature that is set

    @classmethod
    def of_numbers(cls, count: int) -> Self:
        return cls(np.arange(count), np.empty((0, 2), dtype=int))

    def __len__(self) -> int:
        return len(self.numbers) + len(self.categories)

    @property
    def width(self) -> int:
        """How many features the columns take."""
        ends: list[Any] = [self.numbers + 1, self.categories[:, 1], [] if self.flags is None else self.flags + 1]
        return int(np.concatenate(ends).max(initial=0))

    def values(self, X: Matrix) -> Array:
        """(n, a + b) float32: the numbers, then each category's code from 0. NaN is blank or unknown."""
        values = np.empty((X.shape[0], len(self)), dtype=np.float32, order="F")
        numbers = values[:, : len(self.numbers)]
        codes = values[:, len(self.numbers) :]
        with np.errstate(over="ignore"):  # past the range of single precision is past every threshold
            numbers[:] = dense(X[:, self.numbers])
        if self.flags is not None:
            numbers[numbers == 0] = np.nan  # a table's numbers are 0 only where they are blank
        if len(self.categories):
            one_hot = X[:, self.categories[0, 0] : self.categories[-1, 1]]
            found = np.rint(one_hot.astype(np.float32) @ self._code_weights)
            codes[:] = np.where(found > 0, found - 1, np.nan)
        return values

    def shared_values(self, X: Matrix, shared: dict[Hashable, Array]) -> Array:
        """`values`, read once for all the predictors that have equal columns."""
        key = (self.numbers.tobytes(), self.categories.tobytes(), self.flags is None, self.one)
        if key not in shared:
            shared[key] = self.values(X)
        return shared[key]

    def are_blank(self, X: Matrix, values: Array | None = None) -> Array:
        """(n, a + b). A category that has no feature counts as blank."""
        blank = np.isnan(self.values(X) if values is None else values)
        if self.flags is not None:
            flagged = np.flatnonzero(self.flags >= 0)
            if len(flagged):
                blank[:, flagged] |= dense(X[:, self.flags[flagged]]) > 0
        return blank

    def blank_with(self, column: int) -> Array:
        """The columns that are blank whenever this one is, as the parts of a date are."""
        assert self.flags is not None
        return np.flatnonzero(self.flags == self.flags[column]) if self.flags[column] >= 0 else np.array([column])

    def blanked(self, X: Matrix, column: int) -> Matrix:
        """The features of the same rows, had this column been blank."""
        assert self.flags is not None
        if column < len(self.numbers):
            features = self.numbers[self.blank_with(column)]
        else:
            features = np.arange(*self.categories[column - len(self.numbers)])
        changed = X.tolil() if is_sparse(X) else X.copy()
        changed[:, features] = 0
        if self.flags[column] >= 0:
            changed[:, self.flags[column]] = self.one
        return changed.tocsr() if is_sparse(X) else changed

    @cached_property
    def _code_weights(self) -> Array:
        """(one-hot features, b): a product with it gives each category's code plus 1, or 0 where none is set."""
        bounds = self.categories - self.categories[0, 0]
        weights = np.zeros((bounds[-1, 1], len(bounds)), dtype=np.float32)
        for category, (start, stop) in enumerate(bounds):
            weights[start:stop, category] = np.arange(1, stop - start + 1) / self.one
        return weights


def array_columns(X: Matrix) -> Columns:
    """Rows that came as numbers. Sparse ones are taken for words."""
    return Columns.of_numbers(0 if is_sparse(X) else X.shape[1])
