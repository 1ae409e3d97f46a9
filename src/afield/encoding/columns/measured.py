"""Number and date columns: series of values, each filled in and standardised."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.io.cells import as_text, matches
from afield.io.dates import DAY, read_dates
from afield.io.numbers import read_numbers
from afield.io.table import Column

SCALING_ROWS = 20_000  # about so many set a column's scale
FEWEST_SCALING_VALUES = 256  # and so many at least, in a column that is mostly blank
MIN_TARGET_SUPPORT = 5  # no scale, flag for blanks or column of a matrix is kept on the strength of fewer
FENCE = 5.0  # values further than this many interquartile ranges beyond the quartiles do not set the scale
OFF_CENTRE = 2.0**-30
LINEAR_RANGE = 4.0  # past this many standard deviations, a feature grows only as the logarithm
END_ROWS = 5  # the first and last dates are means of at least so many, as one row's may be a slip or a birthday
SEASONAL_SPREAD = 50  # days: the standard deviation of dates over half a year


@dataclass(frozen=True)
class Part:
    """One feature: a series with `fill` for its blanks, less `centre`, over `scale`."""

    name: str  # "" for the value itself
    fill: float
    centre: float
    scale: float


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """What some rows show of one column. Counts of parts add up to the same, wherever the rows are cut."""

    rows: int
    blanks: int
    sample: Array  # the known values whose rows come first in a fixed order
    ranks: Array  # their rows' places in that order, from `scaling_ranks`
    extremes: Array  # the few lowest and highest values, which show rare ones where the sample is all alike

    @classmethod
    def of(cls, values: Array, ranks: Array) -> Self:
        is_known = ~np.isnan(values)
        blanks = len(values) - int(np.count_nonzero(is_known))
        kept = np.flatnonzero(is_known & (ranks < 1))
        varies = len(kept) and np.ptp(values[kept]) > 0
        extremes = np.empty(0) if varies else _ends(values[is_known])  # a view would keep all the values alive
        fewest = min(FEWEST_SCALING_VALUES, len(values) - blanks)
        if len(kept) < fewest:
            kept = np.flatnonzero(is_known & (ranks <= np.partition(ranks[is_known], fewest - 1)[fewest - 1]))
        return cls(len(values), blanks, values[kept].astype(np.float64), ranks[kept], extremes)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """The counts of all these parts' rows."""
        whole = cls.of(np.concatenate([part.sample for part in parts]), np.concatenate([part.ranks for part in parts]))
        return replace(
            whole,
            rows=sum(part.rows for part in parts),
            blanks=sum(part.blanks for part in parts),
            extremes=_ends(np.concatenate([part.extremes for part in parts])),
        )

    def known(self) -> Array:
        is_flat = len(self.sample) and not np.ptp(self.sample)
        return np.append(self.sample, self.extremes[self.extremes != self.sample[0]]) if is_flat else self.sample


NO_VALUES = ValueCounts(0, 0, np.empty(0), np.empty(0), np.empty(0))


def _ends(values: Array) -> Array:
    return np.delete(np.sort(values), slice(MIN_TARGET_SUPPORT, -MIN_TARGET_SUPPORT))


def scaling_ranks(start: int, count: int, total: int) -> Array:
    """For `count` of `total` rows from `start`: those below 1 set the scales, and the rest follow in order."""
    # The golden ratio spreads the sample evenly, and keeps step with no pattern in the rows.
    return np.arange(start, start + count) * 0.6180339887498949 % 1 * (total / SCALING_ROWS)


@dataclass(frozen=True, eq=False)
class Measured(ABC):
    name: str
    unknown: tuple[str, ...]
    parts: tuple[Part, ...]
    SERIES: ClassVar[tuple[str, ...]] = ("",)  # the names of the parts that it may have

    @abstractmethod
    def values(self, column: Column) -> Array:
        """The cells as floats, NaN where unknown."""

    def derived(self, values: Array, name: str) -> Array:
        """The series of the part with this name."""
        return np.isnan(values) if name == "blank" else values

    def series(self, column: Column) -> list[Array]:
        """One series for each part."""
        values = self.values(column)
        return [self.derived(values, part.name) for part in self.parts]

    def feature_names(self) -> list[str]:
        return [f"{self.name} ({part.name})" if part.name else self.name for part in self.parts]

    def finish(self, source: ValueCounts, target: ValueCounts) -> Self:
        """The same column with a part for each series that varies."""
        if source.blanks == source.rows:
            return self
        sides = (source.known(), target.known())
        parts = [_fit_part(name, *(np.sort(self.derived(known, name)) for known in sides)) for name in self.SERIES]
        if source.blanks or target.blanks >= MIN_TARGET_SUPPORT:
            parts.append(Part("blank", 0.0, 0.0, 1.0))
        return replace(self, parts=tuple(part for part in parts if part is not None))


@dataclass(frozen=True, eq=False)
class NumberColumn(Measured):
    unit: str = ""  # what follows the number in each cell, as in 63 kg
    # A spreadsheet holds 35% as 0.35, and exports it as 35%. Either is read on the scale of the source.
    percent: float = 1.0  # what 1% is worth: 0.01 where the source holds fractions
    # Where the source has % signs, a bare number is a fraction if that could be one of the source's per cents. If it
    # could be one as it stands too, it is refused.
    fractions_below: float = 0.0
    percents_from: float = np.inf

    def values(self, column: Column) -> Array:
        values = read_numbers(column, self.unknown, self.unit, self.percent)
        if not self.fractions_below:
            return values
        sizes = np.abs(values)
        is_fraction = (sizes > 0) & (sizes <= self.fractions_below)
        is_fraction[is_fraction] = ~matches(as_text(column.cells.filter(is_fraction)), ".*%.*")
        column.refuse_any(
            is_fraction & (sizes >= self.percents_from),
            "which may be a fraction or a per cent. Write the column with % signs, as the source has it.",
        )
        return np.where(is_fraction, values * 100, values)

    def with_percents(self, percents: Array) -> Self:
        """The column whose source has these numbers before % signs. Their range is widened, to give no row away."""
        sizes = np.abs(percents[np.abs(percents) > 0])
        if not len(sizes):
            return self
        largest = min(3 * sizes.max(), 100) if sizes.max() <= 100 else 2 * sizes.max()
        least = 10.0 ** np.floor(np.log10(sizes.min()))
        return replace(self, fractions_below=float(f"{largest / 100:.0g}"), percents_from=float(least))


@dataclass(frozen=True, eq=False)
class DateColumn(Measured):
    day_first: bool | None = None
    # The source's range, in days since 1970.
    earliest: float = -np.inf
    latest: float = np.inf
    SERIES = ("", "weekend", *map(", ".join, product(("season", "weekday", "hour"), ("sine", "cosine"))))

    def values(self, column: Column) -> Array:
        return read_dates(column, self.unknown, self.day_first)

    def series(self, column: Column) -> list[Array]:
        rows, moments = pd.factorize(self.values(column), use_na_sentinel=False)  # dates repeat, and sines are slow
        return [self.derived(moments, part.name)[rows] for part in self.parts]

    def derived(self, values: Array, name: str) -> Array:
        if name in ("", "blank"):
            return np.isnan(values) if name else self._within_range(values / DAY)
        cycle, _, wave = name.partition(", ")
        days = np.floor(values / DAY)
        turns = values / DAY - days if cycle == "hour" else days / 365.2425
        if cycle.startswith("week"):
            turns = (days + 3) % 7 / 7
        if cycle == "weekend":
            return np.where(np.isnan(days), np.nan, turns >= 5 / 7)  # the week starts on Monday
        return (np.sin if wave == "sine" else np.cos)(2 * np.pi * turns)

    def finish(self, source: ValueCounts, target: ValueCounts) -> Self:
        encoder = super().finish(source, target)
        if not encoder.parts:
            return encoder
        days = np.sort(source.known()) / DAY
        ends = min(max(END_ROWS, len(days) // 100), len(days) // 2)
        if days[0] == days[-1]:
            return replace(encoder, parts=tuple(part for part in encoder.parts if part.name == "blank"))
        # Over a few months the season only repeats the date, and would mislead for the rest of the year.
        has_seasons = encoder.parts[0].scale >= SEASONAL_SPREAD
        parts = tuple(part for part in encoder.parts if has_seasons or "season" not in part.name)
        return replace(encoder, parts=parts, earliest=float(days[:ends].mean()), latest=float(days[-ends:].mean()))

    def _within_range(self, days: Array) -> Array:
        """A trend is known only over the source's dates. Just outside them it keeps its level, and then fades."""
        if np.isinf(self.latest):
            return days
        half = (self.latest - self.earliest) / 2
        middle = self.earliest + half
        corners = [self.earliest - half, self.earliest, self.latest, self.latest + half]
        return np.interp(days, corners, [middle, self.earliest, self.latest, middle])


def usual_size(values: Array) -> float:
    """What nine in ten of the values that are not 0 stay within."""
    sizes = np.sort(np.abs(values[np.abs(values) > 0]))
    return float(sizes[len(sizes) * 9 // 10]) if len(sizes) else np.inf


def standardised(series: Sequence[Array] | Array, scales: Array) -> Array:
    """(parts, rows) features. `scales` has each part's fill, centre and scale."""
    fill, centre, scale = scales.T[:, :, None]
    block = np.array(series, dtype=np.float64)
    np.copyto(block, fill, where=np.isnan(block))
    block -= centre
    block /= scale
    flat = block.ravel()
    far = np.flatnonzero(np.abs(flat) > LINEAR_RANGE)
    flat[far] = np.copysign(LINEAR_RANGE + np.log1p(np.abs(flat[far]) - LINEAR_RANGE), flat[far])
    return block


def _fit_part(name: str, known: Array, others: Array) -> Part | None:
    """From sorted values of the source and of the target."""
    if known[0] < known[-1]:
        centre, scale = _centre_and_scale(known)
        # A blank is the mean, and so 0. No value is quite that, so trees can tell a blank even where it has no flag.
        centre += OFF_CENTRE * scale
        return Part(name, centre, centre, scale)
    # The source shows no scale. The target's will do, unless a few rows alone would set it.
    if (others != known[0]).sum() < MIN_TARGET_SUPPORT or others[0] == others[-1]:
        return None
    return Part(name, float(known[0]), float(known[0]), float(f"{_centre_and_scale(others)[1]:.1g}"))


def _centre_and_scale(ordered: Array) -> tuple[float, float]:
    low = ordered[len(ordered) // 4]
    high = ordered[3 * len(ordered) // 4]
    if low < high:
        ordered = ordered.clip(low - FENCE * (high - low), high + FENCE * (high - low))
    size = np.abs(ordered[[0, -1]]).max()  # squares of huge or tiny values would leave the range of floats
    return float((ordered / size).mean() * size), float((ordered / size).std() * size)
