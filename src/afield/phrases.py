"""Numbers and lists as they read in a sentence."""

from collections.abc import Sequence


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(items: Sequence[str], most: int = 5, conjunction: str = "and") -> str:
    """`a, b and c`, or `a, b and 3 more`."""
    shown = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(*names: str, most: int = 5, conjunction: str = "and") -> str:
    return joined([f"“{name}”" for name in names], most, conjunction)
