"""Fitting an encoding on the cluster: from the same samples as in memory, and exact counts of all the rest."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from afield.arrays import Array
from afield.cluster.passes import Pass, fetch, share_out
from afield.encoding.columns.measured import DateColumn, NumberColumn, Observed, known_sample, scaling_rows, shows_scale
from afield.encoding.columns.vocabulary import TermCounts, merged
from afield.encoding.encoding import Encoding
from afield.encoding.features import ColumnOptions, RowRoles, Unfitted, fit_encoding
from afield.encoding.kinds import Form, telling_rows
from afield.io.table import Cells, Column, Table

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


def take_census(
    sources: Sequence[Table], target: Table | None, options: ColumnOptions, roles: RowRoles
) -> tuple[Encoding, list[Table], Table | None]:
    """The encoding, and a sample of each source and of the target. Each takes two or three passes."""
    telling, scaling = [], []
    for table, scaled, _ in share_out(sources, scaling_rows(sum(map(len, sources)))):
        told = telling_rows(len(table))
        sample = fetch(table, np.concatenate([told, scaled]))
        telling.append(sample.take(np.arange(len(told))))
        scaling.append(sample.take(np.arange(len(told), len(sample))))
    sampled = [_Sampled(**vars(sample), whole=table) for sample, table in zip(telling, sources, strict=True)]
    target_sample = None
    sampled_target = None
    if target is not None:
        shared = [target.names[place] for place in target.positions(sources[0].names) if place >= 0]
        target_sample = fetch(target, telling_rows(len(target)), shared or None)
        sampled_target = _Sampled(**vars(target_sample), whole=target)
    encoding = fit_encoding(sampled, sampled_target, options, roles, partial(_fit_forms, sources, scaling, target))
    return encoding, telling, target_sample


class _Survey:
    """What the sources, or the target, show of some columns."""

    def __init__(
        self,
        tables: Sequence[Table],
        people: Sequence[Array | None],
        samples: Sequence[Table],
        forms: Sequence[Form],
        series: Mapping[Form, list[str]],
    ) -> None:
        """`series` names those whose scale is wanted. Where the samples hide it, their every value is counted."""
        self._tables = tables
        self._known = _known_in_samples(samples, series)
        hidden = [[name for name in series.get(form, ()) if (form, name) not in self._known] for form in forms]
        self._counts: dict[Form, Counter[Any]] = {form: Counter() for form in forms if isinstance(form, Measured)}
        self._terms: dict[Form, TermCounts] = {}
        step = partial(_count_columns, forms, hidden)
        for table, own in zip(tables, people, strict=False):
            counting = Pass(table, beside=None if own is None else own.__getitem__)
            for counted in counting.run(step, f"Counting in {table.title}", _own_names(table, forms)):
                for form, counts in zip(forms, counted, strict=True):
                    if isinstance(counts, TermCounts):
                        self._terms[form] = merged([self.terms(form), counts])
                    else:
                        self._counts[form].update(counts)

    def terms(self, form: Form) -> TermCounts:
        return self._terms.get(form) or merged([])

    def observed(self, form: Measured) -> Observed:
        counts = self._counts.get(form, Counter())

        def known(name: str) -> Array:
            if (form, name) in self._known:
                return self._known[form, name]
            found = sorted((key[1], rows) for key, rows in counts.items() if key[0] == name)
            return np.repeat([value for value, _ in found], np.array([rows for _, rows in found], dtype=np.intp))

        return Observed(sum(map(len, self._tables)) if form in self._counts else 0, counts[BLANKS], known)


def _fit_forms(
    sources: Sequence[Table],
    samples: Sequence[Table],
    target: Table | None,
    columns: Sequence[Unfitted],
    roles: RowRoles,
) -> list[Form]:
    forms = [column.form for column in columns]
    series: dict[Form, list[str]] = {
        form: list(form.derived(np.empty(0))) for form in forms if isinstance(form, Measured)
    }
    source = _Survey(sources, roles.people_in(sources), samples, forms, series)
    shared = [column.form for column in columns if column.target is not None]
    others = _Survey((), (), (), (), {})
    if target is not None:
        others = _survey_target(target, roles.target_people, source, shared, series)
    fitted: list[Form] = []
    for form, column in zip(forms, columns, strict=True):
        if isinstance(form, Measured):
            fitted.append(form.fitted_to(source.observed(form), others.observed(form)))
        else:
            fitted.append(form.fitted_to(source.terms(form), others.terms(form), column.threshold))
    return fitted


def _survey_target(
    target: Table, people: Array | None, source: _Survey, forms: Sequence[Form], series: Mapping[Form, list[str]]
) -> _Survey:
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
    return _Survey([target] if read else [], [people], samples, read, flat)


def _known_in_samples(samples: Sequence[Table], series: Mapping[Form, list[str]]) -> dict[tuple[Form, str], Array]:
    forms = [form for form in series if isinstance(form, Measured)]
    columns = [_columns(sample, forms) for sample in samples if len(sample)]
    found: dict[tuple[Form, str], Array] = {}
    for form, *parts in zip(forms, *columns, strict=True):
        derived = form.derived(np.concatenate([form.values(column) for column in parts]))
        found |= {(form, name): known for name in series[form] if shows_scale(known := known_sample(derived[name]))}
    return found


def _count_columns(forms: Sequence[Form], hidden: Sequence[list[str]], table: Table, people: Array | None) -> list[Any]:
    return [
        _count_values(form, names, column) if isinstance(form, Measured) else form.count(column, people)
        for form, names, column in zip(forms, hidden, _columns(table, forms), strict=True)
    ]


def _count_values(form: Measured, hidden: list[str], column: Column) -> Counter[Any]:
    counts: Counter[Any] = Counter()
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
