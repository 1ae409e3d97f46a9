"""Where a fit reads and encodes its rows: in this process, or on a Dask cluster. Dask loads only for a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from joblib import parallel_config

from afield.arrays import Matrix
from afield.encoding.scores import AnyEncoding
from afield.errors import InputError
from afield.fitting.inputs import Reader
from afield.io.files import PARQUET
from afield.io.frames import is_dask_frame, is_path
from afield.io.reading import as_several, read_stacked
from afield.io.table import Table
from afield.numerics.matrices import stack_rows
from afield.problem.problem import Problem
from afield.problem.roles import column_names_in, loaded
from afield.problem.rows import is_remote

MOST_GATHERED_BYTES = 2 * 10**9


class Engine:
    """The steps of a fit that depend on where its rows are. Here they are all in memory."""

    def values(self, role: Any) -> Any:
        """A label, domain, id or group argument, as columns' names or as values in memory."""
        return loaded(role)

    def reader(self, *roles: Any) -> Reader:
        """What reads a table. The columns that these arguments name will be wanted in full."""
        return read_stacked

    def features(self, encoding: AnyEncoding, tables: Sequence[Table]) -> Matrix:
        """The features of some tables, laid end to end."""
        parts = [encoding.transform(table) for table in tables]
        return parts[0] if len(parts) == 1 else stack_rows(parts)

    def learning(self, problem: Problem) -> AbstractContextManager[Any]:
        """The context in which the learner runs."""
        return nullcontext()


@dataclass(frozen=True)
class ClusterEngine(Engine):
    client: Any
    folder: str  # where its workers keep features
    is_named: bool  # did the user name the scheduler?
    method: str
    takes_remote_rows: bool

    def values(self, role: Any) -> Any:
        return role.compute(scheduler=self.client) if hasattr(type(role), "__dask_graph__") else super().values(role)

    def reader(self, *roles: Any) -> Reader:
        copied = [role.name for role in roles if isinstance(getattr(role, "name", None), str | int)]
        return partial(self._read, [*(name for role in roles for name in column_names_in(role)), *copied])

    def features(self, encoding: AnyEncoding, tables: Sequence[Table]) -> Matrix:
        from afield.cluster.rows import remote_features
        from afield.cluster.tables import PartitionedTable

        is_in_memory = not any(isinstance(table, PartitionedTable) for table in tables)
        return (
            super().features(encoding, tables)
            if is_in_memory
            else remote_features(self.client, self.folder, encoding, tables)
        )

    def learning(self, problem: Problem) -> AbstractContextManager[Any]:
        """With all rows in memory, a cluster that the user named runs the learner's loops."""
        if not self.is_named or is_remote(problem.source) or is_remote(problem.target):
            return nullcontext()
        return parallel_config(backend="dask", client=self.client)

    def _read(self, wanted: Sequence[Any], rows: Any, title: str, **options: Any) -> Table:
        from afield.cluster.tables import read_partitioned

        parts = as_several(rows)
        if not any(_is_partitioned(part, single_files=self.is_named) for part in parts):
            return read_stacked(rows, title, **options)
        if not all(_is_partitioned(part, single_files=True) for part in parts):
            raise InputError(f"To be stacked on a cluster, every part of {title} must be Parquet or a Dask frame.")
        table = read_partitioned(self.client, parts, title, wanted, **options)
        if self.takes_remote_rows:
            return table
        if (size := table.bytes_per_row * len(table)) > MOST_GATHERED_BYTES:
            raise InputError(
                f"The method {self.method!r} needs all rows in memory, and {table.title} takes about "
                f"{size / 1e9:.2g} GB. Use 'auto', 'source' or 'tally', which work on the cluster; or give a sample "
                "of the rows, or all of them as one frame in memory."
            )
        return table.fetch()


@contextmanager
def engine_for(inputs: Sequence[Any], scheduler: Any, method: str, estimator: Any) -> Iterator[Engine]:
    """A cluster's engine if there is a scheduler or some input is partitioned, and else the one for memory."""
    if scheduler is None and not any(map(_is_partitioned, inputs)):
        yield Engine()
        return
    try:
        from afield.cluster.connection import connected
        from afield.cluster.rows import scratch_folder
    except ImportError as error:
        raise InputError(
            f"Fitting to a folder or a Dask frame, or on a scheduler, needs Dask ({error}). "
            "Install it with: pip install 'afield[dask]'"
        ) from error
    with connected(scheduler) as client, scratch_folder(client) as folder:
        yield ClusterEngine(
            client, folder, scheduler is not None, method, getattr(estimator, "takes_remote_rows", False)
        )


def _is_partitioned(rows: Any, single_files: bool = False) -> bool:
    """Whether these rows are for a cluster to read: a Dask frame, a folder, or if wanted, one Parquet file."""
    if not is_path(rows):
        return is_dask_frame(rows)
    return Path(rows).is_dir() or (single_files and Path(rows).suffix.lower() in PARQUET)
