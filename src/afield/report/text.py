"""Results as plain text."""

import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 100


def aligned(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """A table whose first `left` columns are set to the left, and the others to the right."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<' if at < left else '>'}{widths[at]}}" for at, cell in enumerate(line)).rstrip()
        for line in lines
    )


def wrapped(*sentences: str) -> str:
    return textwrap.fill(" ".join(filter(None, sentences)), WIDTH, break_on_hyphens=False)


def number(value: float, form: str) -> str:
    return "-" if value != value else format(value, form)


def point(sentence: str) -> str:
    return "- " + wrapped(sentence).replace("\n", "\n  ")
