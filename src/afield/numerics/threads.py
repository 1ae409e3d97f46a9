"""Spreading work over the cores, without ever starting more threads than there are cores."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADED_ROWS = 20_000  # from so many, work on a table's columns is worth the threads

_cores_in_use = threading.Lock()


@contextmanager
def claimed_cores() -> Iterator[int]:
    """How many threads the block may start. One block at a time has the cores, so any work inside it gets 1.

    joblib and Dask tell their worker processes of their share in OMP_NUM_THREADS, and so may the user.
    """
    if not _cores_in_use.acquire(blocking=False):
        yield 1
        return
    try:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        yield max(1, min(_cores(), int(limit))) if limit.isdecimal() else _cores()
    finally:
        _cores_in_use.release()


def on_threads(work: Callable[[Item], Result], items: Sequence[Item], is_large: bool = True) -> list[Result]:
    """`work` on each item. If several fail, the error is that of the first. Small work is not worth the threads."""
    if not is_large or len(items) < 2:
        return list(map(work, items))
    with claimed_cores() as cores:
        if cores == 1:
            return list(map(work, items))
        context = copy_context()
        with one_blas_thread(), ThreadPoolExecutor(cores) as pool:
            return list(pool.map(lambda item: context.copy().run(work, item), items))


def one_blas_thread() -> AbstractContextManager[object]:
    """NumPy and SciPy each bring a pool of BLAS threads, which spin against each other in a run of small calls."""
    return _thread_pools("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _thread_pools(has_scipy: bool) -> Any:
    """Finding the loaded libraries takes as long as a small fit, so it is done again only once SciPy's is loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _cores() -> int:
    from joblib import cpu_count  # which knows of a container's limits

    return cpu_count()
