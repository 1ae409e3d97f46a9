"""Progress on standard error, for work that turns out to be long."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")

SECONDS_BEFORE_SHOWN = 0.5

_wanted = ContextVar("wanted", default=False)
_looping = ContextVar("looping", default=False)
_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def show_progress(wanted: bool = True) -> Iterator[None]:
    """Let work inside the block draw its progress, if standard error is a terminal."""
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def stage(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a line with the time that the block has taken. It gives a function that counts one of `total` as done."""
    display = _display.get()
    if not _wanted.get() or _looping.get() or (display is None and not sys.stderr.isatty()):
        yield lambda: None
        return
    with _opened() if display is None else nullcontext(display) as display:
        task = display.add_task(description, total=total)
        try:
            yield lambda: display.advance(task)
        finally:
            display.remove_task(task)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items. Only the outermost tracked loop draws a bar."""
    with stage(description, len(items) if isinstance(items, Sized) else total) as advance:
        was_looping = _looping.get()
        _looping.set(True)
        try:
            for item in items:
                yield item
                advance()
        finally:
            _looping.set(was_looping)


@contextmanager
def _opened() -> Iterator[Any]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    timer = threading.Timer(SECONDS_BEFORE_SHOWN, display.start)
    timer.start()
    _display.set(display)
    try:
        yield display
    finally:
        _display.set(None)
        timer.cancel()
        timer.join()
        if display.live.is_started:
            display.stop()
