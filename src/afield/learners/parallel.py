"""Running independent pieces of a fit side by side."""

from collections.abc import Callable, Sequence
from functools import cache
from numbers import Integral
from typing import TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from afield.errors import InputError
from afield.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], description: str, n_jobs: int | None
) -> list[Result]:
    """`work` on each item, in joblib's threads or its active backend. BLAS is held to one thread meanwhile."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of threads, or -1 for one a core, not {n_jobs!r}.")
    if len(items) == 1:
        return [work(items[0])]
    with _thread_pools().limit(limits=1, user_api="blas"):
        results = Parallel(n_jobs, prefer="threads", return_as="generator")(delayed(work)(item) for item in items)
        return list(track(results, description, len(items)))


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes as long as a small fit."""
    return ThreadpoolController()
