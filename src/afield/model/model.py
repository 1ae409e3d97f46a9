"""A fitted model: an encoding, a predictor and diagnostics."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd

from afield.arrays import Array, Matrix
from afield.diagnostics.column_changes import ChangeCheck, ColumnProfile, warn_of
from afield.diagnostics.records import ColumnFinding, Diagnostics
from afield.encoding.scores import AnyEncoding, ModelScores, own_encoding, with_frame
from afield.errors import InputError
from afield.io.frames import is_dask_frame, is_path
from afield.io.options import Reading
from afield.io.outputs import check_outputs
from afield.io.reading import as_several, read_batches, read_stacked
from afield.io.table import Table
from afield.model.archive import read_archive, write_archive
from afield.model.decisions import Decision, class_position
from afield.model.rows import Roles, ScoredRows, scan_rows
from afield.numerics.matrices import check_rows_by_classes, softmax, stack_rows
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor, parts_of
from afield.predictors.foreign import Foreign
from afield.predictors.paired import paired_scorer
from afield.progress import track
from afield.report.summary import summary_rows
from afield.totals.groupings import match_groupings
from afield.totals.matching import given_totals

if TYPE_CHECKING:
    from afield.explanation.reasons import Pushes, Reasons

MOST_REASONS = 100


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


class Model:
    """What `afield.fit` and `afield.load` return. To scikit-learn's scorers and inspection, it is a fitted classifier.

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
        if isinstance(rows, pd.DataFrame | np.ndarray) and rows.ndim == 2:
            check_rows_by_classes(len(rows), len(self.classes_), 2, "Predict fewer at a time, or use afield predict.")
        if group is None and totals is None:
            return np.concatenate([softmax(self.logits(table)) for table in self.checked(self.batches(rows, reading))])
        scored = self.score_rows(rows, Roles.of(rows, group, totals, weight), reading)
        return given_totals(scored.logits, scored.groupings)

    def explain(
        self,
        rows: Any,
        group: Any = None,
        totals: Any = None,
        *,
        weight: Any = None,
        positive: Any = None,
        words: bool = False,
        reading: Reading | None = None,
    ) -> pd.DataFrame:
        """Each row's push from each column, then "(baseline)". A row of the frame adds up to its log odds.

        The log odds are those of `positive`; by default, of two classes the second, and of more the predicted one.
        With totals, what they add is in "(totals)". With `words`, a text has a sparse column for each word.
        """
        from afield.explanation.reasons import pushes_frame

        chosen = class_position(self.classes_, positive)
        chosen = 1 if chosen is None and len(self.classes_) == 2 else chosen
        matched = self._matched(rows, group, totals, weight, reading)
        found = [pushes for _, pushes in self._pushes(rows, matched, chosen, words, reading)]
        baseline = np.concatenate([each.baseline for each in found])
        whole = replace(found[0], baseline=baseline, values=stack_rows([each.values for each in found]))
        return _indexed_as(rows, pushes_frame(whole, words or not self.encoding.columns))

    def reasons(
        self,
        rows: Any,
        count: int = 3,
        *,
        group: Any = None,
        totals: Any = None,
        weight: Any = None,
        positive: Any = None,
        reading: Reading | None = None,
    ) -> pd.DataFrame:
        """Each row's largest pushes, as `reason_1`, `push_1` and so on. A reason is a column, or a word of a text.

        They act on the log odds of `positive`, or by default of the row's predicted class.
        """
        check_reasons(count)
        chosen = class_position(self.classes_, positive)
        found = self._pushes(rows, self._matched(rows, group, totals, weight, reading), chosen, True, reading)
        frames = [pd.DataFrame(self.explainer.largest(table, pushes, count)) for table, pushes in found]
        return _indexed_as(rows, pd.concat(frames, ignore_index=True))

    @cached_property
    def explainer(self) -> "Reasons":
        from afield.explanation.reasons import Reasons

        return Reasons(self.encoding, self.predictor, self.diagnostics.reference)

    def _matched(self, rows: Any, group: Any, totals: Any, weight: Any, reading: Reading | None) -> Array | None:
        if group is None and totals is None:
            return None
        return self.predict_proba(rows, group, totals, weight=weight, reading=reading)

    def _pushes(
        self, rows: Any, matched: Array | None, chosen: int | None, words: bool, reading: Reading | None
    ) -> Iterator[tuple[Table, "Pushes"]]:
        tables = self.batches(rows, reading)
        start = 0
        for table in track(self.checked(tables) if matched is None else tables, "Explaining"):
            X = self.encoding.transform(table)
            logits = self.predictor.scores(X)
            proba = None if matched is None else matched[start : start + len(table)]
            start += len(table)
            likeliest = (logits if proba is None else proba).argmax(axis=1)
            classes = likeliest if chosen is None else np.full(len(table), chosen)
            yield table, self.explainer.pushes(X, logits, classes, proba, words)

    def score_rows(
        self,
        rows: Any,
        roles: Roles,
        reading: Reading | None = None,
        sample: int = 0,
        findings: list[ColumnFinding] | None = None,
    ) -> ScoredRows:
        """The rows' logits, groupings and weights, and a `sample` of their features, from one pass over them.

        Rows that have totals are scored by the predictor that suits being matched to them. `findings` gains what
        `check` would find.
        """
        roles = replace(roles, default_weight=self.contents.weight)
        grouped = None if roles.totals is None else self.contents.grouped_predictor
        score_both = paired_scorer(self.predictor, grouped)

        def score(table: Table) -> tuple[Array, Matrix]:
            X = self.encoding.transform(table)
            return score_both(X), X

        scan = scan_rows(self.checked(self.batches(rows, reading, roles.names), findings), score, roles, sample)
        weights = roles.weights(scan.known)
        paired = roles.groupings(scan.known, self.classes_.tolist(), self.diagnostics.label, reading, weights)
        groupings = match_groupings(paired, self.classes_, weights)
        has_totals = np.any([groups.index >= 0 for groups in groupings], axis=0)
        logits = np.where(has_totals[..., None], scan.scores[:, -1], scan.scores[:, 0])
        return ScoredRows(logits, np.ascontiguousarray(scan.scores[:, 0]), groupings, weights, scan)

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

    def checked(self, tables: Iterable[Table], findings: list[ColumnFinding] | None = None) -> Iterator[Table]:
        """The same tables. After the last, it warns of what `check` would find, and adds that to `findings`."""
        check = ChangeCheck(own_encoding(self.encoding), self.contents.profiles)
        for table in tables:
            yield table
            check.add(table)  # afterwards, so that a bad cell is refused by the step that reads them all
        found = check.findings("the input")
        warn_of(found)
        if findings is not None:
            findings += found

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
        from afield.report.model import write_report

        check_outputs([path], self._files)
        write_report(path, self.diagnostics, holds=self.predictor.holds())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, as scikit-learn's classifiers give it. `afield.evaluate` gives more."""
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """scikit-learn knows an estimator by this method."""
        raise InputError(
            "This model is fitted already, and cannot be fitted again. Use afield.fit, with base=model to start from "
            "it; or to keep it as it is inside a scikit-learn tool, wrap it in sklearn.frozen.FrozenEstimator."
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(sparse=True, categorical=True, string=True, allow_nan=True)
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=inputs)

    def __getstate__(self) -> dict[str, Any]:
        """The explainer is made of local functions, which cannot be pickled for another process."""
        return {name: value for name, value in vars(self).items() if name != "explainer"}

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


def check_reasons(count: Any) -> None:
    if not isinstance(count, Integral) or not 1 <= int(count) <= MOST_REASONS:
        raise InputError(f"The number of reasons must be from 1 to {MOST_REASONS}, not {count!r}.")


def _indexed_as(rows: Any, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) and len(rows) == len(frame) else frame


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
