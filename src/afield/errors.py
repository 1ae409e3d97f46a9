"""What afield raises and warns with."""

from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the file, column, row or group, and the remedy.

    Examples
    --------
    >>> import afield
    >>> afield.load("missing.afield")
    Traceback (most recent call last):
    afield.errors.InputError: Cannot read the model file missing.afield: No such file or directory.
    """


class AfieldWarning(UserWarning):
    """The result stands, but the user should look before trusting it.

    Attributes
    ----------
    findings : tuple of ColumnFinding
        Of a warning about columns: the records that `Model.check` returns.
    """

    findings: tuple[Any, ...] = ()


def listing(names: Iterable[object], most: int = 5) -> str:
    """Quote a few names for a message: `'a', 'b' and 3 more`."""
    quoted = [repr(str(name)) for name in names]
    rest = len(quoted) - most
    return ", ".join(quoted[:most]) + (f" and {rest} more" if rest > 0 else "")
