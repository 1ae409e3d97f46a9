"""Bringing together the rows of groups that lie in several pieces."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import delayed
from distributed import Client, Worker
from distributed.system import MEMORY_LIMIT

from afield.arrays import Array, Matrix
from afield.cluster.outline import Outline
from afield.cluster.passes import Pass
from afield.cluster.tasks import results, upload
from afield.errors import InputError
from afield.numerics.matrices import stack_rows
from afield.problem.partitions import Work
from afield.tables.table import Table

COPIES_IN_WORK = 4  # of a bucket: as parcels, stacked, scaled, and with a column of ones


def straddling_rows(table: Outline, group: Array) -> Array:
    """Which rows belong to a group that lies in more than one piece. A row whose group is -1 has none."""
    sizes = np.diff(table.piece_edges(np.arange(len(table))))
    piece = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    # Any one of its rows' pieces will do for a group: it straddles if another row's differs.
    home, straddles = np.zeros(group.max() + 2, dtype=np.int32), np.zeros(group.max() + 2, dtype=bool)
    home[group] = piece
    straddles[group[(home[group] != piece) & (group >= 0)]] = True
    return straddles[group]


def check_room(client: Client, rows: int, row_bytes: float) -> None:
    """Refuse a group too large for any worker: one that runs short of memory may pause, and never fail."""
    limits = client.run(_memory_limit, on_error="ignore").values()
    if limits and (needed := COPIES_IN_WORK * rows * row_bytes) > max(limits):
        raise InputError(
            f"The largest group has {rows:,} rows, which need about {needed / 1e9:.2g} GB in one worker, and no worker "
            f"has more than {max(limits) / 1e9:.2g} GB. Give workers more memory, or use smaller groups or a sample."
        )


def work_on_shuffled(
    table: Outline, rows: Array, group: Array, encode: Callable[[Table], Matrix], work: Work, beside: Callable[..., Any]
) -> Iterator[Any]:
    """`work` on these ascending rows, dealt into buckets of whole groups that are each about as large as a piece.

    Each piece sends one parcel of features to each bucket. Dask's shuffle carries them by way of the workers' disks.
    """
    from dask import dataframe

    sizes = np.bincount(group[rows])
    piece_rows = -(-len(table) // len(table.pieces))
    bucket = np.unique(((np.cumsum(sizes) - sizes) // piece_rows)[group[rows]], return_inverse=True)[1]
    parcels = Pass(table, rows, lambda own: (own[0], bucket[np.searchsorted(rows, own)])).tasks(partial(_pack, encode))
    frame = dataframe.from_delayed(parcels, meta=_parcel_frame([], [], []), verify_meta=False)
    counts = np.bincount(bucket)
    arrived = frame.set_index("bucket", divisions=list(range(len(counts) + 1)), shuffle_method="p2p").to_delayed()
    members = np.split(rows[np.argsort(bucket, kind="stable")], np.cumsum(counts)[:-1])
    unpack = upload(table.client, partial(_unpack_and_work, work))
    tasks = [
        delayed(call)(unpack, partition, upload(table.client, beside(own)))
        for partition, own in zip(arrived, members, strict=True)
    ]
    return results(table.client, tasks, "Bringing groups together")


def _memory_limit(dask_worker: Worker) -> int:
    return dask_worker.memory_manager.memory_limit or MEMORY_LIMIT


def _pack(encode: Callable[[Table], Matrix], table: Table, addresses: tuple[int, Array]) -> pd.DataFrame:
    first_row, bucket = addresses
    features, order = encode(table), np.argsort(bucket, kind="stable")
    buckets, starts = np.unique(bucket[order], return_index=True)
    parcels = [pickle.dumps(features[own]) for own in np.split(order, starts[1:])]
    return _parcel_frame(buckets, [first_row] * len(buckets), parcels)


def _parcel_frame(buckets: Any, first_rows: list[int], parcels: list[bytes]) -> pd.DataFrame:
    numbers = pd.DataFrame({"bucket": buckets, "first_row": first_rows}, dtype=np.int64)
    return numbers.assign(parcel=pd.arrays.ArrowExtensionArray(pa.array(parcels, pa.large_binary())))


def _unpack_and_work(work: Work, parcels: pd.DataFrame, beside: Any) -> tuple[Array, ...]:
    cells = parcels["parcel"].array
    return work(stack_rows([pickle.loads(cells[place]) for place in np.argsort(parcels["first_row"])]), beside)
