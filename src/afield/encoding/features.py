"""Fitting an encoding to the sources and the target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from afield.arrays import Array, Matrix
from afield.encoding.columns.category import CategoryColumn
from afield.encoding.columns.measured import Measured, NumberColumn
from afield.encoding.columns.text import TextColumn
from afield.encoding.columns.vocabulary import COMMON, MANY_ROWS_EACH, ONE_ROW_EACH, Threshold, merged
from afield.encoding.encoding import Encoding, MatrixEncoding, TableEncoding, table_matrix
from afield.encoding.kinds import KINDS, Form, column_form, telling_cells
from afield.encoding.people import SourceSample
from afield.errors import InputError, listing
from afield.io.limits import FEWEST_TARGET_ROWS
from afield.io.roles import distinct_values
from afield.io.table import Column, Table
from afield.messages import note
from afield.names import name_key, name_text
from afield.numerics.matrices import batches, is_sparse
from afield.problem.rows import HISTOGRAM_COLUMNS, is_histogram, is_wide_and_sparse

LARGE_ENTRIES = 2**23  # past this, features are single precision
WITHHELD_SHARE = 0.25  # of a column's filled cells


@dataclass(frozen=True)
class ColumnOptions:
    """What the user says of columns, by name."""

    kinds: Mapping[Any, str] = field(default_factory=dict)
    unknown: Mapping[Any, Any] = field(default_factory=dict)  # a code, or several, that mean unknown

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

    def people_in(self, sources: Sequence[Table]) -> list[Array | None]:
        if self.people is None:
            return [None] * len(sources)
        return list(np.split(self.people, np.cumsum([len(table) for table in sources])[:-1]))


@dataclass(frozen=True, eq=False)
class Unfitted:
    """A form, with its column in each source and in the target."""

    form: Form
    sources: Sequence[Column]
    target: Column | None
    threshold: Threshold  # for its words or categories


def fit_each(columns: Sequence[Unfitted], roles: RowRoles) -> list[Form]:
    fitted: list[Form] = []
    for column in columns:
        form = column.form
        if isinstance(form, Measured):
            fitted.append(form.fitted(column.sources, column.target))
            continue
        people = roles.people_in([source.table for source in column.sources])
        source = merged(list(map(form.count, column.sources, people)))
        target = merged([]) if column.target is None else form.count(column.target, roles.target_people)
        fitted.append(form.fitted_to(source, target, column.threshold))
    return fitted


def fit_encoding(
    sources: Sequence[Table],
    target: Table | None = None,
    options: ColumnOptions | None = None,
    roles: RowRoles | None = None,
    fit: Callable[[Sequence[Unfitted], RowRoles], list[Form]] = fit_each,
) -> Encoding:
    """The encoding of every column of the sources. The target adds its common words and categories."""
    if any(table.matrix is not None for table in sources):
        return _fit_matrix(sources, target)
    roles = roles or RowRoles()
    unfitted, identifiers = _settle_kinds(sources, target, options or ColumnOptions(), roles)
    fitted = fit(unfitted, roles)
    personal = [form.name for column, form in zip(unfitted, fitted, strict=True) if _is_mostly_withheld(column, form)]
    forms = _varying(fitted, identifiers, personal, sources[0].title)
    measured: tuple[Measured, ...] = tuple(form for form in forms if isinstance(form, Measured))
    if len(measured) == len(forms):
        measured = _in_one_unit(measured, unfitted)
    categories = tuple(form for form in forms if isinstance(form, CategoryColumn))
    texts = tuple(form for form in forms if isinstance(form, TextColumn))
    parts = sum(len(form.parts) for form in measured)
    width = parts + sum(len(form.levels) for form in categories)
    sparse = bool(texts) or is_wide_and_sparse(width, parts + len(categories))
    rows = sum(map(len, sources)) + (0 if target is None else len(target))
    is_large = not sparse and rows * width > LARGE_ENTRIES
    return TableEncoding(measured, categories, texts, sparse, "float32" if is_large else "float64")


def _settle_kinds(
    sources: Sequence[Table], target: Table | None, options: ColumnOptions, roles: RowRoles
) -> tuple[list[Unfitted], list[str]]:
    """The columns that may become features, and the names of the identifiers."""
    sources = [table.without(set(table.bystanders) - set(options.kinds_in(table))) for table in sources]
    first = sources[0]
    for table in sources[1:]:
        first.require(table.names, f"But {table.title} has it. Leave it out with --ignore.")
    # In order of name, so that the order of a file's columns does not change the model.
    names = sorted(first.names, key=name_key)
    places = [table.require(names, f"But {first.title} has it. Leave it out with --ignore.") for table in sources]
    if target is not None and target.matrix is not None:
        raise InputError(f"The source is a table, whose columns match by name, but {target.title} is an array.")
    target_places = np.full(len(names), -1) if target is None else target.positions(names)
    kinds, unknown = options.kinds_in(first), options.unknown_in(first)
    sample = SourceSample(sources, roles.labels)
    has_ids = roles.people is not None and (target is None or roles.target_people is not None)
    unfitted, identifiers = [], []
    for place, name in enumerate(names):
        columns = [table.column_at(positions[place]) for table, positions in zip(sources, places, strict=True)]
        form = column_form(columns, kinds.get(name), unknown.get(name, ()))
        if form is None or (isinstance(form, NumberColumn) and name not in kinds and sample.numbers_people(columns)):
            identifiers.append(name)
            continue
        in_target = None if target is None or target_places[place] < 0 else target.column_at(target_places[place])
        if has_ids or isinstance(form, Measured) or kinds.get(name) == "category":
            threshold = ONE_ROW_EACH
        else:
            threshold = COMMON if sample.names_people(form, columns, in_target) else MANY_ROWS_EACH
        unfitted.append(Unfitted(form, columns, in_target, threshold))
    return unfitted, identifiers


def _is_mostly_withheld(column: Unfitted, form: Form) -> bool:
    """Whether so many of the column's values may point to people that the user should hear of it."""
    if not isinstance(form, CategoryColumn):
        return column.threshold == COMMON
    sample = replace(column.sources[0], cells=telling_cells(column.sources[0].cells))
    rows, values = distinct_values(sample.cells)
    keys = form.keys(values)
    if len(set(keys)) == 1:  # it never varies
        return False
    is_filled = np.array([key != "" for key in keys])[rows]
    return bool(np.mean(form.codes(sample)[is_filled] < 0) > WITHHELD_SHARE)


def _varying(fitted: Sequence[Form], identifiers: Sequence[str], personal: Sequence[str], title: str) -> list[Form]:
    """The forms that have features, with notes on the columns that are left out."""
    forms, constant = [], []
    for form in fitted:
        if form.feature_names():
            forms.append(form)
        elif form.name not in personal:
            constant.append(form.name)
    if identifiers:
        note(f"Left out as identifiers: {listing(identifiers)}. To use one, give its kind with --kind COLUMN=KIND.")
    if personal:
        note(
            f"Many values of {listing(personal)} may each point to one person or a few, and are left out. Say whose "
            "each row is with --id COLUMN; or if a column's categories are not people, give --kind COLUMN=category."
        )
    if constant:
        note(f"Left out, as they are empty or never vary in the source: {listing(constant)}.")
    if not forms:
        names = sorted([*identifiers, *personal, *constant], key=name_key)
        left_out = f" Identifiers and columns that never vary do not count: {listing(names)}." if names else ""
        left_out += " Nor do values that may point to people: see --id and --kind." if personal else ""
        raise InputError(f"There is no column to learn from in {title}.{left_out}")
    return forms


def _in_one_unit(measured: tuple[Measured, ...], unfitted: Sequence[Unfitted]) -> tuple[Measured, ...]:
    """Columns of counts or pixels keep their zeros and proportions, as they do in an array. Others are unchanged."""
    if len(measured) < HISTOGRAM_COLUMNS or any([part.name for part in form.parts] != [""] for form in measured):
        return measured
    columns = {column.form.name: column.sources[0] for column in unfitted}
    samples = [replace(columns[form.name], cells=telling_cells(columns[form.name].cells)) for form in measured]
    values = np.column_stack([form.values(sample) for form, sample in zip(measured, samples, strict=True)])
    if not is_histogram(np.nan_to_num(values)):
        return measured
    scale = 4 * max(form.parts[0].scale for form in measured)  # so wide that next to nothing is squashed
    return tuple(replace(form, parts=(replace(form.parts[0], centre=0.0, scale=scale),)) for form in measured)


def _fit_matrix(sources: Sequence[Table], target: Table | None) -> MatrixEncoding:
    """Drop the columns that no source row and hardly any target row uses."""
    sized = [*sources, *([target] if target is not None and target.open_ended and sources[0].open_ended else [])]
    width = max(table.matrix.shape[1] for table in sized if table.matrix is not None)
    used = np.zeros(width, dtype=bool)
    for table in sources:
        used |= _filled_rows(table_matrix(table, width), 1) > 0
    if used.all() or not used.any():
        return MatrixEncoding(width)
    in_target = np.zeros(width) if target is None else _filled_rows(table_matrix(target, width), FEWEST_TARGET_ROWS)
    kept = used | (in_target >= FEWEST_TARGET_ROWS)
    # Dropping columns copies the rows, which is not worth it for a large array where they hold nothing at all.
    is_large = any(isinstance(table.matrix, np.ndarray) and table.matrix.size > LARGE_ENTRIES for table in sources)
    keeps_all = kept.all() or (is_large and not in_target[~kept].any())
    return MatrixEncoding(width, None if keeps_all else np.flatnonzero(kept))


def _filled_rows(X: Matrix, enough: int) -> Array:
    """How many rows are not zero in each column. Counting stops once every column has `enough`."""
    if is_sparse(X):
        X = X if X.has_canonical_format else X.tocoo().tocsr()
        return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    counts = np.zeros(X.shape[1], dtype=np.intp)
    for part in batches(*X.shape):
        counts += np.count_nonzero(X[part], axis=0)
        if (counts >= enough).all():
            break
    return counts


def _by_own_name(by_name: Mapping[Any, Any], table: Table) -> dict[str, Any]:
    found = zip(table.positions(by_name), by_name.values(), strict=True)
    return {table.names[position]: value for position, value in found if position >= 0}
