"""Notes and warnings for the user, gathered while a fit runs, and the phrases that they are made of."""

import logging
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from afield.errors import AfieldWarning

LOGGER = logging.getLogger("afield")


@dataclass(frozen=True)
class Message:
    text: str
    is_warning: bool
    # A message that quotes the target's values or groups is shown, but never saved or put in a report.
    quotes_target: bool


_gathered: ContextVar[list[Message] | None] = ContextVar("gathered", default=None)


@contextmanager
def gather_messages() -> Iterator[list[Message]]:
    """Yield a list that fills with the notes and warnings given inside the block."""
    messages: list[Message] = []
    token = _gathered.set(messages)
    try:
        yield messages
    finally:
        _gathered.reset(token)


def note(text: str, *, quotes_target: bool = False) -> None:
    """Tell the user of something that afield did for them."""
    _keep(Message(text, False, quotes_target))
    LOGGER.info(text)


def warn(text: str, *, quotes_target: bool = False, findings: tuple[object, ...] = ()) -> None:
    """Tell the user of something that may spoil the result."""
    _keep(Message(text, True, quotes_target))
    warning = AfieldWarning(text)
    warning.findings = findings
    warnings.warn(warning, stacklevel=_callers_level())


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside afield, so that a warning shows the user's own line."""
    frames = traceback.walk_stack(sys._getframe(1))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
    return next((level for level, package in enumerate(packages, 1) if package not in ("afield", "contextlib")), 2)


def texts_of(messages: Iterable[Message], *, warnings: bool) -> list[str]:
    """Those of the warnings, or those of the notes."""
    return [message.text for message in messages if message.is_warning == warnings]


def _keep(message: Message) -> None:
    messages = _gathered.get()
    if messages is not None and message not in messages:
        messages.append(message)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(items: Sequence[str], most: int = 5, conjunction: str = "and") -> str:
    """`a, b and c`, or `a, b and 3 more`."""
    shown = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(*names: str, most: int = 5, conjunction: str = "and") -> str:
    return joined([f"“{name}”" for name in names], most, conjunction)
