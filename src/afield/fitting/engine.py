"""Where a fit reads and encodes its rows: in this process, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from afield.arrays import Matrix
from afield.encoding.scores import AnyEncoding
from afield.errors import InputError
from afield.fitting.inputs import Reader
from afield.io.files import PARQUET
from afield.io.frames import is_dask_frame, is_path
from afield.io.table import Table
from afield.numerics.matrices import stack_rows
from afield.problem.known import read_stacked
from afield.problem.problem import Problem
from afield.problem.roles import loaded


class Engine:
    """All in memory. `afield.cluster.engine` has the other."""

    def values(self, role: Any) -> Any:
        """A label, domain, id or group argument, as columns' names or as values in memory."""
        return loaded(role)

    def reader(self, *roles: Any) -> Reader:
        """What reads a table. The columns that these arguments name will be wanted in full."""
        return read_stacked

    def features(self, encoding: AnyEncoding, tables: Sequence[Table]) -> Matrix:
        """The features of some tables, laid end to end."""
        return stacked_features(encoding, tables)

    def learning(self, problem: Problem) -> AbstractContextManager[Any]:
        """The context in which the learner runs."""
        return nullcontext()


def stacked_features(encoding: AnyEncoding, tables: Sequence[Table]) -> Matrix:
    parts = [encoding.transform(table) for table in tables]
    return parts[0] if len(parts) == 1 else stack_rows(parts)


def is_partitioned(rows: Any, single_files: bool = False) -> bool:
    """Whether these rows are for a cluster to read: a Dask frame, a folder, or if wanted, one Parquet file."""
    if not is_path(rows):
        return is_dask_frame(rows)
    return Path(rows).is_dir() or (single_files and Path(rows).suffix.lower() in PARQUET)


@contextmanager
def engine_for(inputs: Sequence[Any], scheduler: Any, method: str, estimator: Any) -> Iterator[Engine]:
    if scheduler is None and not any(map(is_partitioned, inputs)):
        yield Engine()
        return
    try:
        from afield.cluster.connection import connected
        from afield.cluster.engine import ClusterEngine
    except ImportError as error:
        raise InputError(
            f"Fitting to a folder or a Dask frame, or on a scheduler, needs Dask ({error}). "
            "Install it with: pip install 'afield[dask]'"
        ) from error
    with connected(scheduler) as client:
        yield ClusterEngine(client, scheduler is not None, method, getattr(estimator, "takes_remote_rows", False))
