"""Running independent pieces of a fit side by side."""

from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from afield.learners.parameters import check_jobs
from afield.messages import Message, gather_messages, note, warn
from afield.numerics.threads import claimed_cores, one_blas_thread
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
    require = "sharedmem" if threads_only else None
    backend, _ = get_active_backend(prefer="threads", require=require)
    job = _Job(work, copy_context())
    with claimed_cores() as cores, one_blas_thread():
        n_jobs = cores if n_jobs == -1 and getattr(backend, "uses_threads", False) else n_jobs
        parallel = Parallel(n_jobs, prefer="threads", require=require, return_as="generator")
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
