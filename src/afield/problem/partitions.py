"""Rows read a part at a time, whether they are in memory or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np

from afield.arrays import Array, Matrix

# Takes some rows and what goes with them, and returns arrays to be summed over all parts.
Work: TypeAlias = Callable[[Matrix, Any], tuple[Array, ...]]

PART_ENTRIES = 2**20


class RemoteRows(ABC):
    """Rows of features that are too many to hold. A learner may sample them, and sum over them."""

    shape: tuple[int, int]
    sparse: bool  # do its samples and parts come as CSR?
    filled_per_row: float  # about how many features of a row are not zero

    @abstractmethod
    def stored(self, sparse: bool) -> Self:
        """The same rows, to come as CSR or dense."""

    @abstractmethod
    def __getitem__(self, positions: Array) -> Matrix:
        """These rows, in this order. It costs a pass over all of them."""

    @abstractmethod
    def total(self, work: Work, beside: Callable[[Array], Any], together: Array | None) -> tuple[Array, ...]:
        """The sums of `work(rows, beside(their positions))` over parts that hold each row once.

        Rows with the same number in `together` (n,) are in one part, and those with -1 are left out.
        """


def is_remote(rows: object) -> bool:
    return isinstance(rows, RemoteRows)


def split_positions(rows: Matrix, together: Array | None) -> list[Array]:
    """Parts of in-memory rows, small enough for the processor's cache, as `RemoteRows.total` describes them."""
    count = rows.shape[0]
    step = max(1024, PART_ENTRIES // rows.shape[1]) if isinstance(rows, np.ndarray) else 2**16
    if together is None:
        return [np.arange(start, min(start + step, count)) for start in range(0, count, step)]
    order = np.argsort(together, kind="stable")[np.count_nonzero(together < 0) :]
    ordered = together[order]
    starts = np.unique(np.searchsorted(ordered, ordered[::step]))
    return [order[start:stop] for start, stop in pairwise([*starts, len(order)])]
