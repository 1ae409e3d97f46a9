"""SPSS, Stata and SAS files, through pyreadstat. It gives a value that the file declares missing as a blank."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from afield.errors import InputError
from afield.io.files import open_seekable
from afield.io.frames import memory_table
from afield.io.options import Reading
from afield.io.table import Table
from afield.names import name_text

_READERS = {".zsav": "sav", ".xpt": "xport"}


def read_statistical(path: Path, suffix: str, reading: Reading, unread: Sequence[Any]) -> Table:
    """A column holds its value labels if most of its values have one. Ages with only "90 or over" stay numbers."""
    try:
        import pyreadstat
    except ImportError as error:
        raise InputError(f"Reading {path} needs pyreadstat. Install it with: pip install 'afield[stats]'") from error
    read = getattr(pyreadstat, f"read_{_READERS.get(suffix, suffix[1:])}")
    options = {"encoding": reading.encoding} if suffix != ".por" else {}
    try:
        with open_seekable(path) as file:
            frame, facts = read(file, **options)
        labels = facts.variable_value_labels
        if (catalog := path.with_suffix(".sas7bcat")).is_file():  # where SAS keeps its labels
            formats = pyreadstat.read_sas7bcat(catalog, encoding=reading.encoding)[1].value_labels
            labels = {name: formats[used] for name, used in facts.variable_to_label.items() if used in formats}
    except Exception as error:  # pyreadstat has several types for bad bytes
        raise InputError(f"Cannot read {path}: {error}. Check that it is whole, and its --encoding.") from error
    codes = {}
    for name, own in labels.items():
        values = frame[name].dropna().unique().tolist()
        if 2 * sum(value in own for value in values) > len(values):
            texts = {value: name_text(own.get(value)) or name_text(value) for value in values}
            frame[name] = frame[name].map(texts).astype("category")
            codes[name] = {text: value for value, text in texts.items() if not isinstance(value, str)}
    return replace(memory_table(frame, str(path), reading, unread), value_codes=codes)
