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
from afield.cluster.census import take_census
from afield.cluster.outline import Outline, read_outline
from afield.cluster.passes import fetch
from afield.cluster.rows import remote_features
from afield.encoding.encoding import Encoding, TableEncoding
from afield.encoding.features import ColumnOptions, RowRoles
from afield.errors import InputError
from afield.fitting.engine import Encoded, Engine, is_partitioned, stacked_features
from afield.fitting.inputs import Reader
from afield.io.options import Reading
from afield.io.reading import checked_reading, read_table
from afield.io.roles import column_names_in
from afield.io.table import Table
from afield.problem.partitions import is_remote
from afield.problem.problem import Problem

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

    def encode(
        self, sources: Sequence[Table], target: Table | None, options: ColumnOptions, roles: RowRoles
    ) -> Encoded:
        tables = [*sources, *([] if target is None else [target])]
        if not any(isinstance(table, Outline) for table in tables):
            return super().encode(sources, target, options, roles)
        if arrays := [table.title for table in tables if table.matrix is not None]:
            raise InputError(
                f"On a cluster, columns match by name, but {arrays[0]} is an array. Give it as a frame or a file."
            )
        encoding, samples, target_sample = take_census(sources, target, options, roles)
        sample = stacked_features(encoding, samples)
        features = partial(_features, float((sample != 0).sum()) / sample.shape[0])
        return Encoded(encoding, features, samples, target_sample)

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
        if not is_partitioned(rows, single_files=self.is_named):
            return read_table(rows, title, names=names, unread=unread, reading=reading)
        outline = read_outline(self.client, rows, title, fetched, unread, checked_reading(reading))
        if self.takes_remote_rows:
            return outline
        if (size := outline.bytes_per_row * len(outline)) > MOST_GATHERED_BYTES:
            raise InputError(
                f"The method {self.method!r} needs all rows in memory, and {outline.title} takes about "
                f"{size / 1e9:.2g} GB. Use 'auto', 'source' or 'tally', which work on the cluster; or give a sample "
                "of the rows, or all of them as one frame in memory."
            )
        return fetch(outline)


def _features(filled_per_row: float, encoding: Encoding, tables: Sequence[Table]) -> Matrix:
    if isinstance(encoding, TableEncoding) and any(isinstance(table, Outline) for table in tables):
        return remote_features(encoding, tables, filled_per_row)
    return stacked_features(encoding, tables)
