"""The features of rows on the cluster. They are encoded afresh in each pass, and never kept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from afield.arrays import Array, Matrix
from afield.encoding.encoding import TableEncoding
from afield.encoding.matrices import stored_as
from afield.encoding.scores import AnyEncoding, own_encoding
from afield.errors import InputError
from afield.io.table import Beside, Step, Table
from afield.numerics.matrices import stack_rows
from afield.problem.rows import RemoteRows, Work, add_sums

Pass = Callable[[Step, str], Iterator[Any]]  # over some rows of one table


@dataclass(frozen=True, eq=False)
class DaskRows(RemoteRows):
    tables: Sequence[Table]  # laid end to end; some may be in memory
    encoding: AnyEncoding
    shape: tuple[int, int]
    filled_per_row: float
    sparse: bool = False
    # A solver sums many times with the same labels and weights, which are then sent only once.
    _last_passes: dict[Any, list[Pass]] = field(default_factory=dict, init=False)

    def stored(self, sparse: bool) -> Self:
        return replace(self, sparse=sparse)

    def take(self, positions: Array) -> Matrix:
        distinct, order = np.unique(positions, return_inverse=True)
        return stack_rows(list(self._run(self._passes(distinct), lambda rows, _: rows, "Sampling rows")))[order]

    def total(self, work: Work, beside: Callable[[Array], Any]) -> tuple[Array, ...]:
        if beside not in self._last_passes:
            self._last_passes.clear()
            self._last_passes[beside] = self._passes(np.arange(self.shape[0]), beside)
        return add_sums(self._run(self._last_passes[beside], work, "Summing over rows"))

    def map(self, work: Callable[[Matrix], Array]) -> Array:
        passes = self._passes(np.arange(self.shape[0]))
        return np.concatenate(list(self._run(passes, lambda rows, _: work(rows), "Scoring rows")))

    def _passes(self, rows: Array, beside: Beside = lambda _: None) -> list[Pass]:
        passes = []
        start = 0
        for table in self.tables:
            own = rows[(start <= rows) & (rows < start + len(table))]
            if len(own):
                part = table if len(own) == len(table) else table.take(own - start)
                passes.append(part.mapper(lambda places, own=own: beside(own[places])))  # type: ignore[misc]
            start += len(table)
        return passes

    def _run(self, passes: list[Pass], work: Callable[[Matrix, Any], Any], description: str) -> Iterator[Any]:
        step = partial(_encode_and_work, partial(_encode, self.encoding, self.sparse), work)
        return chain.from_iterable(run(step, description) for run in passes)


def remote_features(encoding: AnyEncoding, tables: Sequence[Table]) -> DaskRows:
    """The features of these tables, laid end to end."""
    own = own_encoding(encoding)
    if not isinstance(own, TableEncoding):
        cause = "the source is an array" if own is encoding else "the base was fitted on an array"
        raise InputError(f"On a cluster, columns match by name, but {cause}. Use a frame or a file.")
    width = len(encoding.feature_names())
    filled_per_row = width
    if own.sparse:
        sample = stack_rows([encoding.transform(table.sample) for table in tables])
        filled_per_row = sample.count_nonzero() / sample.shape[0]
    shape = (sum(map(len, tables)), width)
    return DaskRows([_only_encoded(table, encoding) for table in tables], encoding, shape, filled_per_row)


def _only_encoded(table: Table, encoding: AnyEncoding) -> Table:
    """So that a missing column is refused at once, and a pass reads no column in vain."""
    return table.select(table.require(encoding.columns, "The model needs it."))


def _encode(encoding: AnyEncoding, sparse: bool, table: Table) -> Matrix:
    return stored_as(encoding.transform(table), sparse)


def _encode_and_work(encode: Callable[[Table], Matrix], work: Work, table: Table, beside: Any) -> Any:
    return work(encode(table), beside)
