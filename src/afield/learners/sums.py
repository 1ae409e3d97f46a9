"""Sums over all of a problem's rows, in bounded memory and on all cores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.parallel import in_parallel
from afield.problem.partitions import Work, is_remote, split_positions

BATCHES = 8


class RowSums:
    """Adds up `work(rows, beside(their positions))` over parts of the rows. See `RemoteRows.total`."""

    def __init__(self, rows: Matrix, beside: Callable[[Array], Any], together: Array | None = None) -> None:
        self._rows, self._beside, self._together = rows, beside, together
        parts = [] if is_remote(rows) else split_positions(rows, together)
        # The batches do not follow the number of cores, so that the order of the additions never changes.
        self._batches = [parts[start::BATCHES] for start in range(min(BATCHES, len(parts)))]

    def total(self, work: Work, description: str) -> tuple[Array, ...]:
        if is_remote(self._rows):
            return self._rows.total(work, self._beside, self._together)

        def add_batch(parts: list[Array]) -> tuple[Array, ...]:
            sums = work(self._rows[parts[0]], self._beside(parts[0]))
            for part in parts[1:]:
                sums = add_sums(sums, work(self._rows[part], self._beside(part)))
            return sums

        return add_sums(*in_parallel(add_batch, self._batches, description, n_jobs=-1, threads_only=True))


def add_sums(*sums: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(np.asarray(np.sum(terms, axis=0, dtype=np.float64)) for terms in zip(*sums, strict=True))
