"""What afield raises and warns with."""

from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the file, column, row or group, and the remedy."""


class AfieldWarning(UserWarning):
    """The result stands, but the user should look before trusting it."""

    findings: tuple[Any, ...] = ()  # of a warning about columns, each as a `ColumnFinding`


def listing(names: Iterable[object], most: int = 5) -> str:
    """Quote a few names for a message: `'a', 'b' and 3 more`."""
    quoted = [repr(str(name)) for name in names]
    rest = len(quoted) - most
    return ", ".join(quoted[:most]) + (f" and {rest} more" if rest > 0 else "")
