"""The steps of a fit that differ on a cluster."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask.base import is_dask_collection
from distributed import Client
from joblib import parallel_config

from afield.arrays import Matrix
from afield.cluster.rows import remote_features
from afield.cluster.tables import PartitionedTable, read_partitioned
from afield.encoding.encoding import TableEncoding
from afield.encoding.scores import AnyEncoding, own_encoding
from afield.errors import InputError
from afield.fitting.engine import Engine, is_partitioned, stacked_features
from afield.fitting.inputs import Reader
from afield.io.frames import with_index_columns
from afield.io.options import Reading
from afield.io.reading import checked_reading
from afield.io.table import Table
from afield.problem.known import as_several, read_stacked
from afield.problem.partitions import is_remote
from afield.problem.problem import Problem
from afield.problem.roles import column_names_in

MOST_GATHERED_BYTES = 2 * 10**9


@dataclass(frozen=True)
class ClusterEngine(Engine):
    client: Client
    is_named: bool  # did the user name the scheduler?
    method: str
    takes_remote_rows: bool

    def values(self, role: Any) -> Any:
        return role.compute(scheduler=self.client) if is_dask_collection(role) else super().values(role)

    def reader(self, *roles: Any) -> Reader:
        copied = [role.name for role in roles if isinstance(getattr(role, "name", None), str | int)]
        return partial(self._read, [*(name for role in roles for name in column_names_in(role)), *copied])

    def features(self, encoding: AnyEncoding, tables: Sequence[Table]) -> Matrix:
        if not any(isinstance(table, PartitionedTable) for table in tables):
            return stacked_features(encoding, tables)
        own = own_encoding(encoding)
        if not isinstance(own, TableEncoding):
            cause = "the source is an array" if own is encoding else "the base was fitted on an array"
            raise InputError(f"On a cluster, columns match by name, but {cause}. Use a frame or a file.")
        width = len(encoding.feature_names())
        if not own.sparse:
            return remote_features(encoding, tables, width)
        sample = stacked_features(encoding, [table.sample for table in tables])
        return remote_features(encoding, tables, sample.count_nonzero() / sample.shape[0])

    def learning(self, problem: Problem) -> AbstractContextManager[Any]:
        """With all rows in memory, a cluster that the user named runs the learner's loops."""
        if not self.is_named or is_remote(problem.source) or is_remote(problem.target):
            return nullcontext()
        return parallel_config(backend="dask", client=self.client)

    def _read(
        self,
        fetched: Sequence[Any],
        rows: Any,
        title: str,
        *,
        names: Sequence[Any] = (),
        unread: Sequence[Any] = (),
        reading: Reading | None = None,
    ) -> Table:
        parts = as_several(rows)
        if not any(is_partitioned(part, single_files=self.is_named) for part in parts):
            return read_stacked(rows, title, names=names, unread=unread, reading=reading)
        if not all(is_partitioned(part, single_files=True) for part in parts):
            raise InputError(f"To be stacked on a cluster, every part of {title} must be Parquet or a Dask frame.")
        parts = [with_index_columns(part, names) for part in parts]
        rows = parts if len(parts) > 1 else parts[0]
        table = read_partitioned(self.client, rows, title, fetched, unread, checked_reading(reading))
        if self.takes_remote_rows:
            return table
        if (size := table.bytes_per_row * len(table)) > MOST_GATHERED_BYTES:
            raise InputError(
                f"The method {self.method!r} needs all rows in memory, and {table.title} takes about "
                f"{size / 1e9:.2g} GB. Use 'auto', 'source' or 'tally', which work on the cluster; or give a sample "
                "of the rows, or all of them as one frame in memory."
            )
        return table.fetch()
