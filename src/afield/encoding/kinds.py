"""Settling whether a column holds numbers, dates, categories, free text or identifiers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.encoding.columns.category import CategoryColumn
from afield.encoding.columns.measured import DateColumn, NumberColumn, usual_size
from afield.encoding.columns.text import UNSPACED, TextColumn
from afield.encoding.encoding import ColumnEncoder
from afield.errors import InputError
from afield.io.cells import NO_NUMBER, as_text, is_among, is_dated, is_numeric, matches
from afield.io.dates import looks_dated, shown_day_first
from afield.io.numbers import DURATION, DURATION_PATTERN, parse_numbers, plain_numbers, truths_as_digits
from afield.io.table import SAMPLE_ROWS, Cells, Table
from afield.numerics.sampling import spaced_positions

KINDS = ("number", "date", "category", "text")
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


class SourceColumn:
    """One column as each source has it. Its kind is settled on the sources' samples."""

    def __init__(self, tables: Sequence[Table], places: Sequence[int]) -> None:
        self._places = list(zip(tables, places, strict=True))
        self.samples = [table.sample.column_at(place) for table, place in self._places]
        self.name = self.samples[0].name
        self.rows = sum(map(len, tables))

    def whole(self) -> list[Cells]:
        return [table.column_at(place).cells for table, place in self._places]

    @cached_property
    def text(self) -> Cells:
        return pa.concat_arrays([as_text(column.cells) for column in self.samples])

    def whole_text(self) -> Cells:
        return pa.concat_arrays(list(map(as_text, self.whole())))

    @cached_property
    def filled(self) -> Cells:
        """The sample; or where that is nearly blank, a sample of the filled cells."""
        if len(self.text) == self.rows or is_among(self.text, NO_NUMBER).mean() <= 0.95:
            return self.text
        whole = self.whole_text()
        filled = whole.filter(~is_among(whole, NO_NUMBER))
        return filled.take(spaced_positions(len(filled), SAMPLE_ROWS))

    @cached_property
    def numbers(self) -> Array | None:
        """With NaN for a blank, if the cells are numbers that need no patterns."""
        parts = [numbers for column in self.samples if (numbers := plain_numbers(column)) is not None]
        return np.concatenate(parts) if len(parts) == len(self.samples) else None


def column_encoder(column: SourceColumn, kind: str | None, unknown: tuple[str, ...]) -> ColumnEncoder | None:
    """The encoder, not yet fitted; None for an identifier. A `kind` that the user gave stands."""
    first = column.samples[0].cells
    if kind is None and pa.types.is_floating(getattr(first.type, "value_type", pa.null())):
        raise InputError(f"Each cell of {column.name!r} is a list of numbers. Give each a column, or pass an array.")
    number = NumberColumn(column.name, unknown, (), DURATION if pa.types.is_duration(first.type) else "")
    is_typed = all(is_numeric(sample.cells) for sample in column.samples)
    numbers = np.empty(0) if column.numbers is None else column.numbers[np.isfinite(column.numbers)]
    if is_typed or (len(numbers) and not unknown and not matches(column.text, r"0\d+").any()):
        kind = kind or _numeric_kind(column, numbers)
    elif all(is_dated(sample.cells) for sample in column.samples):
        kind = kind or "date"
    elif kind in (None, "number"):
        text, sizes = pc.value_counts(pc.utf8_trim_whitespace(column.filled)).flatten()
        known = ~is_among(text, (*NO_NUMBER, *unknown))
        text = text.filter(known)
        sizes = sizes.to_numpy()[known]
        numbers = parse_numbers(truths_as_digits(text), ".")[0]
        unit = _unit(text, may_be_word=bool(kind) or len(text) > FEW_VALUES) if np.isnan(numbers).any() else ""
        kind = "number" if unit else kind or _written_kind(column, text, sizes, numbers)
        number = replace(number, unit=unit)
        is_percent = matches(text, ".*%.*")
        if 2 * sizes[is_percent].sum() > sizes.sum():
            number = number.with_percents(numbers[is_percent])
    if kind == "number":
        holds_fractions = not number.fractions_below and usual_size(numbers) < LARGEST_FRACTION
        return replace(number, percent=0.01) if holds_fractions else number
    if kind == "date":
        day_first = column.samples[0].table.reading.day_first
        if day_first is None and matches(column.filled, r" *\d\d?[/-].*").any():
            day_first = shown_day_first(column.whole_text())
        return DateColumn(column.name, unknown, (), day_first)
    if kind == "text":
        return TextColumn(column.name, unknown, "", np.empty(0))
    return CategoryColumn(column.name, unknown, (), ()) if kind == "category" else None


def _numeric_kind(column: SourceColumn, numbers: Array) -> str:
    name = name_words(column.name)
    table = column.samples[0].table
    if column.name in table.categorical or _POSTAL.fullmatch(name):
        return "category"
    if len(numbers) < FEWEST_IDENTIFIERS or (numbers != np.round(numbers)).any():
        return "number"
    distinct = len(np.unique(numbers))
    if _IDENTIFYING.fullmatch(name):
        return "identifier" if distinct > max(FEW_VALUES, len(numbers) / 5) else "category"
    is_serial = _NUMBERING.fullmatch(name) or (np.ptp(numbers) < 1.5 * column.rows and len(table.names) > 1)
    if not is_serial or not distinct == len(numbers) >= 2 * FEWEST_IDENTIFIERS:
        return "number"
    # A sample of a large table may have no repeats where the whole has many.
    is_unique = all(pc.count_distinct(cells).as_py() == len(cells) for cells in column.whole())
    return "identifier" if is_unique else "number"


def _written_kind(column: SourceColumn, text: Cells, sizes: Array, numbers: Array) -> str:
    """The kind of a column with these distinct strings, each in `sizes` sampled rows, and read as `numbers`."""
    rows = sizes.sum()
    is_number = ~np.isnan(numbers)
    if not rows:
        return "number"
    if _holds_numbers(is_number, sizes) and not _holds_codes(text, sizes):
        return _numeric_kind(column, np.repeat(numbers[is_number], sizes[is_number]))
    if sizes[looks_dated(text)].sum() >= MOSTLY * rows:
        return "date"
    if _IDENTIFYING.fullmatch(name_words(column.name)) and len(text) > max(FEW_VALUES, rows / 5):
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


def _unit(text: Cells, may_be_word: bool) -> str:
    """`DURATION` for times of which some are no time of day; or the unit, as in 63 kg, if it is always the same."""
    spans = text.filter(matches(text, DURATION_PATTERN))
    if len(spans) >= MOSTLY * len(text) and not matches(spans, r"(?:[01]?\d|2[0-3]):.*|24:00.*").all():
        return DURATION
    units = Counter(pc.extract_regex(text, _WITH_UNIT).drop_null().field("unit").to_pylist() if may_be_word else ())
    return next(iter(units)) if len(units) == 1 and units.total() >= MOSTLY * len(text) else ""
