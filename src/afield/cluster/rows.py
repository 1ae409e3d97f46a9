"""The features of rows on the cluster.

Reading and encoding a piece costs several times what a learner then does with it. So each is encoded once, and kept
in its worker's scratch folder until the fit ends. One that could not be kept, or whose file is lost, is encoded afresh.
"""

import pickle
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import joblib
import numpy as np
from dask.delayed import Delayed, delayed
from distributed import Client, Future, get_worker

from afield.arrays import Array, Matrix
from afield.cluster.tables import PartitionedTable
from afield.cluster.tasks import results, upload
from afield.encoding.encoding import TableEncoding
from afield.encoding.matrices import stored_as
from afield.encoding.scores import AnyEncoding, own_encoding
from afield.errors import InputError
from afield.io.table import Table
from afield.numerics.matrices import is_sparse, stack_rows
from afield.problem.rows import RemoteRows, Work, add_sums

SPARE_BYTES = 2 * 10**9  # of a worker's disk, that are left free


@dataclass(frozen=True, eq=False)
class _Part:
    """Consecutive rows: a piece of a table on the cluster, or a whole table in memory."""

    rows: int
    features: Delayed | Matrix  # the task that encodes them, or the matrix itself
    worker: str | None = None  # which kept them,
    path: str | None = None  # and where


@dataclass(frozen=True, eq=False)
class DaskRows(RemoteRows):
    client: Client
    parts: Sequence[_Part]
    shape: tuple[int, int]
    filled_per_row: float
    sparse: bool = False

    def stored(self, sparse: bool) -> Self:
        return replace(self, sparse=sparse)

    def take(self, positions: Array) -> Matrix:
        distinct, order = np.unique(positions, return_inverse=True)
        return stack_rows(list(self._run(lambda rows, _: rows, "Sampling rows", distinct)))[order]

    def total(self, work: Work, beside: Callable[[Array], Any]) -> tuple[Array, ...]:
        return add_sums(self._run(work, "Summing over rows", np.arange(self.shape[0]), beside))

    def map(self, work: Callable[[Matrix], Array]) -> Array:
        return np.concatenate(list(self._run(lambda rows, _: work(rows), "Scoring rows", np.arange(self.shape[0]))))

    def _run(
        self,
        work: Callable[[Matrix, Any], Any],
        description: str,
        rows: Array,
        beside: Callable[[Array], Any] = lambda _: None,
    ) -> Iterator[Any]:
        """`work` on each part's share of these ascending rows, in order."""
        visit = partial(_visit, work, self.sparse)
        uploaded = upload(self.client, visit)

        def submit(part: _Part, request: bytes) -> Future:
            if part.path is not None:
                place: dict[str, Any] = {"workers": [part.worker], "allow_other_workers": True}
                return self.client.submit(call, uploaded, part.path, request, pure=False, **place)
            if isinstance(part.features, Delayed):
                return self.client.compute(delayed(call)(uploaded, part.features, request))
            return upload(self.client, visit(part.features, request))

        starts = np.cumsum([0, *(part.rows for part in self.parts)])[:-1]
        requests = [
            (part, pickle.dumps((None if len(own) == part.rows else own - start, beside(own))))
            for part, start, own in zip(self.parts, starts, np.split(rows, rows.searchsorted(starts[1:])), strict=True)
            if len(own)
        ]
        found = results(self.client, [submit(*each) for each in requests], description)
        for result, (part, request) in zip(found, requests, strict=True):
            if result is None:  # the task ran on another machine than the file's
                (result,) = results(self.client, [submit(replace(part, path=None), request)], "Encoding rows again")
            yield result


@contextmanager
def scratch_folder(client: Client) -> Iterator[str]:
    """The name of a folder within each worker's own, which Dask clears even after a crash. It lasts for the block."""
    name = f"afield-{uuid4().hex}"
    try:
        yield name
    finally:
        with suppress(OSError, RuntimeError):  # a lost connection must not hide the fit's own error
            client.run(_remove, name, on_error="ignore")


def remote_features(client: Client, folder: str, encoding: AnyEncoding, tables: Sequence[Table]) -> DaskRows:
    """The features of these tables, laid end to end. Some of the tables may be in memory."""
    own = own_encoding(encoding)
    if not isinstance(own, TableEncoding):
        cause = "the source is an array" if own is encoding else "the base was fitted on an array"
        raise InputError(f"On a cluster, columns match by name, but {cause}. Use a frame or a file.")
    shape = (sum(map(len, tables)), len(encoding.feature_names()))
    filled_per_row = shape[1]
    if own.sparse:
        sample = stack_rows([encoding.transform(table.sample) for table in tables])
        filled_per_row = sample.count_nonzero() / sample.shape[0]
    parts = [part for table in tables for part in _encoded_parts(table, encoding, folder)]
    return DaskRows(client, parts, shape, filled_per_row)


def _encoded_parts(table: Table, encoding: AnyEncoding, folder: str) -> list[_Part]:
    if not isinstance(table, PartitionedTable):
        return [_Part(len(table), encoding.transform(table))]
    table = table.select(table.require(encoding.columns, "The model needs it."))
    places = table.map(partial(_encode_and_keep, encoding, folder, SPARE_BYTES), f"Encoding {table.title}")
    tasks = table.tasks(lambda piece, _: encoding.transform(piece))
    return [_Part(*task, *place) for task, place in zip(tasks, list(places), strict=True)]


def _encode_and_keep(encoding: AnyEncoding, folder: str, spare: int, piece: Table, _: None) -> tuple[str, ...]:
    """The worker and the file that have the piece's features; nothing if there is no room for them."""
    features = encoding.transform(piece)
    worker = get_worker()
    path = Path(worker.local_directory, folder, uuid4().hex)
    with suppress(OSError):
        if shutil.disk_usage(worker.local_directory).free > spare:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            joblib.dump(features, path)
            return worker.address, str(path)
    return ()


def _visit(work: Callable[[Matrix, Any], Any], sparse: bool, features: Matrix | str, request: bytes) -> Any:
    """`work` on the rows asked for; or None, if their file is not here."""
    if isinstance(features, str):
        try:
            mapped = joblib.load(features, mmap_mode="c")  # so that a sample reads only its own rows
        except OSError:
            return None
        features = mapped if is_sparse(mapped) else np.asarray(mapped)
    places, beside = pickle.loads(request)
    return work(stored_as(features if places is None else features[places], sparse), beside)


def _remove(folder: str, dask_worker: Any) -> None:
    shutil.rmtree(Path(dask_worker.local_directory, folder), ignore_errors=True)
