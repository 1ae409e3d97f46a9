"""A progress bar on standard error, for loops that turn out to be long."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

SECONDS_BEFORE_SHOWN = 0.5

_wanted = ContextVar("wanted", default=False)
_drawing = ContextVar("drawing", default=False)


@contextmanager
def show_progress(wanted: bool = True) -> Iterator[None]:
    """Let loops inside the block draw a bar, if standard error is a terminal."""
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items. Only the outermost tracked loop draws a bar."""
    if not _wanted.get() or _drawing.get() or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(description, total=len(items) if isinstance(items, Sized) else total)
    started = time.monotonic()
    _drawing.set(True)
    try:
        for item in items:
            if time.monotonic() - started > SECONDS_BEFORE_SHOWN:
                bar.start()
            yield item
            bar.advance(task)
    finally:
        _drawing.set(False)
        bar.stop()
