"""Reading what the user gave, and parting the features from the label, domain and group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.encoding.features import ColumnOptions
from afield.encoding.labels import read_labels
from afield.errors import InputError
from afield.io.cells import is_unknown_name
from afield.io.frames import column_cells, is_path
from afield.io.options import Reading
from afield.io.reading import read_table
from afield.io.roles import (
    column_holding,
    column_names_in,
    copied_column,
    given_values,
    named_columns,
    role_values,
    warn_if_out_of_order,
)
from afield.io.table import Column, Table, match_columns
from afield.messages import note, warn
from afield.names import distinct_names, name_key, name_text
from afield.totals.totals import Totals

Reader = Callable[..., Table]  # as `read_table`


@dataclass(frozen=True, eq=False)
class Source:
    """The labelled rows."""

    tables: tuple[Table, ...]  # their feature columns only
    labels: Array
    domains: Array | None
    label: str | None  # the label column's name, if it has one
    people: Array | None = None  # each row's id, or None where it is blank

    def without(self, column: str | None) -> "Source":
        return replace(self, tables=tuple(table.without([column]) for table in self.tables))


@dataclass(frozen=True, eq=False)
class Target:
    table: Table  # without the label's column
    group: Array | None
    totals: Totals | None
    labels: Array | None  # only where the user asked for some to be read
    people: Array | None = None


def as_sources(source: Any) -> list[Any]:
    """One source, or a list of several, as a list. A list of rows is one source."""
    is_several = isinstance(source, list | tuple) and len(source) > 0
    is_several = is_several and all(is_path(each) or len(getattr(each, "shape", ())) == 2 for each in source)
    return list(source) if is_several else [source]


def read_source(
    source: Any,
    label: Any,
    *,
    domain: Any = None,
    id: Any = None,
    ignore: Sequence[Any] = (),
    not_features: Sequence[Any] = (),
    options: ColumnOptions | None = None,
    reading: Reading | None = None,
    read: Reader = read_table,
) -> Source:
    """Read one source or several, each then a domain. Columns in `ignore` must exist; those in `not_features` may."""
    options, given = options or ColumnOptions(), as_sources(source)
    names = [*column_names_in(label), *column_names_in(domain), *column_names_in(id), *ignore, *not_features]
    titles = ["the source"] if len(given) == 1 else [f"source {place + 1}" for place in range(len(given))]
    tables = [read(rows, title, names=names, reading=reading) for rows, title in zip(given, titles, strict=True)]
    _check_named([*ignore, *options.kinds, *options.unknown], tables)

    columns = _label_columns(label, tables)
    label_name = columns[0].name if isinstance(label, str | int) else _label_origin(label, columns[0], tables[0])
    warn_if_out_of_order(label, source, "label")
    warn_if_out_of_order(domain, source, "domain")
    warn_if_out_of_order(id, source, "id")
    labels, labelled = read_labels(columns, options.unknown_in(tables[0]).get(label_name or "", ()))
    roles = [label_name, *ignore, *not_features]
    for what, role in (("domain", domain), ("id", id)):
        if (match_columns(named_columns(role, tables[0]), [label_name or ""]) >= 0).any():
            raise InputError(f"{label_name!r} is the label, so it cannot also be the {what}.")
        roles += [*named_columns(role, tables[0]), copied_column(role, tables[0])]
    domains = _domains(domain, tables)
    people = None if id is None else _ids(id, tables)[labelled]
    kept = np.split(labelled, np.cumsum([len(table) for table in tables])[:-1])
    features = [table.without(roles).where(rows) for table, rows in zip(tables, kept, strict=True) if rows.any()]
    return Source(tuple(features), labels, None if domains is None else domains[labelled], label_name, people)


def read_target(
    target: Any,
    source: Source,
    *,
    id: Any = None,
    group: Any = None,
    totals: Any = None,
    target_labels: Any = None,
    reading: Reading | None = None,
    read: Reader = read_table,
) -> Target:
    """Read the target's rows and totals. A column that is named as the label is dropped unread."""
    unread = [] if source.label is None else [source.label]
    names = [*source.tables[0].names, *column_names_in(group), *column_names_in(id)]
    table = read(target, "the target", names=names, unread=unread, reading=reading)
    known = None if target_labels is None else _known_labels(role_values(target_labels, table, "target_labels"))
    group_columns = named_columns(group, table)
    if (match_columns(group_columns, unread) >= 0).any():
        raise InputError(
            f"{source.label!r} is the label, which is never read in the target, so it cannot be the group."
        )
    if unread and match_columns([*names, *unread], table.names)[-1] >= 0:  # and not a feature whose name is alike
        table = table.without(unread)
    groups = None if group is None else role_values(group, table, "group")
    warn_if_out_of_order(group, target, "group")
    if totals is not None:
        from afield.totals.reading import read_totals

        classes = sorted(set(source.labels.tolist()))
        reading = replace(reading or Reading(), header=True)
        totals = read_totals(totals, group_columns=group_columns, classes=classes, label=source.label, reading=reading)
    has_ids = bool(column_names_in(id)) and (table.positions(column_names_in(id)) >= 0).all()
    if id is not None and not has_ids:
        note("The target has no id column, so afield cannot tell which of its rows are one person's.")
    return Target(table, groups, totals, known, _ids(id, [table]) if has_ids else None)


def _check_named(names: Sequence[Any], tables: Sequence[Table]) -> None:
    """Refuse an option for a column that no source has: it is probably misspelt."""
    found = np.any([match_columns(names, table.names) >= 0 for table in tables], axis=0)
    tables[0].require([name for name, is_found in zip(names, found, strict=True) if not is_found])


def _label_columns(label: Any, tables: Sequence[Table]) -> list[Column]:
    if isinstance(label, str | int):
        remedy = "If the file has no header, use --no-header."
        return [table.column_at(table.require([label], remedy * table.untyped)[0]) for table in tables]
    values = given_values(label, sum(map(len, tables)), "label")
    return [Column("label", column_cells(values), replace(tables[0], untyped=False))]


def _label_origin(label: Any, given: Column, table: Table) -> str | None:
    """The column that labels given as values were taken from. Left among the features, it would be all the model."""
    if name := copied_column(label, table):
        return name
    if name := column_holding(given.cells, table):
        warn(f"The column {name!r} holds the very labels given, which gives the label away, so it is no feature.")
    return name


def _domains(domain: Any, tables: Sequence[Table]) -> Array | None:
    if named_columns(domain, tables[0]):
        return _one_spelling(np.concatenate([role_values(domain, table, "domain") for table in tables]))
    if domain is not None:
        return _one_spelling(given_values(domain, sum(map(len, tables)), "domain"))
    if len(tables) == 1:
        return None
    names = [Path(table.title).name for table in tables]
    names = names if len(set(names)) == len(names) else [table.title for table in tables]
    return np.repeat(np.array(names, dtype=object), [len(table) for table in tables])


def _ids(id: Any, tables: Sequence[Table]) -> Array:
    """As text, so that a file's "7" is a frame's 7."""
    if named_columns(id, tables[0]):
        values = np.concatenate([role_values(id, table, "id") for table in tables])
    else:
        values = given_values(id, sum(map(len, tables)), "id")
    codes, distinct = distinct_names(values)
    return np.array([name_text(name) or None for name in [*distinct, None]], dtype=object)[codes]


def _one_spelling(domains: Array) -> Array:
    """Domains as text, each in the first of its spellings, and with a name for the rows that have none."""
    codes, distinct = distinct_names(domains)
    first: dict[str, str] = {}
    names = [first.setdefault(name_key(name), name_text(name) or "(none)") for name in [*distinct, None]]
    return np.array(names, dtype=object)[codes]


def _known_labels(values: Array) -> Array:
    codes, distinct = distinct_names(values)
    known = values.astype(object)
    known[np.append(is_unknown_name(distinct), True)[codes]] = None
    return known
