"""Fitting an encoding on the cluster: from the same samples as in memory, and exact counts of all the rest."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from afield.arrays import Array
from afield.cluster.passes import Pass, fetch, share_out
from afield.tables.columns.category import CategoryColumn
from afield.tables.columns.measured import DateColumn, NumberColumn, Observed, known_sample, scaling_rows, shows_scale
from afield.tables.columns.text import TextColumn, WordCounts
from afield.tables.encoding import Encoding
from afield.tables.features import ColumnOptions, Unfitted, fit_encoding
from afield.tables.kinds import Form, telling_rows
from afield.tables.table import Cells, Column, Table

# Among a measured column's counts, which are otherwise keyed by a series' name and a value.
BLANKS = ("blank", None)

Measured: TypeAlias = NumberColumn | DateColumn


@dataclass(frozen=True, eq=False, kw_only=True)
class _Sampled(Table):
    """As long as the whole table, but its cells are those of the rows that settle the columns' kinds."""

    whole: Table

    def __len__(self) -> int:
        return len(self.whole)

    def all_cells(self, column: Column) -> Cells:
        return fetch(self.whole, names=[column.name]).column(column.name).cells


def take_census(sources: Sequence[Table], target: Table | None, options: ColumnOptions) -> tuple[Encoding, list[Table]]:
    """The encoding, and a sample of each source. It takes two passes over the sources, and one or two of the target."""
    telling, scaling = [], []
    for table, scaled, _ in share_out(sources, scaling_rows(sum(map(len, sources)))):
        told = telling_rows(len(table))
        sample = fetch(table, np.concatenate([told, scaled]))
        telling.append(sample.take(np.arange(len(told))))
        scaling.append(sample.take(np.arange(len(told), len(sample))))
    sampled = [_Sampled(**vars(sample), whole=table) for sample, table in zip(telling, sources, strict=True)]
    return fit_encoding(sampled, target, options, partial(_fit_forms, sources, scaling, target)), telling


class _Survey:
    """What the sources, or the target, show of some columns."""

    def __init__(
        self, tables: Sequence[Table], samples: Sequence[Table], forms: Sequence[Form], series: Mapping[Form, list[str]]
    ) -> None:
        """`series` names those whose scale is wanted. Where the samples hide it, their every value is counted."""
        self._tables = tables
        self._known = _known_in_samples(samples, series)
        hidden = [[name for name in series.get(form, ()) if (form, name) not in self._known] for form in forms]
        self._counts: dict[Form, list[Counter[Any]]] = {form: [Counter() for _ in tables] for form in forms}
        for number, table in enumerate(tables):
            step = partial(_count_columns, forms, hidden)
            for counted in Pass(table).run(step, f"Counting in {table.title}", _own_names(table, forms)):
                for form, counts in zip(forms, counted, strict=True):
                    self._counts[form][number].update(counts)

    def categories(self, form: CategoryColumn) -> list[Counter[Any]]:
        return self._counts.get(form, [Counter()])

    def words(self, form: TextColumn) -> list[WordCounts]:
        return [
            WordCounts(pa.array(list(counts), pa.large_string()), np.fromiter(counts.values(), np.intp), len(table))
            for counts, table in zip(self._counts.get(form, ()), self._tables, strict=False)
        ]

    def observed(self, form: Measured) -> Observed:
        counts = self._counts.get(form, ())

        def known(name: str) -> Array:
            if (form, name) in self._known:
                return self._known[form, name]
            found = sorted((key[1], rows) for each in counts for key, rows in each.items() if key[0] == name)
            return np.repeat([value for value, _ in found], np.array([rows for _, rows in found], dtype=np.intp))

        return Observed(sum(map(len, self._tables)) if counts else 0, sum(each[BLANKS] for each in counts), known)


def _fit_forms(
    sources: Sequence[Table], samples: Sequence[Table], target: Table | None, columns: Sequence[Unfitted]
) -> list[Form]:
    forms = [column.form for column in columns]
    series: dict[Form, list[str]] = {
        form: list(form.derived(np.empty(0))) for form in forms if isinstance(form, Measured)
    }
    source = _Survey(sources, samples, forms, series)
    shared = [column.form for column in columns if column.target is not None]
    others = _Survey((), (), (), {}) if target is None else _survey_target(target, source, shared, series)
    fitted: list[Form] = []
    for form in forms:
        if isinstance(form, CategoryColumn):
            fitted.append(form.fitted_to(source.categories(form), others.categories(form)[0]))
        elif isinstance(form, TextColumn):
            fitted.append(form.fitted_to(source.words(form), next(iter(others.words(form)), None)))
        else:
            fitted.append(form.fitted_to(source.observed(form), others.observed(form)))
    return fitted


def _survey_target(target: Table, source: _Survey, forms: Sequence[Form], series: Mapping[Form, list[str]]) -> _Survey:
    """A column that is empty in the source is not read. A scale is wanted only where the source shows none."""
    read: list[Form] = []
    flat: dict[Form, list[str]] = {}
    for form in forms:
        if isinstance(form, Measured):
            seen = source.observed(form)
            if seen.blanks == seen.rows:
                continue
            if names := [name for name in series[form] if not np.ptp(seen.known(name))]:
                flat[form] = names
        read.append(form)
    samples = [fetch(target, scaling_rows(len(target)), _own_names(target, list(flat)))] if flat else []
    return _Survey([target] if read else [], samples, read, flat)


def _known_in_samples(samples: Sequence[Table], series: Mapping[Form, list[str]]) -> dict[tuple[Form, str], Array]:
    forms = [form for form in series if isinstance(form, Measured)]
    columns = [_columns(sample, forms) for sample in samples if len(sample)]
    found: dict[tuple[Form, str], Array] = {}
    for form, *parts in zip(forms, *columns, strict=True):
        derived = form.derived(np.concatenate([form.values(column) for column in parts]))
        found |= {(form, name): known for name in series[form] if shows_scale(known := known_sample(derived[name]))}
    return found


def _count_columns(forms: Sequence[Form], hidden: Sequence[list[str]], table: Table, _: None) -> list[dict[Any, int]]:
    return list(map(_count, forms, hidden, _columns(table, forms)))


def _count(form: Form, hidden: list[str], column: Column) -> dict[Any, int]:
    if isinstance(form, CategoryColumn):
        return form.count(column)
    counts: Counter[Any] = Counter()
    if isinstance(form, TextColumn):
        counted = form.count(column)
        for word, rows in zip(counted.words.to_pylist(), counted.holding.tolist(), strict=True):
            counts[word] += rows
        return counts
    values = form.values(column)
    blank = np.isnan(values)
    counts[BLANKS] = int(np.count_nonzero(blank))
    derived = form.derived(values[~blank]) if hidden else {}
    for name in hidden:
        distinct, sizes = np.unique(derived[name], return_counts=True)
        counts.update({(name, value): rows for value, rows in zip(distinct.tolist(), sizes.tolist(), strict=True)})
    return counts


def _columns(table: Table, forms: Sequence[Form]) -> list[Column]:
    return [table.column_at(place) for place in table.require(form.name for form in forms)]


def _own_names(table: Table, forms: Sequence[Form]) -> list[str]:
    return [column.name for column in _columns(table, forms)]
