"""Fitting an encoding: settle the columns' kinds on a sample, count every row, and finish from the counts.

The counts of a table's parts add up exactly, so a table on a cluster gives the encoding that it would in memory.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.encoding.columns.category import CategoryColumn
from afield.encoding.columns.measured import (
    MIN_TARGET_SUPPORT,
    NO_VALUES,
    Measured,
    NumberColumn,
    ValueCounts,
    scaling_ranks,
)
from afield.encoding.columns.text import TextColumn
from afield.encoding.columns.vocabulary import COMMON, MANY_ROWS_EACH, NO_TERMS, ONE_ROW_EACH, Threshold
from afield.encoding.counted import for_means, one_row_each
from afield.encoding.encoding import ColumnEncoder, Encoding, MatrixEncoding, TableEncoding, table_matrix
from afield.encoding.kinds import KINDS, SourceColumn, column_encoder
from afield.encoding.matrices import HISTOGRAM_COLUMNS, NO_HISTOGRAM, is_histogram, is_wide_and_sparse
from afield.encoding.people import SourceSample
from afield.errors import InputError, listing
from afield.io.cells import distinct_values
from afield.io.table import Column, Table
from afield.messages import note
from afield.names import name_key, name_text
from afield.numerics.matrices import filled_rows

LARGE_ENTRIES = 2**23  # past this, features are single precision
MERGED_PARTS = 16  # so many parts' counts are merged at once, which is quicker than one by one
WITHHELD_SHARE = 0.25  # of a column's filled cells


@dataclass(frozen=True)
class ColumnOptions:
    """What the user says of columns, by name."""

    kinds: Mapping[Any, str] = field(default_factory=dict)
    unknown: Mapping[Any, Any] = field(default_factory=dict)  # a code, or several, that mean unknown
    histogram: bool | None = None  # whether all are numbers in one unit; None leaves it to their values

    def __post_init__(self) -> None:
        if not isinstance(self.kinds, Mapping) or not isinstance(self.unknown, Mapping):
            raise InputError("kinds and unknown map columns to values, as in kinds={'zip': 'category'}.")
        if wrong := [kind for kind in self.kinds.values() if kind not in KINDS]:
            raise InputError(f"There is no kind of column {listing(wrong)}. Choose from {', '.join(KINDS)}.")

    def kinds_in(self, table: Table) -> dict[str, str]:
        return _by_own_name(self.kinds, table)

    def unknown_in(self, table: Table) -> dict[str, tuple[str, ...]]:
        return {
            name: tuple(map(name_text, codes if isinstance(codes, list | tuple | set) else [codes]))
            for name, codes in _by_own_name(self.unknown, table).items()
        }


@dataclass(frozen=True, eq=False)
class RowRoles:
    """What is known of the rows beside their features. It tells which values point to people."""

    labels: Array | None = None  # of the sources, laid end to end
    people: Array | None = None  # likewise, as codes from 0
    target_people: Array | None = None
    target_weights: Array | None = None
    target_groups: Sequence[Array] = ()  # each row's group, in each grouping


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A column that may become features."""

    encoder: ColumnEncoder
    sample: Column  # of the first source
    threshold: Threshold  # for its words or categories


def fit_encoding(
    sources: Sequence[Table],
    target: Table | None = None,
    options: ColumnOptions | None = None,
    roles: RowRoles | None = None,
    may_be_empty: bool = False,
) -> Encoding:
    """The encoding of the sources' columns, to which the target adds its common words and categories.

    With no source, it is that of the target's columns.
    """
    roles = roles or RowRoles()
    has_source = bool(sources)
    weights = None if has_source else roles.target_weights
    if not has_source and target is not None:
        if weights is not None and roles.target_people is None:
            people = one_row_each(target, weights, roles.target_groups)
            weights = weights if people is target else None
            target = people
        sources = [target]
        target = None
        roles = RowRoles(people=roles.target_people)
    if any(table.matrix is not None for table in sources):
        return _fit_matrix(sources, target)
    candidates, identifiers = _settle_kinds(sources, target, options or ColumnOptions(), roles)
    encoders = [candidate.encoder for candidate in candidates]
    in_source = _count(encoders, sources, roles.people)
    if weights is not None:
        numbers = [encoder for encoder in encoders if isinstance(encoder, NumberColumn)]
        table = sources[0].select(sources[0].require(encoder.name for encoder in numbers))
        in_source |= _count(numbers, [for_means(table, weights)], None)
    # A column that is empty in the sources is not read in the target.
    filled = [encoder for encoder in encoders if not isinstance(encoder, Measured) or len(in_source[encoder].sample)]
    in_target = {} if target is None else _count(filled, [target], roles.target_people)

    finished: list[ColumnEncoder] = []
    for encoder, candidate in zip(encoders, candidates, strict=True):
        if isinstance(encoder, Measured):
            finished.append(encoder.finish(in_source[encoder], in_target.get(encoder, NO_VALUES)))
        elif isinstance(encoder, TextColumn) and not has_source:  # the target's rare words are never kept
            finished.append(encoder.finish(NO_TERMS, in_source[encoder], candidate.threshold))
        else:
            finished.append(encoder.finish(in_source[encoder], in_target.get(encoder, NO_TERMS), candidate.threshold))
    personal = [
        encoder.name for each, encoder in zip(candidates, finished, strict=True) if _is_mostly_withheld(each, encoder)
    ]
    constant = [encoder.name for encoder in finished if not encoder.feature_names() and encoder.name not in personal]
    _note_left_out(identifiers, personal, constant, "the source" if has_source else "the target")
    encoders = [encoder for encoder in finished if encoder.feature_names()]
    if not encoders and not may_be_empty:
        names = sorted([*identifiers, *personal, *constant], key=name_key)
        left_out = f" Identifiers and columns that never vary do not count: {listing(names)}." if names else ""
        left_out += " Nor do values that may point to people: see --id and --kind." if personal else ""
        raise InputError(f"There is no column to learn from in {sources[0].title}.{left_out}")
    rows = sum(map(len, sources)) + len(target or ())
    return _table_encoding(encoders, candidates, rows, None if options is None else options.histogram)


def _settle_kinds(
    sources: Sequence[Table], target: Table | None, options: ColumnOptions, roles: RowRoles
) -> tuple[list[_Candidate], list[str]]:
    """The columns that may become features, and the names of the identifiers."""
    sources = [table.without(set(table.ignored) - set(options.kinds_in(table))) for table in sources]
    first = sources[0]
    for table in sources[1:]:
        first.require(table.names, f"But {table.title} has it. Leave it out with --ignore.")
    # In order of name, so that the order of a file's columns does not change the model.
    names = sorted(first.names, key=name_key)
    places = [table.require(names, f"But {first.title} has it. Leave it out with --ignore.") for table in sources]
    if target is not None and target.matrix is not None:
        raise InputError(f"The source is a table, whose columns match by name, but {target.title} is an array.")
    target_places = np.full(len(names), -1) if target is None else target.positions(names)
    kinds = options.kinds_in(first)
    unknown = options.unknown_in(first)
    sample = SourceSample(sources, roles.labels)
    has_ids = roles.people is not None and (target is None or roles.target_people is not None)
    candidates = []
    identifiers = []
    for name, target_place, *own in zip(names, target_places, *places, strict=True):
        column = SourceColumn(sources, own)
        encoder = column_encoder(column, kinds.get(name), unknown.get(name, ()))
        if encoder is None or (isinstance(encoder, Measured) and name not in kinds and sample.numbers_people(column)):
            identifiers.append(name)
            continue
        threshold = ONE_ROW_EACH
        if not (has_ids or isinstance(encoder, Measured) or kinds.get(name) == "category"):
            in_target = None if target is None or target_place < 0 else target.sample.column_at(target_place)
            threshold = COMMON if sample.names_people(encoder, column, in_target) else MANY_ROWS_EACH
        candidates.append(_Candidate(encoder, column.samples[0], threshold))
    return candidates, identifiers


def _count(
    encoders: Sequence[ColumnEncoder], tables: Sequence[Table], people: Array | None
) -> dict[ColumnEncoder, Any]:
    """Each encoder's counts over the tables laid end to end, if they have its column."""
    total = sum(map(len, tables))
    counts: dict[ColumnEncoder, list[Any]] = defaultdict(list)
    for table, start in zip(tables, accumulate(map(len, tables), initial=0), strict=False):
        places = table.positions(encoder.name for encoder in encoders)
        own = [encoder for encoder, place in zip(encoders, places, strict=True) if place >= 0]

        def beside(rows: Array, start: int = start) -> tuple[int, Array | None]:
            return start + int(rows[0]), None if people is None else people[start + rows]

        count = partial(_count_part, own, total)
        for part in table.select(places[places >= 0]).map(count, f"Counting in {table.title}", beside) if own else ():
            for encoder, found in zip(own, part, strict=True):
                counts[encoder].append(found)
                if len(counts[encoder]) == MERGED_PARTS:
                    counts[encoder] = [_merged(counts[encoder])]
    return {encoder: _merged(parts) for encoder, parts in counts.items()}


def _merged(parts: list[Any]) -> Any:
    return ValueCounts.merged(parts) if isinstance(parts[0], ValueCounts) and parts[1:] else reduce(add, parts)


def _count_part(
    encoders: Sequence[ColumnEncoder], total: int, part: Table, beside: tuple[int, Array | None]
) -> list[Any]:
    start, people = beside
    ranks = scaling_ranks(start, len(part), total)
    return [
        ValueCounts.of(encoder.values(column), ranks)
        if isinstance(encoder, Measured)
        else encoder.count(column, people)
        for encoder, column in zip(encoders, map(part.column_at, range(len(encoders))), strict=True)
    ]


def _is_mostly_withheld(candidate: _Candidate, encoder: ColumnEncoder) -> bool:
    """Whether so many of the column's values may point to people that the user should hear of it."""
    if not isinstance(encoder, CategoryColumn):
        return candidate.threshold == COMMON
    rows, values = distinct_values(candidate.sample.cells)
    keys = encoder.keys(values)
    is_filled = np.array([key != "" for key in keys])[rows]
    return len(set(keys)) > 1 and bool(np.mean(encoder.codes(candidate.sample)[is_filled] < 0) > WITHHELD_SHARE)


def _note_left_out(identifiers: Sequence[str], personal: Sequence[str], constant: Sequence[str], where: str) -> None:
    if identifiers:
        note(f"Left out as identifiers: {listing(identifiers)}. To use one, give its kind with --kind COLUMN=KIND.")
    if personal:
        note(
            f"Many values of {listing(personal)} may each point to one person or a few, and are left out. Say whose "
            "each row is with --id COLUMN; or if a column's categories are not people, give --kind COLUMN=category."
        )
    if constant:
        note(f"Left out, as they are empty or never vary in {where}: {listing(constant)}.")


def _table_encoding(
    encoders: Sequence[ColumnEncoder], candidates: Sequence[_Candidate], rows: int, histogram: bool | None
) -> TableEncoding:
    measured: tuple[Measured, ...] = tuple(encoder for encoder in encoders if isinstance(encoder, Measured))
    categories = tuple(encoder for encoder in encoders if isinstance(encoder, CategoryColumn))
    texts = tuple(encoder for encoder in encoders if isinstance(encoder, TextColumn))
    are_numbers = len(encoders) == len(measured) > 0 and all(
        [p.name for p in encoder.parts] == [""] for encoder in measured
    )
    if histogram and encoders and not are_numbers:
        raise InputError(NO_HISTOGRAM)
    if histogram is None and are_numbers and len(measured) >= HISTOGRAM_COLUMNS:
        samples = {each.encoder.name: each.sample for each in candidates}
        histogram = is_histogram(
            np.nan_to_num(np.column_stack([encoder.values(samples[encoder.name]) for encoder in measured]))
        )
    histogram = bool(histogram and are_numbers)
    if histogram:
        measured = _in_one_unit(measured)
    parts = sum(len(encoder.parts) for encoder in measured)
    width = parts + sum(len(encoder.levels) for encoder in categories)
    sparse = bool(texts) or is_wide_and_sparse(width, parts + len(categories))
    is_large = not sparse and rows * width > LARGE_ENTRIES
    return TableEncoding(measured, categories, texts, sparse, "float32" if is_large else "float64", histogram)


def _in_one_unit(measured: tuple[Measured, ...]) -> tuple[Measured, ...]:
    """Columns of counts or pixels keep their zeros and proportions, as they do in an array."""
    scale = 4 * max(encoder.parts[0].scale for encoder in measured)  # so wide that next to nothing is squashed
    return tuple(replace(encoder, parts=(replace(encoder.parts[0], centre=0.0, scale=scale),)) for encoder in measured)


def _fit_matrix(sources: Sequence[Table], target: Table | None) -> MatrixEncoding:
    """Drop the columns that no source row and hardly any target row uses."""
    sized = [*sources, *([target] if target is not None and target.open_ended and sources[0].open_ended else [])]
    width = max(table.matrix.shape[1] for table in sized if table.matrix is not None)
    used = np.zeros(width, dtype=bool)
    for table in sources:
        used |= filled_rows(table_matrix(table, width), 1) > 0
    if used.all() or not used.any():
        return MatrixEncoding(width)
    in_target = np.zeros(width) if target is None else filled_rows(table_matrix(target, width), MIN_TARGET_SUPPORT)
    kept = used | (in_target >= MIN_TARGET_SUPPORT)
    # Dropping columns copies the rows, which is not worth it for a large array where they hold nothing at all.
    is_large = any(isinstance(table.matrix, np.ndarray) and table.matrix.size > LARGE_ENTRIES for table in sources)
    keeps_all = kept.all() or (is_large and not in_target[~kept].any())
    return MatrixEncoding(width, None if keeps_all else np.flatnonzero(kept))


def _by_own_name(by_name: Mapping[Any, Any], table: Table) -> dict[str, Any]:
    found = zip(table.positions(by_name), by_name.values(), strict=True)
    return {table.names[position]: value for position, value in found if position >= 0}
