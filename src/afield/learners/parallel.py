"""Running independent pieces of a fit side by side."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from afield.learners.parameters import check_jobs
from afield.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], description: str, n_jobs: int | None
) -> list[Result]:
    """`work` on each item, in joblib's threads or its active backend. BLAS is held to one thread meanwhile."""
    check_jobs(n_jobs)
    if len(items) == 1:
        return [work(items[0])]
    with one_blas_thread():
        results = Parallel(n_jobs, prefer="threads", return_as="generator")(delayed(work)(item) for item in items)
        return list(track(results, description, len(items)))


def one_blas_thread() -> AbstractContextManager[object]:
    """NumPy and SciPy each bring a pool of BLAS threads, which spin against each other in a run of small calls."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes as long as a small fit."""
    return ThreadpoolController()
