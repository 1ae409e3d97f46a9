"""Reading what the user gave, and parting the features from the columns that have other roles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.encoding.features import ColumnOptions
from afield.encoding.labels import read_labels
from afield.encoding.scores import with_frame
from afield.errors import InputError
from afield.fitting.bases import Base
from afield.fitting.label_columns import counted_columns, may_be_label
from afield.io.cells import is_unknown_name
from afield.io.frames import column_cells
from afield.io.options import Reading
from afield.io.reading import as_several, read_stacked, read_table
from afield.io.table import Column, Table, match_columns
from afield.messages import note, warn
from afield.names import distinct_names, name_key, name_text
from afield.problem.classes import named_by_user, typed_names, with_opposite
from afield.problem.roles import (
    column_holding,
    column_names_in,
    copied_column,
    given_values,
    group_columns,
    has_column,
    named_columns,
    read_weights,
    role_values,
    warn_if_out_of_order,
)
from afield.totals.groupings import Grouping
from afield.totals.reading import read_groupings

Reader = Callable[..., Table]  # as `read_table`


@dataclass(frozen=True, eq=False)
class Source:
    """The labelled rows, if there are any."""

    tables: tuple[Table, ...]  # their feature columns only
    labels: Array
    domains: Array | None
    label: str | None  # the label column's name, if it has one
    people: Array | None = None  # each row's id, or None where it is blank
    weights: Array | None = None  # all positive, with a mean of 1
    columns: Sequence[str] = ()  # all that it came with

    def without(self, column: str | None) -> "Source":
        return replace(self, tables=tuple(table.without([column]) for table in self.tables))


@dataclass(frozen=True, eq=False)
class Target:
    table: Table  # without the label's column
    groupings: Sequence[Grouping] | None = None
    weights: Array | None = None
    labels: Array | None = None  # only where the user asked for some to be read; None where unknown
    people: Array | None = None
    not_features: Sequence[Any] = ()  # its columns that have another role
    own_columns: Sequence[str] = ()  # those that the source lacks, and that may be learnt from


def no_source(label: Any) -> Source:
    return Source((), np.empty(0, dtype=object), None, None if label is None else name_text(label))


def read_source(
    source: Any,
    label: Any,
    *,
    domain: Any = None,
    id: Any = None,
    weight: Any = None,
    ignore: Sequence[Any] = (),
    not_features: Sequence[Any] = (),
    options: ColumnOptions | None = None,
    reading: Reading | None = None,
    read: Reader = read_table,
    has_target: bool = False,
) -> Source:
    """Read one source or several, each then a domain. Columns in `ignore` must exist; those in `not_features` may."""
    options = options or ColumnOptions()
    given = as_several(source)
    names = [*column_names_in(label), *column_names_in(domain), *column_names_in(id), *ignore, *not_features]
    names += column_names_in(weight)
    titles = ["the source"] if len(given) == 1 else [f"source {place + 1}" for place in range(len(given))]
    tables = [read(rows, title, names=names, reading=reading) for rows, title in zip(given, titles, strict=True)]
    own = [name for table in tables for name in table.names]
    if not has_target:  # whose own columns the options may name
        _check_named([*ignore, *options.kinds, *options.unknown], tables[0], own)

    columns = _label_columns(label, tables)
    label_name = columns[0].name if isinstance(label, str | int) else _label_origin(label, columns[0], tables[0])
    warn_if_out_of_order(label, source, "label")
    warn_if_out_of_order(domain, source, "domain")
    warn_if_out_of_order(id, source, "id")
    labels, labelled = read_labels(columns, options.unknown_in(tables[0]).get(label_name or "", ()))
    roles = [label_name, *ignore, *not_features]
    for what, role in (("domain", domain), ("id", id), ("weight", weight)):
        if (match_columns(named_columns(role, tables[0]), [label_name or ""]) >= 0).any():
            raise InputError(f"{label_name!r} is the label, so it cannot also be the {what}.")
        roles += [*named_columns(role, tables[0]), copied_column(role, tables[0])]
    domains = _domains(domain, tables)
    weights = _source_weights(weight, tables, labelled)
    if weights is not None:
        labelled[labelled] = weights > 0
        labels = labels[weights > 0]
        weights = weights[weights > 0] / weights[weights > 0].mean()
    people = None if id is None else _ids(id, tables)[labelled]
    kept = np.split(labelled, np.cumsum([len(table) for table in tables])[:-1])
    features = [table.without(roles).where(rows) for table, rows in zip(tables, kept, strict=True) if rows.any()]
    domains = None if domains is None else domains[labelled]
    return Source(tuple(features), labels, domains, label_name, people, weights, own)


def read_target(
    target: Any,
    source: Source,
    *,
    base: Base | None = None,
    id: Any = None,
    group: Any = None,
    totals: Any = None,
    target_labels: Any = None,
    weight: Any = None,
    ignore: Sequence[Any] = (),
    options: ColumnOptions | None = None,
    reading: Reading | None = None,
    read: Reader = read_stacked,
) -> Target:
    """Read the target's rows, and all that is known of them. A column that is named as the label is dropped unread."""
    options = options or ColumnOptions()
    unread = [] if source.label is None else [source.label]
    roles = {"group": group, "id": id, "weight": weight, "target_labels": target_labels}
    names = [*(source.tables[0].names if source.tables else ignore), *(base.columns if base else ())]
    names += [name for role in roles.values() for name in column_names_in(role)]
    table = read(target, "the target", names=names, unread=unread, reading=reading)
    if base is not None and base.classifier is not None:
        table = with_frame(table, as_several(target))
    _check_named([*ignore, *options.kinds, *options.unknown], table, [*source.columns, *table.names])
    not_features = [*ignore, *(base.scores.values() if base else ())]
    for what, role in roles.items():
        if what != "target_labels" and (match_columns(named_columns(role, table), unread) >= 0).any():
            raise InputError(
                f"{source.label!r} is the label, which is never read in the target, so it cannot be the {what}."
            )
        if what != "id" or not source.tables:
            warn_if_out_of_order(role, target, what)
        not_features += [*named_columns(role, table), copied_column(role, table)]
    known = None if target_labels is None else _known_labels(target_labels, table, options)
    if known is not None and not column_names_in(target_labels):
        not_features.append(column_holding(column_cells(known), table))
    others = [name for name in names if name not in column_names_in(target_labels)]
    if unread and match_columns([*others, *unread], table.names)[-1] >= 0:  # and not a feature whose name is alike
        table = table.without(unread)

    is_source_weight = source.weights is not None and not has_column(weight, table)
    weights = None if weight is None or (is_source_weight and column_names_in(weight)) else read_weights(weight, table)
    columns = {} if group is None else group_columns(group, table)
    if weights is not None and not weights.any():
        raise InputError("Every target row's weight is zero, so the target has nobody in it.")
    classes = sorted(set(source.labels.tolist())) or with_opposite(
        named_by_user(list(base.scores) if base else [], known)
    )
    if base is not None and base.classes is not None:
        classes = base.classes.tolist()
    groupings = read_groupings(columns, totals, classes, source.label, reading, weights)
    not_features = [name for name in not_features if name is not None]
    own_columns = []
    if base is None or base.contents is None:
        rest = table.without([*not_features, *source.columns])
        if source.tables and (groupings or known is not None):
            names = rest.without(rest.ignored).names
            own_columns = [name for name in names if not may_be_label(rest, name, classes, groupings, weights)]
        elif groupings:
            not_features += counted_columns(rest, groupings[0], weights)
    has_ids = has_column(id, table) or (id is not None and not source.tables)
    if isinstance(id, list | tuple) and column_names_in(id):
        has_ids |= all(has_column(name, table) for name in id)
    if id is not None and not has_ids:
        note("The target has no id column, so afield cannot tell which of its rows are one person's.")
    people = _ids(id, [table]) if has_ids else None
    return Target(table, groupings, weights, known, people, not_features, own_columns)


def _source_weights(weight: Any, tables: Sequence[Table], labelled: Array) -> Array | None:
    """The labelled rows' weights. A column that no source has is the target's."""
    if weight is None or (column_names_in(weight) and not any(has_column(weight, table) for table in tables)):
        return None
    edges = np.cumsum([len(table) for table in tables])[:-1]
    given = None if column_names_in(weight) else np.split(given_values(weight, len(labelled), "weight"), edges)
    parts = [
        read_weights(weight if given is None else given[place][rows], table.where(rows))
        for place, (table, rows) in enumerate(zip(tables, np.split(labelled, edges), strict=True))
        if rows.any()
    ]
    weights = np.concatenate(parts)
    if not weights.any():
        raise InputError("Every source row's weight is zero, so there is nothing to learn from.")
    return weights


def _check_named(names: Sequence[Any], table: Table, columns: Sequence[str]) -> None:
    """Refuse an option for a column that no table has: it is probably misspelt."""
    table.require([name for name in names if match_columns([name], columns)[0] < 0])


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


def _known_labels(target_labels: Any, table: Table, options: ColumnOptions) -> Array:
    codes, distinct = distinct_names(role_values(target_labels, table, "target_labels"))
    columns = named_columns(target_labels, table)
    unknown = options.unknown_in(table).get(table.column(columns[0]).name, ()) if columns else ()
    is_known = ~is_unknown_name(distinct, unknown)
    known = [name for name, flag in zip(distinct, is_known, strict=True) if flag]
    if not known:
        note("No target row has a label.")
    names = np.full(len(distinct) + 1, None)
    names[np.flatnonzero(is_known)] = typed_names(known) if columns and table.untyped else known
    return names[codes]
