"""Timing two ways to do one job, in one run."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits


def best_time(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least seconds that `work` took, and its result. With several repeats, the first is the warm-up."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def at_its_best(work: Callable[[], Any], repeats: int = 2) -> tuple[float, Any]:
    """`best_time` on one BLAS thread or on all, whichever suits `work`: scikit-learn is often faster on one."""
    with threadpool_limits(1, user_api="blas"):
        on_one = best_time(work, repeats)
    return min(on_one, best_time(work, repeats), key=lambda outcome: outcome[0])


def peak_megabytes(work: Callable[[], Any]) -> float:
    """The most memory that `work` held at once in Python objects and NumPy arrays."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def print_row(work: str, ours: tuple[float, float], other: str, theirs: tuple[float, float], extra: str = "") -> None:
    """Print (seconds, accuracy) of both sides, and the ratio of their times."""
    print(
        f"{work}: afield {ours[0]:.3g} s, {100 * ours[1]:.1f}% | {other} {theirs[0]:.3g} s, {100 * theirs[1]:.1f}% "
        f"| {theirs[0] / ours[0]:.2f}x as fast {extra}".rstrip(),
        flush=True,
    )
