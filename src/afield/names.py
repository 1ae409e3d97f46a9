"""Matching the names of columns, labels, classes and groups across files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from afield.arrays import Array

# Joins the parts of a name that several columns give, such as ward and month.
PART_SEPARATOR = " | "

# No leading zeros, so that 007 is a code and not a number.
_DECIMAL = re.compile(r"\+?(-?(?:0|[1-9]\d*))(?:\.(\d*?)0*|,00?)?")
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ T]00:00(?::00(?:\.0+)?)?")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
YEAR = r"(?P<y>(?:1[6-9]|2[01])\d\d|9999)"  # databases write "no end" as 9999-12-31
ANY_YEAR = r"(?P<y>(?:1[6-9]|2[01])?\d\d|9999)"
_MONTH = rf"(?P<m>{'|'.join(MONTHS)})[a-z]*\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
# Dates, in lower case, that can be read one way only; 01/02/2024 is not among them. Columns of dates use these too.
DATE_PATTERNS = (
    rf"{YEAR}[/.-](?P<m>\d\d?)[/.-](?P<d>\d\d?)",
    rf"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?{ANY_YEAR}",
    rf"{_DAY}[ ./-]*{_MONTH}[ ,/-]*{ANY_YEAR}",
    rf"{_MONTH} ?{_DAY},? ?{YEAR}",
)
_FULL_YEAR = re.compile(r"^\d{4}[/.-]|\D\d{4}$")  # without which a name such as 1.2.10 may be a code
# What editors put in as people type.
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])_(?=[^\W\d_])")
_TRUTH = {"true": "1", "false": "0"}


def name_text(name: Any) -> str:
    """A name as a file would hold it: `1.0` is "1", a tuple is "North | May", and a missing name is ""."""
    if isinstance(name, str):
        return name.strip()
    if type(name) is int:
        return str(name)
    if isinstance(name, tuple):
        if len(name) == 1:
            return name_text(name[0])
        parts = [name_text(part).replace("|", "||") for part in name]
        return PART_SEPARATOR.join(parts) if all(parts) else ""
    if pd.isna(name) is True:
        return ""
    if isinstance(name, float | np.floating) and float(name).is_integer():
        return str(int(name))
    if isinstance(name, bytes):
        return name.decode(errors="replace").strip()
    return _without_midnight(str(pd.Timestamp(name) if isinstance(name, np.datetime64) else name))


def name_key(name: Any) -> str:
    """What is left of a name without its case, its spaces and the spelling of its number or date."""
    return PART_SEPARATOR.join(map(_part_key, name_text(name).split(PART_SEPARATOR)))


def distinct_names(values: Any) -> tuple[Array, list[Any]]:
    """Each value's position among the distinct values, or -1 for None and NaN; and those values."""
    if not isinstance(values, np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        values = np.fromiter(values, dtype=object)
    codes, distinct = pd.factorize(values)
    return codes, list(pd.Index(distinct)) if distinct.dtype.kind == "M" else distinct.tolist()


def match_names(names: Any, known: Iterable[Any]) -> Array:
    """Each name's position in `known`, or -1. `names` may be a whole column: each distinct name is looked up once.

    Names match despite case, spaces and `1` / `1.0` / `True`. Where that would make one of two names on the same
    side, those two match only as written. `007` is not `7`, `NA` is a name, and None, NaN and "" match nothing.
    """
    codes, distinct = distinct_names(names)
    return np.append(_match_distinct(distinct, list(known)), -1)[codes]


def find_name(name: Any, known: Iterable[Any]) -> int | None:
    """One name's position in `known`."""
    position = int(match_names([name], known)[0])
    return position if position >= 0 else None


def join_names(columns: Sequence[Any]) -> Array:
    """One name a row from several columns, as "North | May"; None where any part is missing. One column is kept."""
    if len(columns) == 1:
        return np.asarray(columns[0], dtype=object if isinstance(columns[0], list) else None)
    codes, parts = zip(*map(distinct_names, columns), strict=True)
    combined = np.zeros(len(codes[0]), dtype=np.int64)
    for code, distinct in zip(codes, parts, strict=True):
        combined = pd.factorize(combined * (len(distinct) + 1) + code + 1)[0]
    first_rows = np.unique(combined, return_index=True)[1]
    values = [np.fromiter([*part, None], object)[code[first_rows]] for code, part in zip(codes, parts, strict=True)]
    return np.array([name_text(name) or None for name in zip(*values, strict=True)], dtype=object)[combined]


def _match_distinct(names: list[Any], known: list[Any]) -> Array:
    positions = _look_up(names, known)
    if (positions >= 0).all():
        return positions
    texts = list(map(name_text, names))
    known_texts = list(map(name_text, known))
    positions = np.where(positions >= 0, positions, _look_up(texts, known_texts))
    # A known name that is taken as written cannot also be taken loosely.
    if (positions >= 0).all() or len(np.unique(positions[positions >= 0])) == len(known):
        return positions
    keys = {text: name_key(text) for text in {*texts, *known_texts}}
    spellings, known_spellings = (Counter(keys[text] for text in set(side)) for side in (texts, known_texts))
    loose = [keys[text] if spellings[keys[text]] == known_spellings[keys[text]] == 1 else "" for text in texts]
    return np.where(positions >= 0, positions, _look_up(loose, [keys[text] for text in known_texts]))


def _look_up(names: Sequence[Hashable], known: Sequence[Hashable]) -> Array:
    first = dict(zip(reversed(known), range(len(known) - 1, -1, -1), strict=True))
    first.pop("", None)
    return np.array([first.get(name, -1) for name in names], dtype=np.intp)


def _part_key(text: str) -> str:
    text = "".join(unicodedata.normalize("NFKC", _without_midnight(text)).casefold().split())
    text = text.rstrip("\0")  # with which fixed-width exports pad their text
    text = _BETWEEN_WORDS.sub("", text) if "_" in text else text
    text = text if text.isascii() else text.translate(_TYPOGRAPHY)
    for pattern in DATE_PATTERNS if _FULL_YEAR.search(text) else ():
        if parts := re.fullmatch(pattern, text):
            month = MONTHS.index(parts["m"]) + 1 if parts["m"] in MONTHS else int(parts["m"])
            return f"{parts['y']}-{month:02}-{int(parts['d']):02}"
    if number := _DECIMAL.fullmatch(text):
        return f"{number[1]}.{number[2]}" if number[2] else number[1]
    return _TRUTH.get(text, text)


def _without_midnight(text: str) -> str:
    date = _MIDNIGHT.fullmatch(text)
    return date[1] if date else text
