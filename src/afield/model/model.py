"""A fitted model: an encoding, a predictor and diagnostics."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from afield.arrays import Array
from afield.diagnostics.changes import ChangeCheck, ColumnProfile
from afield.diagnostics.findings import ColumnFinding, warn_of
from afield.diagnostics.records import Diagnostics
from afield.encoding.scores import AnyEncoding, ModelScores, own_encoding, with_frame
from afield.errors import InputError
from afield.io.frames import is_dask_frame, is_path
from afield.io.options import Reading
from afield.io.reading import read_batches
from afield.io.table import Table
from afield.messages import note
from afield.model.archive import read_archive, write_archive
from afield.model.decisions import Decision
from afield.model.summary import summary_rows
from afield.numerics.matrices import softmax
from afield.outputs import check_outputs
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor, scores_of_each
from afield.predictors.foreign import Foreign
from afield.problem.known import as_several, group_columns, has_column, read_stacked, read_weights
from afield.problem.roles import column_names_in, column_values, loaded, warn_if_out_of_order
from afield.progress import track
from afield.totals.groupings import match_groupings
from afield.totals.groups import Groups
from afield.totals.matching import given_totals


@dataclass(frozen=True, eq=False)
class Contents:
    """All that a model file holds."""

    classes: Array
    encoding: AnyEncoding
    predictor: Predictor
    diagnostics: Diagnostics
    exact_kernel: bool = False  # did the user ask for a predictor that may hold target rows?
    keep_source_rows: bool = True  # or source rows? Files from before this field were saved with them
    profiles: tuple[ColumnProfile, ...] = ()
    grouped_predictor: Predictor | None = None  # for rows that are matched to totals, if it is another
    weight: str | None = None  # the column of the target's weights


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Some rows' scores, with what is known of them."""

    logits: Array  # (rows, classes), not yet matched to the totals
    groupings: tuple[Groups, ...]
    weights: Array | None  # (rows,) how many people each stands for
    columns: dict[Any, Array]  # those that were asked for, as they were written, with None for a blank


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
        self.contents = contents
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
        weight: Any = None,
        positive: Any = None,
        threshold: float | None = None,
        reading: Reading | None = None,
    ) -> Array:
        """Each row's likeliest class; or `positive` wherever its probability reaches `threshold`."""
        decision = Decision.of(self.classes_, positive, threshold)
        return self.classes_[decision.choose(self.predict_proba(rows, group, totals, weight=weight, reading=reading))]

    def predict_proba(
        self, rows: Any, group: Any = None, totals: Any = None, *, weight: Any = None, reading: Reading | None = None
    ) -> Array:
        """(rows, classes) probabilities. With each row's group and the groups' totals, they add up to those.

        `group`, `totals` and `weight` are as in `afield.fit`. The weight is by default the fit's, if the rows have it.
        """
        if group is None and totals is None:
            return np.concatenate([softmax(self.logits(table)) for table in self.checked(self.batches(rows, reading))])
        scored = self.score_rows(rows, group, totals, weight=weight, reading=reading)
        return given_totals(scored.logits, scored.groupings)

    def score_rows(
        self,
        rows: Any,
        group: Any = None,
        totals: Any = None,
        *,
        weight: Any = None,
        grouped: bool = True,
        keep: Sequence[Any] = (),
        reading: Reading | None = None,
    ) -> ScoredRows:
        """The rows' logits, groupings and weights, and the columns in `keep`, from one pass over them.

        If `grouped`, rows that have totals are scored by the predictor that suits being matched to them.
        """
        from afield.totals.reading import read_groupings

        if (group is None) != (totals is None):
            raise InputError("To predict with totals, give both the rows' group and the groups' totals.")
        warn_if_out_of_order(group, rows, "group")
        warn_if_out_of_order(weight, rows, "weight")
        group = loaded(group)
        weight = loaded(weight)
        predictors = [self.predictor]
        if grouped and totals is not None and self.contents.grouped_predictor is not None:
            predictors.append(self.contents.grouped_predictor)
        names = [*column_names_in(group), *column_names_in(self.contents.weight if weight is None else weight), *keep]
        logits = []
        parts = []
        for table in track(self.checked(self.batches(rows, reading, names)), "Predicting"):
            logits.append(scores_of_each(predictors, self.encoding.transform(table)))
            parts.append(table.cells.select(sorted(set(table.positions(names).tolist()) - {-1})))
            if keep or isinstance(group, str) or isinstance(weight, str):
                table.require([*keep, *(name for name in (group, weight) if isinstance(name, str))])
        scores = np.concatenate(logits)
        # A matrix of no columns gives the table its length, even if no column was wanted.
        cells = pa.concat_tables(parts, promote_options="permissive")
        known = replace(table, cells=cells, matrix=scores[:, 0, :0], row_numbers=None)
        if weight is None and has_column(self.contents.weight, known):
            weight = self.contents.weight
            note(f"Each row stands for as many people as {weight!r} says, as in the fit.")
        weights = None if weight is None else read_weights(weight, known)
        columns = {} if group is None else group_columns(group, known)
        paired = read_groupings(columns, totals, self.classes_.tolist(), self.diagnostics.label, reading, weights)
        groupings = match_groupings(paired, self.classes_, weights)
        has_totals = np.any([groups.index >= 0 for groups in groupings], axis=0)
        kept = {name: column_values(known.column(name)) for name in keep}
        return ScoredRows(np.where(has_totals[..., None], scores[:, -1], scores[:, 0]), groupings, weights, kept)

    def logits_and_groups(self, rows: Any, group: Any, totals: Any, reading: Reading | None) -> tuple[Array, Groups]:
        scored = self.score_rows(rows, group, totals, grouped=False, reading=reading)
        return scored.logits, scored.groupings[0]

    def batches(self, rows: Any, reading: Reading | None = None, also: Sequence[Any] = ()) -> Iterator[Table]:
        """The rows as this model reads them, in batches. `also` names other columns that the caller will look for."""
        options: dict[str, Any] = {
            "names": [*self.encoding.columns, *also],
            "unread": self._unread(),
            "reading": reading,
        }
        parts = as_several(rows) or [rows]
        tables: Iterator[tuple[Table, list[Any]]]
        if len(parts) > 1 and not any(is_dask_frame(part) or (is_path(part) and Path(part).is_dir()) for part in parts):
            tables = iter([(read_stacked(parts, "the input", **options), parts)])
        else:
            tables = ((table, [part]) for part in parts for table in read_batches(part, "the input", **options))
        is_foreign = isinstance(getattr(self.encoding, "scores", None), ModelScores)
        return (with_frame(table, own) if is_foreign else table for table, own in tables)

    def check(self, rows: Any, *, reading: Reading | None = None) -> list[ColumnFinding]:
        """The columns that these rows write otherwise than the source did. `predict` warns of the same."""
        check = ChangeCheck(own_encoding(self.encoding), self.contents.profiles)
        for table in self.batches(rows, reading):
            check.add(table)
        return check.findings("the input")

    def checked(self, tables: Iterable[Table]) -> Iterator[Table]:
        """The same tables. After the last, it warns of what `check` would find."""
        check = ChangeCheck(own_encoding(self.encoding), self.contents.profiles)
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
        write_archive(path, self.contents)

    def check_savable(self) -> None:
        """Refuse a model whose file would hold code, or rows that the user did not ask to keep."""
        for part in parts_of(self.contents):
            if isinstance(part, ModelScores):
                raise InputError(
                    f"Cannot save a model whose base is a {type(part.model).__name__}: a model file holds no code. "
                    "Put the base's probabilities in columns of the rows, and fit with base={class: column}."
                )
            if isinstance(part, Foreign):
                raise InputError(
                    f"Cannot save a model of {type(part.estimator).__name__}: a model file holds no code, so only "
                    "afield's own methods can be saved. Use it in memory, or fit with a method such as 'auto'."
                )
        if TARGET_ROWS in self.predictor.holds() and not self.contents.exact_kernel:
            raise InputError("This model holds the target's rows. To save it all the same, fit with exact_kernel=True.")
        if SOURCE_ROWS in self.predictor.holds() and not self.contents.keep_source_rows:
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


def parts_of(value: object) -> Iterator[object]:
    """A saved form and all that is inside it, outermost first."""
    yield value
    if is_dataclass(value) and not isinstance(value, type):
        value = tuple(getattr(value, field.name) for field in fields(value))
    for part in value if isinstance(value, tuple) else ():
        yield from parts_of(part)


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
