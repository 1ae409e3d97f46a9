"""Opening a file that may be gzipped, as bytes or as text."""

import io
from pathlib import Path
from typing import Any

import pyarrow as pa

from afield.errors import InputError

SAMPLE_BYTES = 2**20


def open_bytes(path: Path) -> Any:
    return pa.input_stream(str(path), compression="gzip" if path.suffix.lower() == ".gz" else None)


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if is_utf8(encoding) else encoding, newline="")


def is_utf8(encoding: str) -> bool:
    return encoding.lower().replace("_", "").replace("-", "") in ("utf8", "utf8sig")


def detect_encoding(path: Path) -> str:
    """Judged on the first stretch that is not ASCII, which may be far into the file."""
    with open_bytes(path) as file:
        sample = next((block for block in iter(lambda: file.read(SAMPLE_BYTES), b"") if not block.isascii()), None)
        if sample is None:
            return "utf-8"
        while not sample[-2:].isascii() and (rest := file.read(2)):  # so as not to end within a character
            sample += rest
    from charset_normalizer import from_bytes

    candidates = ("utf_8", "utf_16", "cp1252")
    found = from_bytes(sample, cp_isolation=list(candidates), threshold=100, preemptive_behaviour=False)
    possible = {encoding for match in found for encoding in match.could_be_from_charset}
    if not possible.intersection(candidates):
        raise InputError(f"{path} is not UTF-8, UTF-16 or cp1252 text. If it is text, name its --encoding.")
    return min(possible.intersection(candidates), key=candidates.index).replace("_", "-")
