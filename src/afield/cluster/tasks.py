"""Running tasks so that a lost worker costs only time."""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import cloudpickle
from dask.delayed import Delayed
from distributed import Client, Future, KilledWorker

from afield.errors import InputError
from afield.numerics.threads import one_blas_thread
from afield.progress import track


def upload(client: Client, value: Any) -> Future:
    """A value for tasks to share. Scattered data dies with its worker, but the scheduler can make this again."""
    return client.submit(pickle.loads, cloudpickle.dumps(value), pure=False)


def results(client: Client, tasks: Sequence[Delayed | Future], description: str) -> Iterator[Any]:
    """The tasks' results in the tasks' order, so that sums never depend on which worker was first."""
    waiting = deque(client.compute(list(tasks)))
    del tasks  # so that each result leaves its worker once it is read
    try:
        with one_blas_thread():  # for workers in this process; Dask sees to its own
            for _ in track(range(len(waiting)), description):
                yield waiting.popleft().result()
    except KilledWorker as error:
        raise InputError(
            "Several Dask workers died on the same rows, probably for want of memory. Give each worker more, "
            "or use smaller partitions or row groups."
        ) from error
    finally:
        if waiting:
            client.cancel(list(waiting))
