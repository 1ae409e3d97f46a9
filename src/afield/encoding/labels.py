"""The label column: which rows have a label, and what the classes are."""

from collections import Counter
from collections.abc import Sequence
from numbers import Number
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.io.cells import distinct_values, is_unknown_name, matches
from afield.io.numbers import parse_numbers
from afield.io.table import Column, Table
from afield.messages import note, warn
from afield.names import match_names, name_key, name_text

MOST_CLASSES = 2_000
SLIP_SHARE = 0.1  # a spelling that is rarer than this, against the usual one, is a slip and not a class


def read_labels(columns: Sequence[Column], unknown: Sequence[str] = ()) -> tuple[Array, Array]:
    """The labels of the labelled rows of one or more tables, in the user's own type; and which rows those are."""
    classes: list[Any] = []
    parts = []
    codes_found = set()
    for column in columns:
        rows, values = distinct_values(column.cells)
        is_unknown = is_unknown_name(values, unknown)
        codes_found |= {name_text(value) for value, flag in zip(values, is_unknown, strict=True) if flag} - {""}
        known = [value for value, flag in zip(values, is_unknown, strict=True) if not flag]
        _check_count(len(known), column)
        positions = np.full(len(values), -1)
        positions[~is_unknown] = _merge(_typed(known, column.table) if column.table.untyped else known, classes)
        parts.append(positions[rows])
    codes = np.concatenate(parts)
    name = columns[0].name
    labelled = codes >= 0
    if not labelled.any():
        raise InputError(f"No row of {columns[0].table.title} has a label in {name!r}.")
    if not labelled.all():
        marks = f" (blank or {listing(sorted(codes_found))})" if codes_found else ""
        note(f"Skipped {np.count_nonzero(~labelled):,} of {len(codes):,} rows, which have no label{marks}.")
    codes = codes[labelled]
    kept, merged = np.unique(_usual_spellings(classes, np.bincount(codes)), return_inverse=True)
    classes = [classes[place] for place in kept]
    codes = merged[codes]
    _check_classes(classes, np.bincount(codes), name)
    if all(isinstance(label, Number) for label in classes):
        return np.array(classes)[codes], labelled
    texts = [label if isinstance(label, str) else name_text(label) for label in classes]
    return np.array(texts, dtype=object)[codes], labelled


def _merge(values: list[Any], classes: list[Any]) -> Array:
    """Each value's position in `classes`, which gains those that are new."""
    positions = match_names(values, classes)
    added: dict[str, int] = {}
    for place in np.flatnonzero(positions < 0):
        positions[place] = added.setdefault(name_text(values[place]), len(classes))
        if positions[place] == len(classes):
            classes.append(values[place])
    return positions


def _usual_spellings(classes: list[Any], sizes: Array) -> Array:
    """For each class, itself; or the class that it is a slip for, as a stray `ILL` or `ill.` among many `ill`."""
    usual: dict[str, int] = {}
    positions = np.arange(len(classes))
    for place in np.argsort(-sizes, kind="stable"):
        other = usual.setdefault(name_key(classes[place]).rstrip("."), place)
        looks_the_same = normalize("NFC", str(classes[place])) == normalize("NFC", str(classes[other]))
        if other != place and (looks_the_same or sizes[place] < SLIP_SHARE * sizes[other]):
            positions[place] = other
            note(f"Read the label {classes[place]!r}, in {sizes[place]:,} row(s), as {classes[other]!r}.")
    return positions


def _typed(texts: list[Any], table: Table) -> list[Any]:
    """A file's labels as numbers or booleans, if all of them are. Codes such as 007 are not numbers."""
    if set(texts) <= {"True", "False"}:
        return [text == "True" for text in texts]
    cells = pa.array(texts, pa.large_string())
    if not matches(cells, r"[+-]?(?:0|[1-9]\d{0,14})?(?:[.,]\d+)?(?:[eE][+-]\d\d)?").all():
        return texts
    numbers = parse_numbers(cells, table.reading.decimal)[0]
    if np.isnan(numbers).any():
        return texts
    return (numbers.astype(np.int64) if (numbers == np.round(numbers)).all() else numbers).tolist()


def _check_count(count: int, column: Column) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"The label {column.name!r} has {count:,} different values, and afield takes {MOST_CLASSES:,} classes. "
            "If it is continuous, cut it into a few classes first; if it is an identifier, name another column."
        )


def _check_classes(classes: list[Any], sizes: Array, name: str) -> None:
    fractions = [label for label in classes if isinstance(label, float) and not label.is_integer()]
    if fractions or (len(classes) > 20 and len(classes) > sizes.sum() / 2):
        raise InputError(
            f"The label {name!r} looks continuous: it has {len(classes):,} different values in {sizes.sum():,} rows, "
            f"such as {listing(fractions or classes, 3)}. afield predicts classes, so cut it into a few first."
        )
    if len(classes) > 20 and isinstance(classes[0], Number) and np.mean(sizes <= 2) > 0.2:
        warn(
            f"The label {name!r} has {len(classes)} values, many of them rare. If it is a quantity, cut it into bands."
        )
    elif lone := [label for label, size in zip(classes, sizes, strict=True) if size == 1 and sizes.mean() >= 10]:
        warn(f"Only one source row has the label {listing(lone)}. If that is a slip, correct it.")
    spellings = Counter(map(name_key, classes))
    if alike := [label for label in classes if spellings[name_key(label)] > 1]:
        warn(f"The labels {listing(sorted(map(str, alike)))} differ only in case or spaces, and count as different.")
