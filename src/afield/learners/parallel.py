"""Running independent pieces of a fit side by side."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from afield.learners.parameters import check_jobs
from afield.messages import Message, gather_messages, note, warn
from afield.progress import show_progress, track

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    n_jobs: int | None,
    threads_only: bool = False,
) -> list[Result]:
    """`work` on each item, in joblib's threads or its active backend. BLAS is held to one thread meanwhile.

    `threads_only` is for work that costs less than sending its rows to another process would.
    """
    check_jobs(n_jobs)
    if len(items) == 1:
        return [work(items[0])]
    parallel = Parallel(n_jobs, prefer="threads", require="sharedmem" if threads_only else None, return_as="generator")
    job = _Job(work, copy_context())
    with one_blas_thread():
        outcomes = list(track(parallel(delayed(job)(item) for item in items), description, len(items)))
    for _, messages in outcomes:
        for message in messages:
            (warn if message.is_warning else note)(message.text, quotes_target=message.quotes_target)
    return [result for result, _ in outcomes]


@dataclass(frozen=True, eq=False)
class _Job(Generic[Item, Result]):
    """Work whose notes and warnings reach the caller: at once from a thread, and with the result from a process."""

    work: Callable[[Item], Result]
    context: Context | None

    def __call__(self, item: Item) -> tuple[Result, list[Message]]:
        if self.context is not None:
            return self.context.copy().run(self._without_bars, item), []
        with gather_messages() as messages:
            return self.work(item), messages

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, (self.work, None)

    def _without_bars(self, item: Item) -> Result:
        with show_progress(False):
            return self.work(item)


def one_blas_thread() -> AbstractContextManager[object]:
    """NumPy and SciPy each bring a pool of BLAS threads, which spin against each other in a run of small calls."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes as long as a small fit."""
    return ThreadpoolController()
