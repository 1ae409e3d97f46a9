"""Settling whether a column holds numbers, dates, categories, free text or identifiers."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.encoding.columns.category import CategoryColumn
from afield.encoding.columns.measured import DateColumn, NumberColumn, usual_size
from afield.encoding.columns.text import UNSPACED, TextColumn
from afield.errors import InputError
from afield.io.cells import NO_NUMBER, as_floats, as_text, distinct_text, is_among, is_dated, is_numeric, matches
from afield.io.dates import looks_dated, shown_day_first
from afield.io.numbers import DURATION, DURATION_PATTERN, parse_numbers, truths_as_digits
from afield.io.table import Cells, Column, Table

Form: TypeAlias = NumberColumn | DateColumn | CategoryColumn | TextColumn

KINDS = ("number", "date", "category", "text")
SAMPLE_ROWS = 2000
MOSTLY = 0.8  # a column with this share of numbers or dates is meant to hold them, and its other cells are faults
FEW_VALUES = 10
LARGEST_FRACTION = 2.0
FEWEST_IDENTIFIERS = 10

# Column names, in lower case with spaces between their words.
_IDENTIFYING = re.compile(
    r"(?:.* )?(?:u?u?id|guid|mrn|e ?mail|phone)|id .*|unnamed [01]|index|row|path|file|file ?name|url"
    r"|(?:first|last|sur|full|patient|customer|client|user)? ?name"
)
_NUMBERING = re.compile(r"(?:.* )?(?:no|nr|number|key|code)")
_POSTAL = re.compile(r"(?:.* )?(?:zip|(?:zip|post|postal) ?code)")
_WITH_UNIT = r"^[+-]?[\d.,]*\d ?(?P<unit>[\pL°][\pL/²³]{0,7})$"


def column_form(columns: Sequence[Column], kind: str | None, unknown: tuple[str, ...]) -> Form | None:
    """The form, not yet fitted, for one column as each source has it; None for an identifier."""
    name, unit = columns[0].name, ""
    if kind is None and pa.types.is_floating(getattr(columns[0].cells.type, "value_type", pa.null())):
        raise InputError(f"Each cell of {name!r} is a list of numbers. Give each number a column, or pass an array.")
    if all(is_numeric(column.cells) for column in columns):
        kind = kind or _numeric_kind(columns, np.concatenate([_sampled_numbers(column) for column in columns]))
        unit = DURATION if pa.types.is_duration(columns[0].cells.type) else ""
    elif all(is_dated(column.cells) for column in columns):
        kind = kind or "date"
    elif kind in (None, "number"):
        kind, unit = _kind_and_unit(columns, kind, unknown)
    if kind == "number":
        return _with_percent_scale(NumberColumn(name, unknown, (), unit), columns[0])
    if kind == "date":
        orders = [order for column in columns for order in (column.table.reading.day_first, shown_day_first(column))]
        return DateColumn(name, unknown, (), next((order for order in orders if order is not None), None))
    if kind == "text":
        return TextColumn(name, unknown, "", np.empty(0))
    return CategoryColumn(name, unknown, (), ()) if kind == "category" else None


def _with_percent_scale(form: NumberColumn, column: Column) -> NumberColumn:
    sample = _sample(column)
    try:
        values = form.values(replace(column, cells=sample))
    except InputError:  # the whole column will be refused, by its right row
        return form
    size = usual_size(values)
    signs = 0 if is_numeric(sample) else pc.sum(pc.match_substring(as_text(sample), "%")).as_py() or 0
    if 2 * signs > np.count_nonzero(~np.isnan(values)):
        # About three times the size of these per cents as fractions.
        return replace(form, fractions_below=float(f"{size / 30:.0g}"))
    return replace(form, percent=0.01) if size < LARGEST_FRACTION else form


def _kind_and_unit(columns: Sequence[Column], kind: str | None, unknown: tuple[str, ...]) -> tuple[str, str]:
    """For a column of strings. A `kind` that the user gave stands."""
    sample = pa.concat_arrays([as_text(_sample(column)) for column in columns])
    with contextlib.suppress(pa.ArrowInvalid):  # a wide table of plain decimals needs none of the patterns below
        numbers = as_floats(sample)
        if np.isfinite(numbers).all() and (numbers != np.round(numbers)).any():
            return kind or _numeric_kind(columns, numbers), ""
    rows, text = distinct_text(sample)
    known = ~is_among(text, (*NO_NUMBER, *unknown))
    text, sizes = text.filter(pa.array(known)), np.bincount(rows, minlength=len(text))[known]
    if _holds_durations(text):
        return "number", DURATION
    numbers = parse_numbers(truths_as_digits(text), ".")[0]
    unit = _shared_unit(text) if np.isnan(numbers).any() and (kind or len(text) > FEW_VALUES) else ""
    return "number" if unit else kind or _written_kind(columns, text, sizes, numbers), unit


def telling_rows(count: int) -> Array:
    """The positions of the rows that settle a column's kind."""
    return np.arange(count) if count <= SAMPLE_ROWS else np.linspace(0, count - 1, SAMPLE_ROWS).astype(np.intp)


def _sample(column: Column) -> Cells:
    """Rows spread over the column, or over its filled cells where those are few."""
    sample = telling_cells(column.cells)
    if len(column.table) <= SAMPLE_ROWS or is_numeric(sample) or is_among(as_text(sample), NO_NUMBER).mean() <= 0.95:
        return sample
    text = as_text(column.table.all_cells(column))
    return telling_cells(text.filter(pa.array(~is_among(text, NO_NUMBER))))


def telling_table(table: Table) -> Table:
    return table if len(table) <= SAMPLE_ROWS else table.take(telling_rows(len(table)))


def telling_cells(cells: Cells) -> Cells:
    return cells if len(cells) <= SAMPLE_ROWS else cells.take(telling_rows(len(cells)))


def _sampled_numbers(column: Column) -> Array:
    numbers = as_floats(_sample(column))
    return numbers[np.isfinite(numbers)]


def _numeric_kind(columns: Sequence[Column], numbers: Array) -> str:
    name, table = name_words(columns[0].name), columns[0].table
    if columns[0].name in table.categorical or _POSTAL.fullmatch(name):
        return "category"
    if len(numbers) < FEWEST_IDENTIFIERS or (numbers != np.round(numbers)).any():
        return "number"
    distinct = len(np.unique(numbers))
    if _IDENTIFYING.fullmatch(name):
        return "identifier" if distinct > max(FEW_VALUES, len(numbers) / 5) else "category"
    rows = sum(len(column.table) for column in columns)
    is_serial = _NUMBERING.fullmatch(name) or (np.ptp(numbers) < 1.5 * rows and len(table.names) > 1)
    if not is_serial or not distinct == len(numbers) >= 2 * FEWEST_IDENTIFIERS:
        return "number"
    # A sample of a large table may have no repeats where the whole has many.
    whole = (column.table.all_cells(column) for column in columns)
    is_unique = all(pc.count_distinct(cells).as_py() == len(cells) for cells in whole)
    return "identifier" if is_unique else "number"


def _written_kind(columns: Sequence[Column], text: Cells, sizes: Array, numbers: Array) -> str:
    """The kind of a column with these distinct strings, each in `sizes` sampled rows, and read as `numbers`."""
    rows, is_number = sizes.sum(), ~np.isnan(numbers)
    if not rows:
        return "number"
    if _holds_numbers(is_number, sizes) and not _holds_codes(text, sizes):
        return _numeric_kind(columns, np.repeat(numbers[is_number], sizes[is_number]))
    if sizes[looks_dated(text)].sum() >= MOSTLY * rows:
        return "date"
    if _IDENTIFYING.fullmatch(name_words(columns[0].name)) and len(text) > max(FEW_VALUES, rows / 5):
        return "identifier"
    openings = pc.utf8_slice_codeunits(text, 0, 200)
    words = pc.count_substring_regex(openings, rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+").to_numpy().mean()
    is_varied = len(text) > rows / 2
    if (words >= 2.5 and is_varied) or (words >= 5 and len(text) > 2 * FEW_VALUES):
        return "text"
    if words >= 1.5 and is_varied and len(text) > FEW_VALUES and _words_recur(text):
        return "text"
    return "identifier" if rows >= FEWEST_IDENTIFIERS and len(text) > 0.95 * rows else "category"


def _holds_numbers(is_number: Array, sizes: Array) -> bool:
    """Whether all are numbers, or so many that the rest must be faults or codes such as `<5`."""
    has_few_others = np.count_nonzero(~is_number) <= FEW_VALUES / 2
    is_mostly = sizes[is_number].sum() >= MOSTLY * sizes.sum()
    return bool(is_number.all() or (is_number.sum() > FEW_VALUES and (is_mostly or has_few_others)))


def _holds_durations(text: Cells) -> bool:
    """Whether they have the form of times, and some are no time of day."""
    spans = text.filter(matches(text, DURATION_PATTERN))
    return len(spans) >= MOSTLY * len(text) and not matches(spans, r"(?:[01]?\d|2[0-3]):.*|24:00.*").all()


def _holds_codes(text: Cells, sizes: Array) -> bool:
    """Whether there are leading zeros, as in 007, other than by a slip."""
    padded = sizes[matches(text, r"0\d+")].sum()
    return bool(padded > 0.05 * sizes.sum() or (padded and len(pc.unique(pc.utf8_length(text))) == 1))


def name_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _words_recur(text: Cells) -> bool:
    """Whether short phrases share words, as product titles do and `Patient 17` does not."""
    words = pc.utf8_split_whitespace(pc.utf8_lower(text)).flatten()
    return len(pc.unique(words)) < len(text) * 0.8


def _shared_unit(text: Cells) -> str:
    """The unit, as in 63 kg, if most strings have one and it is always the same."""
    units = Counter(pc.extract_regex(text, _WITH_UNIT).drop_null().field("unit").to_pylist())
    return next(iter(units)) if len(units) == 1 and units.total() >= MOSTLY * len(text) else ""
