"""The one interface of a learner's rows, which an array and a Dask frame both meet."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from afield.arrays import Array, Matrix
from afield.numerics.matrices import batches, is_sparse
from afield.numerics.threads import on_threads

# Takes some rows and what goes with them, and returns arrays to be summed over all parts.
Work: TypeAlias = Callable[[Matrix, Any], tuple[Array, ...]]

PART_ENTRIES = 2**20
# The parts do not follow the number of cores, so that the order of the additions never changes.
THREAD_BATCHES = 8


class Rows(ABC):
    """Rows of features, perhaps too many to hold. A learner takes some, or runs a function over all."""

    shape: tuple[int, int]
    sparse: bool  # do its parts come as CSR?
    filled_per_row: float  # about how many features of a row are not zero

    @abstractmethod
    def take(self, positions: Array) -> Matrix:
        """The rows at these positions, in their order. It may cost a pass over all of them."""

    @abstractmethod
    def total(self, work: Work, beside: Callable[[Array], Any]) -> tuple[Array, ...]:
        """The sums of `work(rows, beside(their positions))` over parts that hold each row once."""

    @abstractmethod
    def map(self, work: Callable[[Matrix], Array]) -> Array:
        """`work(rows)` of all the parts, laid end to end."""

    @property
    def stored_width(self) -> int:
        """About how many numbers a row takes in memory."""
        return int(self.filled_per_row) + 1 if self.sparse else self.shape[1]


class RemoteRows(Rows):
    """Rows that stay on a cluster, and are made into features in each pass."""

    @abstractmethod
    def stored(self, sparse: bool) -> Self:
        """The same rows, to come as CSR or dense."""


@dataclass(eq=False)
class ArrayRows(Rows):
    X: Matrix

    def __post_init__(self) -> None:
        self.shape = self.X.shape
        self.sparse = is_sparse(self.X)
        self.filled_per_row = self.X.nnz / max(1, self.shape[0]) if self.sparse else self.shape[1]

    def take(self, positions: Array) -> Matrix:
        is_all = len(positions) == self.shape[0] and bool((np.diff(positions) == 1).all())
        return self.X if is_all else self.X[positions]

    def total(self, work: Work, beside: Callable[[Array], Any]) -> tuple[Array, ...]:
        def add(parts: list[slice]) -> tuple[Array, ...]:
            return add_sums(work(self.X[part], beside(np.arange(part.start, part.stop))) for part in parts)

        return add_sums(self._on_threads(add))

    def map(self, work: Callable[[Matrix], Array]) -> Array:
        results = self._on_threads(lambda parts: work(self.X[parts[0].start : parts[-1].stop]))
        return np.concatenate(results)

    def _on_threads(self, work: Callable[[list[slice]], Any]) -> list[Any]:
        """`work` on runs of parts that each fit in the processor's cache. Threads, as sending rows costs more."""
        parts = list(batches(self.shape[0], self.stored_width, PART_ENTRIES))
        runs = [parts[run] for run in batches(len(parts), 1, -(-len(parts) // THREAD_BATCHES))]
        return on_threads(work, runs)


def as_rows(X: Matrix | Rows) -> Rows:
    return X if isinstance(X, Rows) else ArrayRows(X)


def is_remote(rows: object) -> bool:
    return isinstance(rows, RemoteRows)


def add_sums(sums: Iterable[tuple[Array, ...]]) -> tuple[Array, ...]:
    total: tuple[Any, ...] = ()
    for terms in sums:
        pairs = zip(terms, total or [0.0] * len(terms), strict=True)
        total = tuple(np.add(term, so_far, dtype=np.float64) for term, so_far in pairs)
    return total
