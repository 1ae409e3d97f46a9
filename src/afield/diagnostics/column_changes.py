"""Whether rows are written as the source's were. `fit`, `predict` and `evaluate` share this check."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from afield.arrays import Array
from afield.diagnostics.records import ColumnFinding
from afield.encoding.columns.category import CategoryColumn
from afield.encoding.columns.measured import DateColumn, NumberColumn
from afield.encoding.columns.vocabulary import FEWEST_PEOPLE
from afield.encoding.encoding import ColumnEncoder, Encoding, TableEncoding
from afield.errors import InputError, listing
from afield.io.cells import NO_NUMBER, UNKNOWN, as_text, distinct_values, is_among
from afield.io.table import Column, Table
from afield.messages import warn

CHECKED_ROWS = 1000
FEWEST_CHECKED_ROWS = 20
FEW_CODES = 10
QUANTILES = np.array([0.03, 0.25, 0.5, 0.75, 0.97])
UNIT_RATIO = 1.7  # just under that of Fahrenheit to Celsius
# Shares of the rows, beyond the source's own.
GONE_BLANK = 0.5
GOOD_PART = 0.25
NEARLY_ALL = 0.9
LOST_ZEROS = 0.02

# What a cell of a category column may be, beside NaN for a blank.
_FAMILIAR = 0
_UNFAMILIAR = 1
_OTHER_ZEROS = 2

MOST_WARNINGS = 5


@dataclass(frozen=True)
class ColumnProfile:
    """What the source's rows show of one column. It is saved, so every figure is rounded and covers several rows."""

    name: str
    blank: float  # a share of the rows
    sizes: tuple[float, ...] = ()  # the QUANTILES of a quantity's absolute values, but for zeros
    codes: tuple[float, ...] = ()  # of a column that has only a few whole numbers
    levels: tuple[str, ...] = ()  # of a category, those that the source has
    unfamiliar: float = 0.0  # the share of filled cells that are none of those codes or levels


def profile_columns(encoding: Encoding, samples: Sequence[Table]) -> tuple[ColumnProfile, ...]:
    """From a sample of each source."""
    if not isinstance(encoding, TableEncoding):
        return ()
    columns = [map(table.column_at, encoding.positions_in(table)) for table in samples]
    return tuple(_profile(encoder, own) for encoder, *own in zip(encoding.encoders(), *columns, strict=True))


class ChangeCheck:
    """Keeps an even sample of the rows that pass, as one number a cell, and compares it with the source."""

    def __init__(self, encoding: Encoding, profiles: Sequence[ColumnProfile]) -> None:
        encoders = encoding.encoders() if isinstance(encoding, TableEncoding) else []
        by_name = {profile.name: profile for profile in profiles or _presumed_profiles(encoders)}
        self._columns = [(encoder, by_name[encoder.name]) for encoder in encoders if encoder.name in by_name]
        self._sample = np.empty((len(self._columns), 0))
        self._rate = 1.0
        self._rng = np.random.default_rng(0)
        self._waiting: list[Table] = []

    def add(self, table: Table) -> None:
        if not self._columns:
            return
        self._waiting.append(table)
        if not self._sample.size and sum(map(len, self._waiting)) < FEWEST_CHECKED_ROWS:
            return  # a call for a row or two then costs nothing
        for waiting in self._waiting:
            self._add_sample(waiting)
        self._waiting.clear()

    def findings(self, title: str) -> list[ColumnFinding]:
        """`title` names the rows, as in "the target"."""
        if self._sample.shape[1] < FEWEST_CHECKED_ROWS:
            return []
        columns = zip(self._columns, self._sample, strict=True)
        return [found for (encoder, profile), cells in columns if (found := _change(encoder, profile, cells, title))]

    def _add_sample(self, table: Table) -> None:
        expected = self._sample.shape[1] + self._rate * len(table)
        if expected > CHECKED_ROWS:
            self._rate *= CHECKED_ROWS / expected
            self._sample = self._sample[:, self._draw(self._sample.shape[1], CHECKED_ROWS / expected)]
        rows = self._draw(len(table), self._rate)
        if not len(rows):
            return
        sample = table if len(rows) == len(table) else table.take(rows)
        places = sample.require(encoder.name for encoder, _ in self._columns)
        columns = zip(self._columns, map(sample.column_at, places), strict=True)
        cells = [_read(encoder, profile.levels, column) for (encoder, profile), column in columns]
        self._sample = np.hstack([self._sample, cells])

    def _draw(self, count: int, rate: float) -> Array:
        return np.sort(self._rng.choice(count, round(count * rate), replace=False))


def _presumed_profiles(encoders: Sequence[ColumnEncoder]) -> Iterator[ColumnProfile]:
    """For a file from before profiles. Those kept every category of a column that had up to 50."""
    for encoder in encoders:
        if isinstance(encoder, CategoryColumn) and len(encoder.levels) <= 50:
            yield ColumnProfile(encoder.name, blank=1.0, levels=encoder.levels)


def _read(encoder: ColumnEncoder, levels: Sequence[str], column: Column) -> Array:
    """One number for each cell, and NaN for a blank."""
    if isinstance(encoder, NumberColumn):
        try:
            return encoder.values(column)
        except InputError:  # the rows that show the decimal mark may have missed the sample
            return np.zeros(len(column.cells))
    if not isinstance(encoder, CategoryColumn):
        blanks = (
            (*NO_NUMBER, *encoder.unknown) if isinstance(encoder, DateColumn) else ("", *(encoder.unknown or UNKNOWN))
        )
        return np.where(is_among(as_text(column.cells), blanks), np.nan, 0)
    rows, values = distinct_values(column.cells)
    familiar = set(levels)
    stripped = {level.lstrip("0") for level in levels if level.isdigit()}

    def status(key: str) -> float:
        if key in familiar or not key:
            return _FAMILIAR if key else np.nan
        return _OTHER_ZEROS if key.lstrip("0") in stripped else _UNFAMILIAR

    return np.array(list(map(status, encoder.keys(values))), dtype=np.float64)[rows]


def _profile(encoder: ColumnEncoder, columns: Sequence[Column]) -> ColumnProfile:
    levels: tuple[str, ...] = ()
    if isinstance(encoder, CategoryColumn):
        seen = np.unique(np.concatenate([encoder.codes(column) for column in columns]))
        levels = tuple(encoder.levels[place] for place in seen if place >= 0)
    cells = np.concatenate([_read(encoder, levels, column) for column in columns])
    known = cells[~np.isnan(cells)]
    blank = round(1 - len(known) / len(cells), 2)
    if len(known) < FEWEST_CHECKED_ROWS:
        return ColumnProfile(encoder.name, blank, unfamiliar=1.0)
    if not isinstance(encoder, NumberColumn):
        return ColumnProfile(
            encoder.name, blank, levels=levels, unfamiliar=round(float(np.mean(known != _FAMILIAR)), 2)
        )
    distinct, counts = np.unique(known, return_counts=True)
    if len(distinct) > FEW_CODES or (distinct % 1).any():
        return ColumnProfile(encoder.name, blank, sizes=_sizes(known))
    is_code = counts >= FEWEST_PEOPLE
    unfamiliar = round(float(counts[~is_code].sum() / len(known)), 2)
    return ColumnProfile(encoder.name, blank, codes=tuple(distinct[is_code].tolist()), unfamiliar=unfamiliar)


def _sizes(values: Array) -> tuple[float, ...]:
    sizes = np.sort(np.abs(values[values != 0]))
    if len(sizes) < FEWEST_CHECKED_ROWS:
        return ()
    places = np.clip((QUANTILES * len(sizes)).astype(int), FEWEST_PEOPLE - 1, len(sizes) - FEWEST_PEOPLE)
    return tuple(float(f"{size:.2g}") for size in sizes[places])


def _change(encoder: ColumnEncoder, profile: ColumnProfile, cells: Array, title: str) -> ColumnFinding | None:
    known = cells[~np.isnan(cells)]
    blank = 1 - len(known) / len(cells)
    if blank - profile.blank >= GONE_BLANK:
        text = (
            f"The column {profile.name!r} is blank in {blank:.0%} of {title}, against {profile.blank:.0%} of the "
            "source. Fill it in if it was lost on the way."
        )
        return ColumnFinding(encoder.name, "blank", text)
    if len(known) < FEWEST_CHECKED_ROWS:
        return None
    if isinstance(encoder, CategoryColumn):
        return _other_categories(profile, known, title)
    if profile.codes:
        return _other_codes(profile, known, title)
    return _other_units(profile, known, title) if profile.sizes else None


def _other_units(profile: ColumnProfile, values: Array, title: str) -> ColumnFinding | None:
    """If the middle half of each side lies outside most of the other, and their sizes differ by a factor."""
    sizes = _sizes(values)
    if not sizes:
        return None
    low, high = sorted((profile.sizes, sizes), key=lambda side: side[2])
    if not (low[3] < high[0] and low[4] < high[1] and high[2] > UNIT_RATIO * low[2]):
        return None
    ratio = float(f"{sizes[2] / profile.sizes[2]:.2g}")
    text = (
        f"The values of {profile.name!r} in {title} are of another size: about {ratio:g} times the source's. Check "
        "that the units are the same, and that no code such as 999 stands for unknown."
    )
    return ColumnFinding(profile.name, "units", text, is_recoded=low[4] < high[0])


def _other_codes(profile: ColumnProfile, values: Array, title: str) -> ColumnFinding | None:
    share = float(np.mean(~np.isin(values, profile.codes)))
    distinct, counts = np.unique(values, return_counts=True)
    used = distinct[counts >= FEWEST_PEOPLE]
    # Where 0/1 became 1/2, few rows may have the new code, but all of them mean something else.
    is_moved = False
    if len(used) >= 2 and not np.isin(used, profile.codes).all() and profile.codes[0] not in distinct:
        is_moved = bool(np.isin(used - used[0] + profile.codes[0], profile.codes).all())
    excess = share - profile.unfamiliar
    if excess < GOOD_PART and not is_moved:
        return None
    codes = ", ".join(f"{code:g}" for code in profile.codes)
    text = (
        f"The column {profile.name!r} is coded {codes} in the source, but {share:.0%} of its values in {title} are "
        "none of those. Check that both are coded alike."
    )
    is_other_flag = len(profile.codes) == len(distinct) == 2
    # Of a column that never varies, the source teaches nothing that could mislead.
    is_recoded = len(profile.codes) > 1 and (is_moved or is_other_flag or excess >= NEARLY_ALL)
    return ColumnFinding(profile.name, "codes", text, is_recoded)


def _other_categories(profile: ColumnProfile, statuses: Array, title: str) -> ColumnFinding | None:
    share = float(np.mean(statuses != _FAMILIAR))
    is_recoded = share >= NEARLY_ALL
    if (other_zeros := np.mean(statuses == _OTHER_ZEROS)) >= LOST_ZEROS and profile.unfamiliar < NEARLY_ALL:
        text = (
            f"In {title}, {other_zeros:.0%} of the codes in {profile.name!r} match the source's only without their "
            "leading zeros, so they count as unknown. Read and write the column as text."
        )
        return ColumnFinding(profile.name, "leading zeros", text, is_recoded)
    if share - profile.unfamiliar < GOOD_PART:
        return None
    text = (
        f"In {title}, {share:.0%} of the values of {profile.name!r} are categories that the model has not learned. "
        "Check that they are coded as at the fit; if the column says where rows come from, fit with it as --domain "
        "or --ignore."
    )
    return ColumnFinding(profile.name, "unknown categories", text, is_recoded)


def warn_of(findings: Iterable[ColumnFinding]) -> None:
    """A warning for each of the first few, and one for the rest. Each warning has its own as `findings`."""
    findings = tuple(findings)
    for finding in findings[:MOST_WARNINGS]:
        warn(finding.text, findings=(finding,))
    if rest := findings[MOST_WARNINGS:]:
        warn(f"Check these columns too: {listing(finding.column for finding in rest)}.", findings=rest)
