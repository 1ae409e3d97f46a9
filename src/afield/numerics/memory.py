"""Refusing, before it starts, work that cannot fit in memory."""

from afield.errors import InputError

SURELY_FREE_BYTES = 2**29


def check_rows_by_classes(rows: int, classes: int, copies: int, remedy: str) -> None:
    """`copies` is how many (rows, classes) arrays of floats the work holds at once."""
    needed = 8 * copies * rows * classes
    if needed > SURELY_FREE_BYTES and needed > (total := _total_bytes()):
        raise InputError(
            f"{rows:,} rows with {classes:,} classes need about {needed / 1e9:,.1f} GB, and this machine has "
            f"{total / 1e9:,.1f} GB. {remedy}"
        )


def _total_bytes() -> int:
    import psutil

    return int(psutil.virtual_memory().total)
