"""A fitted model: an encoding, a predictor and diagnostics."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd

from afield.arrays import Array, Matrix
from afield.diagnostics.column_changes import FEWEST_CHECKED_ROWS, ChangeCheck, ColumnProfile, warn_of
from afield.diagnostics.records import ColumnFinding, Diagnostics
from afield.encoding.encoding import TableEncoding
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
from afield.numerics.matrices import check_rows_by_classes, stack_rows
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor, parts_of
from afield.predictors.foreign import Foreign
from afield.predictors.paired import paired_scorer
from afield.progress import track
from afield.report.summary import summary_html, summary_rows, summary_text, warning_rows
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
    """A fitted classifier, with the encoding of its columns and what was measured of its fit.

    `afield.fit` and `afield.load` return one.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted, in the order of `predict_proba`'s columns.
    target_proba_ : ndarray or None
        The probabilities of the target rows given to `fit`, using their totals. None once loaded.
    estimator_ : estimator or None
        The fitted estimator, which takes encoded rows. None once loaded.
    diagnostics : Diagnostics
        What was measured of the fit. Its `column_findings` are like those of `check`.

    Notes
    -----
    To scikit-learn's `permutation_importance`, `PartialDependenceDisplay` and scorers, it is a fitted classifier. For
    a tool that would refit it, wrap it in `FrozenEstimator`. A model of a table matches columns by name, so it needs
    frames: use `shap.Explainer(model.predict_proba, frame)`, or `shap.KernelExplainer` with `keep_index=True`.

    Examples
    --------
    >>> import afield, pandas as pd
    >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
    >>> model = afield.fit(rows, "ill")
    >>> model.classes_
    array([0, 1])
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
        """The probabilities of the target rows given to `fit`, using their totals; worked out when first read."""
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
        """Give each row one class.

        Parameters
        ----------
        rows, group, totals, weight, reading
            As in `predict_proba`.
        positive : class, optional
        threshold : float, optional
            Give both to predict `positive` exactly where its probability reaches `threshold`.

        Returns
        -------
        ndarray of shape (rows,)
            By default, each row's likeliest class.

        Examples
        --------
        >>> import afield, pandas as pd
        >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
        >>> model = afield.fit(rows, "ill")
        >>> new = pd.DataFrame({"age": [30, 70], "ward": "north"})
        >>> model.predict(new)
        array([0, 1])
        >>> model.predict(new, positive=1, threshold=0.2)
        array([1, 1])
        """
        decision = Decision.of(self.classes_, positive, threshold)
        return self.classes_[decision.choose(self.predict_proba(rows, group, totals, weight=weight, reading=reading))]

    def predict_proba(
        self, rows: Any, group: Any = None, totals: Any = None, *, weight: Any = None, reading: Reading | None = None
    ) -> Array:
        """Give each row's probability of each class.

        Parameters
        ----------
        rows : path, frame, array, sparse matrix, record or list of them
            Columns match by name, and those that the model does not use are ignored.
        group, totals : optional
            As in `afield.fit`. The probabilities then add up to the totals. Without them, no row depends on another.
        weight : column or array, optional
            How many people each row stands for in the totals. By default the fit's column, if the rows have it.
        reading : afield.Reading, optional
            How files are written, where they do not show it.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> import afield, pandas as pd
        >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
        >>> model = afield.fit(rows, "ill")
        >>> new = pd.DataFrame({"age": [30, 70], "ward": "north"})
        >>> model.predict_proba(new).shape
        (2, 2)
        >>> model.predict_proba(new, "ward", {"north": {0: 0, 1: 2}}).round(1)
        array([[0., 1.],
               [0., 1.]])
        """
        if isinstance(rows, pd.DataFrame | np.ndarray) and rows.ndim == 2:
            check_rows_by_classes(len(rows), len(self.classes_), 2, "Predict fewer at a time, or use afield predict.")
        if group is None and totals is None:
            if reading is None and (X := self._record_features(rows)) is not None:
                return self.predictor.proba(X)
            tables = self.checked(self.batches(rows, reading))
            return np.concatenate([self.predictor.proba(self.encoding.transform(table)) for table in tables])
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
        """Share each row's log odds among its columns.

        Parameters
        ----------
        rows, group, totals, weight, reading
            As in `predict_proba`.
        positive : class, optional
            Whose log odds to explain. By default, of two classes the second, and of more each row's predicted one.
        words : bool
            Give a text a sparse column for each word.

        Returns
        -------
        DataFrame
            Each column's push; with totals, what those add, as "(totals)"; then "(baseline)". A row of it adds up to
            the log odds. A base's scores push under their own columns.

        Notes
        -----
        A push is measured from an average row of the fit, and a word's from its absence. A linear or additive part
        gives each column its own term. In a tree, each step along the row's path goes to the column of its split; this
        is not TreeSHAP, and gives more to splits near the leaves. A kernel's score is shared in proportion to each
        column's part in the distance or the phase. Any other part gives the mean of what the row loses without a column
        and the average row gains with it, at two predictions a column.

        Examples
        --------
        >>> import afield, pandas as pd
        >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
        >>> model = afield.fit(rows, "ill")
        >>> new = pd.DataFrame({"age": [30, 70], "ward": "north"})
        >>> model.explain(new) > 0
             age  (baseline)
        0  False ...
        1   True ...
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
        """Name each row's largest pushes, as `explain` measures them.

        Parameters
        ----------
        rows, group, totals, weight, reading
            As in `predict_proba`.
        count : int
            How many for each row, from 1 to 100.
        positive : class, optional
            Whose log odds they act on. By default, each row's predicted class.

        Returns
        -------
        DataFrame
            `reason_1`, `push_1` and so on, largest first. A reason is a column, or a word of a text. A negative push
            is against the class.

        Examples
        --------
        >>> import afield, pandas as pd
        >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
        >>> model = afield.fit(rows, "ill")
        >>> model.reasons({"age": 70}, count=1)
          reason_1    push_1
        0      age  0...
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

    def _record_features(self, rows: Any) -> Array | None:
        """A short cut for a frame of numbers that has too few rows for its columns to be checked."""
        is_few = isinstance(rows, pd.DataFrame) and 0 < len(rows) < FEWEST_CHECKED_ROWS
        return self.encoding.transform_numbers(rows) if is_few and isinstance(self.encoding, TableEncoding) else None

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
        unread = [] if self.diagnostics.label is None else [self.diagnostics.label]
        options: dict[str, Any] = {"names": [*self.encoding.columns, *also], "unread": unread, "reading": reading}
        parts = as_several(rows) or [rows]
        tables: Iterator[tuple[Table, list[Any]]]
        if len(parts) > 1 and not any(is_dask_frame(part) or (is_path(part) and Path(part).is_dir()) for part in parts):
            tables = iter([(read_stacked(parts, "the input", **options), parts)])
        else:
            tables = ((table, [part]) for part in parts for table in read_batches(part, "the input", **options))
        is_foreign = isinstance(getattr(self.encoding, "scores", None), ModelScores)
        return (with_frame(table, own) if is_foreign else table for table, own in tables)

    def check(self, rows: Any, *, reading: Reading | None = None) -> list[ColumnFinding]:
        """Find the columns that these rows write otherwise than the source did. `predict` warns of the same.

        It reads a sample of 1,000 rows, and needs 20. Arrays are not checked.

        Parameters
        ----------
        rows, reading
            As in `predict_proba`.

        Returns
        -------
        list of ColumnFinding
            Each has a `column`, a `text` and a `kind`. An `AfieldWarning` about columns has the same as `findings`.

        Notes
        -----
        The kinds are:

        - "units": sizes differ by a factor of 1.7 or more, and hardly overlap. `fit` leaves the column out if they do
          not overlap.
        - "codes": a column of up to 10 whole numbers is shifted, as 1/2 for 0/1, or a quarter of its cells are new
          codes. `fit` leaves it out if it is shifted, is another pair of codes, or is 90% new.
        - "blank": half of the rows, beyond the source's share, are blank.
        - "leading zeros": 2% of the cells match a category only without its zeros.
        - "unknown categories": a quarter of the cells, beyond the source's share, are categories that it does not
          teach. For this and for leading zeros, `fit` leaves the column out if 90% of its cells are unknown.
        - "gives label away": at `fit`, one column or word alone gets about 95% of each class right.

        If every column is recoded, `fit` keeps them all.

        Examples
        --------
        >>> import afield, pandas as pd
        >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
        >>> model = afield.fit(rows, "ill")
        >>> in_months = rows.assign(age=12 * rows["age"])
        >>> [(finding.column, finding.kind) for finding in model.check(in_months)]
        [('age', 'codes')]
        """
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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file of JSON and arrays, which `afield.load` opens.

        Parameters
        ----------
        path : path
            It is replaced only if it is an afield model.

        Raises
        ------
        InputError
            If the file would hold another library's model, or rows that `fit` was not told to keep.

        Examples
        --------
        >>> import afield, pandas as pd
        >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
        >>> model = afield.fit(rows, "ill")
        >>> model.save("ill.afield")
        """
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
        """Write one self-contained HTML page on what was fitted, and what to be wary of.

        Parameters
        ----------
        path : path
            It is replaced only if it is an afield report.

        Notes
        -----
        With totals, "auto" and "tally" stand beside their base with one logit shift. Both are scored against labels
        that come from the mean of their logits, as labels from either alone would favour it. A target of under 50
        people gets no estimate. The table of subgroups has up to four columns of at most eight values, and shows a
        subgroup only if 50 people of the sample are in it.

        The numbers come from seeded samples of up to 1,500 target rows, 4,000 source rows and, for distances, 20,000
        rows of the 60 largest sources; fewer where rows are long. Estimates come from about 10,000 target rows, and
        their intervals allow for that.

        Groups of under 10 rows are pooled. Of a target of under 10 rows, or with `id` 10 people, the page gives only
        the size. Before a feature's shift or correlation is measured, its four most extreme target values at each end
        are pulled in, and a word in fewer than 5 target rows counts as absent.

        Examples
        --------
        >>> import afield, pandas as pd
        >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
        >>> model = afield.fit(rows, "ill")
        >>> model.report("ill.html")
        """
        from afield.report.model import write_report

        check_outputs([path], self._files)
        write_report(path, self.diagnostics, holds=self.predictor.holds())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy, as scikit-learn's classifiers do. `afield.evaluate` gives more.

        Parameters
        ----------
        X
            As `rows` in `predict_proba`.
        y : array of shape (rows,)
            The true labels.
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        float

        Examples
        --------
        >>> import afield, pandas as pd
        >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
        >>> model = afield.fit(rows, "ill")
        >>> round(model.score(rows, rows["ill"]), 2)
        0.67
        """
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
        return summary_text("afield model", self._summary())

    def _repr_html_(self) -> str:
        return summary_html("afield model", self._summary())

    def _summary(self) -> list[tuple[str, str]]:
        return summary_rows(self.diagnostics, self.encoding, self.predictor.holds()) + warning_rows(self.diagnostics)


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
    """Open a model file. It runs no code.

    Parameters
    ----------
    path : path
        A file that `Model.save` or `afield fit` wrote.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the file is cut short or changed in any byte (unzipping and zipping it again counts), is no afield model,
        was saved by a newer afield, or is over 2 GiB unpacked.

    Examples
    --------
    >>> import afield, pandas as pd
    >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
    >>> model = afield.fit(rows, "ill")
    >>> model.save("ill.afield")
    >>> afield.load("ill.afield").predict({"age": 70})
    array([1])
    """
    contents = read_archive(path)
    if not isinstance(contents, Contents):
        raise InputError(f"{path} holds no model. Make one with afield fit.")
    return Model(contents)
