"""A fitted model: an encoding, a predictor and diagnostics."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.diagnostics.changes import ChangeCheck, ColumnProfile
from afield.diagnostics.findings import ColumnFinding, warn_of
from afield.encoding.encoding import Encoding
from afield.errors import InputError
from afield.io.options import Reading
from afield.io.reading import read_batches
from afield.io.roles import column_names_in, given_values, loaded, named_columns, role_values, warn_if_out_of_order
from afield.io.table import Table
from afield.model.archive import read_archive, write_archive
from afield.model.decisions import Decision
from afield.model.summary import summary_rows
from afield.numerics.matrices import softmax
from afield.outputs import check_outputs
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor, scores_of_each
from afield.predictors.foreign import Foreign
from afield.progress import track
from afield.report.diagnostics import Diagnostics
from afield.totals.groups import Groups, match_groups
from afield.totals.matching import given_totals


@dataclass(frozen=True, eq=False)
class Contents:
    """All that a model file holds."""

    classes: Array
    encoding: Encoding
    predictor: Predictor
    diagnostics: Diagnostics
    exact_kernel: bool = False  # did the user ask for a predictor that may hold target rows?
    keep_source_rows: bool = True  # or source rows? Files from before this field were saved with them
    profiles: tuple[ColumnProfile, ...] = ()
    grouped_predictor: Predictor | None = None  # for rows that are matched to totals, if it is another


class Model:
    """What `afield.fit` and `afield.load` return.

    Attributes
    ----------
    classes_ : the labels, sorted, in the order of `predict_proba`'s columns.
    target_proba_ : the probabilities of the target rows given to `fit`, using their totals. They are worked out
        when first read. None once loaded.
    estimator_ : the fitted estimator, which takes encoded rows. None once loaded.
    """

    def __init__(
        self,
        contents: Contents,
        estimator: Any = None,
        target_proba: Array | Callable[[], Array | None] | None = None,
        files: tuple[os.PathLike[str], ...] = (),
    ) -> None:
        self._contents = contents
        self._files = files  # those it was fitted on, which it must never overwrite
        self.classes_ = contents.classes
        self.encoding = contents.encoding
        self.predictor = contents.predictor
        self.diagnostics = contents.diagnostics
        self.estimator_ = estimator
        self._target_proba = target_proba

    @cached_property
    def target_proba_(self) -> Array | None:
        return self._target_proba() if callable(self._target_proba) else self._target_proba

    def predict(
        self,
        rows: Any,
        group: Any = None,
        totals: Any = None,
        *,
        positive: Any = None,
        threshold: float | None = None,
        reading: Reading | None = None,
    ) -> Array:
        """Each row's likeliest class; or `positive` wherever its probability reaches `threshold`."""
        decision = Decision.of(self.classes_, positive, threshold)
        return self.classes_[decision.choose(self.predict_proba(rows, group, totals, reading=reading))]

    def predict_proba(
        self, rows: Any, group: Any = None, totals: Any = None, *, reading: Reading | None = None
    ) -> Array:
        """(rows, classes) probabilities. With each row's group and the groups' totals, they add up to those."""
        if (group is None) != (totals is None):
            raise InputError("To predict with totals, give both the rows' group and the groups' totals.")
        if totals is None:
            return np.concatenate([softmax(self.logits(table)) for table in self.checked(self.batches(rows, reading))])
        grouped = self._contents.grouped_predictor
        scores, matched = self.logits_and_groups(rows, group, totals, reading, grouped)
        return given_totals(scores, [matched])

    def logits_and_groups(
        self, rows: Any, group: Any, totals: Any, reading: Reading | None, grouped: Predictor | None = None
    ) -> tuple[Array, Groups]:
        """The rows' scores, which make no use of the totals; and the totals, matched to the rows.

        Rows that have totals are scored by `grouped`, if it is given.
        """
        from afield.totals.reading import read_totals

        warn_if_out_of_order(group, rows, "group")
        group, logits, groups = loaded(group), [], []
        predictors = [self.predictor] if grouped is None else [self.predictor, grouped]
        for table in track(self.checked(self.batches(rows, reading, column_names_in(group))), "Predicting"):
            logits.append(scores_of_each(predictors, self.encoding.transform(table)))
            if columns := named_columns(group, table):
                groups.append(role_values(group, table, "group"))
        scores = np.concatenate(logits)
        totals = read_totals(
            totals,
            group_columns=columns,
            classes=self.classes_.tolist(),
            label=self.diagnostics.label,
            reading=replace(reading or Reading(), header=True),
        )
        group = np.concatenate(groups) if groups else given_values(group, len(scores), "group")
        matched = match_groups(group, totals, self.classes_)
        return np.where(matched.index[:, None] >= 0, scores[:, -1], scores[:, 0]), matched

    def batches(self, rows: Any, reading: Reading | None = None, also: Sequence[Any] = ()) -> Iterator[Table]:
        """The rows as this model reads them, in batches. `also` names other columns that the caller will look for."""
        names = [*self.encoding.columns, *also]
        return read_batches(rows, "the input", names=names, unread=self._unread(), reading=reading)

    def check(self, rows: Any, *, reading: Reading | None = None) -> list[ColumnFinding]:
        """The columns that these rows write otherwise than the source did. `predict` warns of the same."""
        check = ChangeCheck(self.encoding, self._contents.profiles)
        for table in self.batches(rows, reading):
            check.add(table)
        return check.findings("the input")

    def checked(self, tables: Iterable[Table]) -> Iterator[Table]:
        """The same tables. After the last, it warns of what `check` would find."""
        check = ChangeCheck(self.encoding, self._contents.profiles)
        for table in tables:
            yield table
            check.add(table)  # afterwards, so that a bad cell is refused by the step that reads them all
        warn_of(check.findings("the input"))

    def logits(self, table: Table) -> Array:
        """(rows, classes) scores of a table that is already read."""
        return self.predictor.scores(self.encoding.transform(table))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file of JSON and arrays, which `afield.load` opens."""
        self.check_savable()
        check_outputs([path], self._files)
        write_archive(path, self._contents)

    def check_savable(self) -> None:
        """Refuse a model whose file would hold code, or rows that the user did not ask to keep."""
        if isinstance(self.predictor, Foreign):
            raise InputError(
                f"Cannot save a model of {type(self.estimator_).__name__}: a model file holds no code, so only "
                "afield's own methods can be saved. Use it in memory, or fit with a method such as 'auto'."
            )
        if TARGET_ROWS in self.predictor.holds() and not self._contents.exact_kernel:
            raise InputError("This model holds the target's rows. To save it all the same, fit with exact_kernel=True.")
        if SOURCE_ROWS in self.predictor.holds() and not self._contents.keep_source_rows:
            raise source_rows_error(self.diagnostics.method)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page on what was fitted, and what to be wary of."""
        from afield.report.page import write_report

        check_outputs([path], self._files)
        write_report(path, self.diagnostics, holds=self.predictor.holds())

    def __repr__(self) -> str:
        return "\n".join(["afield model", *(f"  {name + ':':<10}{text}" for name, text in self._summary())])

    def _repr_html_(self) -> str:
        cell = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {cell}>{name}</th><td {cell}>{escape(text)}</td></tr>" for name, text in self._summary()
        )
        return f"<table><caption {cell}><b>afield model</b></caption>{rows}</table>"

    def _summary(self) -> list[tuple[str, str]]:
        return summary_rows(self.diagnostics, self.encoding, self.predictor.holds())

    def _unread(self) -> list[str]:
        return [] if self.diagnostics.label is None else [self.diagnostics.label]


def source_rows_error(method: str) -> InputError:
    return InputError(
        f"This model of {method!r} cannot do without copies of source rows, and whoever has its file could read them. "
        "To save it all the same, fit with --keep-source-rows, or keep_source_rows=True. Or use the method 'auto'."
    )


def load(path: str | os.PathLike[str]) -> Model:
    """Open a file that `Model.save` or `afield fit` wrote. It runs no code."""
    contents = read_archive(path)
    if not isinstance(contents, Contents):
        raise InputError(f"{path} holds no model. Make one with afield fit.")
    return Model(contents)
