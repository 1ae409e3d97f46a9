"""A base's probabilities, as the last features of a row: from columns of scores, or from another library's model."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from afield.arrays import Array, Matrix
from afield.encoding.encoding import Encoding
from afield.encoding.target_columns import WiderEncoding
from afield.errors import InputError
from afield.io.cells import UNKNOWN, as_text, is_among
from afield.io.numbers import read_numbers
from afield.io.table import Column, Table
from afield.names import name_text
from afield.numerics.matrices import is_sparse, softmax

# What a probability of 0 may be taken for.
LOWEST_FLOOR = 1e-6
HIGHEST_FLOOR = 1e-2


@dataclass(frozen=True, eq=False)
class ScoreColumns:
    """Each class's column of probabilities. One class may have none, and takes what the others leave."""

    names: tuple[str | None, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name is not None)

    def proba(self, table: Table) -> Array:
        places = table.require(self.columns, "It holds the base's scores, which every row needs.")
        given = np.column_stack([_probabilities(table.column_at(place)) for place in places])
        if None not in self.names:
            return given
        return np.insert(given, self.names.index(None), np.maximum(1 - given.sum(axis=1), 0), axis=1)


@dataclass(frozen=True, eq=False)
class ModelScores:
    """Another library's fitted classifier. It works in memory, and cannot be saved."""

    model: Any
    order: Array  # (k,) each class's position in its `classes_`
    columns: tuple[str, ...] = ()  # those that it takes, in its order; none for an array
    is_named: bool = True  # was it fitted on named columns?

    def proba(self, table: Table) -> Array:
        if table.matrix is not None:
            return self.proba_of(table.matrix)
        if not self.columns:
            raise InputError(f"The base takes an array, but {table.title} is a table. Give an array.")
        frame = _own_columns(table, self.columns)
        if self.is_named:
            return self.proba_of(frame)
        takes_text = len(self.columns) == 1 and not hasattr(self.model, "n_features_in_")
        return self.proba_of(frame.iloc[:, 0] if takes_text else frame.to_numpy())

    def proba_of(self, rows: Any) -> Array:
        """By its probabilities, or else its decision function, or else its bare predictions."""
        model = self.model
        try:
            if hasattr(model, "predict_proba"):
                proba = np.asarray(model.predict_proba(rows), dtype=float)
            elif hasattr(model, "decision_function") and getattr(model, "decision_function_shape", "") != "ovo":
                margins = np.asarray(model.decision_function(rows), dtype=float)
                proba = softmax(np.column_stack([0 * margins, margins]) if margins.ndim == 1 else margins)
            else:
                proba = (np.ravel(model.predict(rows))[:, None] == np.asarray(model.classes_)).astype(float)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"The base, {type(model).__name__}, could not score these rows: {str(error).rstrip('.')}. "
                "Give them as it was fitted on them, such as a pandas frame with the same types."
            ) from error
        if proba.shape[1:] != self.order.shape or not np.isfinite(proba).all():
            raise InputError(f"The base, {type(model).__name__}, did not give each row a number for each class.")
        return proba[:, self.order]


@dataclass(frozen=True, eq=False)
class ScoredEncoding:
    """The features of `own`, then the base's centred log probabilities, one a class."""

    own: Encoding
    scores: ScoreColumns | ModelScores
    classes: tuple[str, ...]
    floor: float = LOWEST_FLOOR
    is_scored: bool = True  # False for source rows, whose scores are all 0

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.own.columns, *(self.scores.columns if self.is_scored else ())]))

    def feature_names(self) -> list[str]:
        return [*self.own.feature_names(), *(f"the base's score for {name}" for name in self.classes)]

    def feature_columns(self) -> list[str]:
        names = self.scores.names if isinstance(self.scores, ScoreColumns) else ["the base"] * len(self.classes)
        return [*self.own.feature_columns(), *(name or self.scores.columns[0] for name in names)]

    def fitted(self, sample: Table) -> Self:
        return replace(self, floor=score_floor(self.scores.proba(sample)))

    def transform(self, table: Table) -> Matrix:
        proba = self.scores.proba(table) if self.is_scored else np.ones((len(table), len(self.classes)))
        return with_scores(self.own.transform(table), proba, self.floor)


AnyEncoding: TypeAlias = Encoding | ScoredEncoding


def own_encoding(encoding: AnyEncoding) -> Encoding:
    """The encoding of the ordinary columns, whose features come first."""
    return encoding.own if isinstance(encoding, ScoredEncoding) else encoding


def for_source(encoding: AnyEncoding) -> AnyEncoding:
    if isinstance(encoding, ScoredEncoding):
        return replace(encoding, own=own_encoding(for_source(encoding.own)), is_scored=False)
    return replace(encoding, is_for_source=True) if isinstance(encoding, WiderEncoding) else encoding


def score_floor(proba: Array) -> float:
    """The power of ten next below the least probability that is not 0. So a 0 is the most extreme, but not by far."""
    least = proba[proba > 0].min(initial=1)
    return float(np.clip(10 ** (np.ceil(np.log10(least)) - 1), LOWEST_FLOOR, HIGHEST_FLOOR))


def with_scores(features: Matrix, proba: Array, floor: float) -> Matrix:
    sums = proba.sum(axis=1, keepdims=True)
    logs = np.log(np.maximum(proba / np.where(sums > 0, sums, 1), floor))
    logs -= logs[:, :1]  # so that equal scores are centred to exactly 0
    logs = (logs - logs.mean(axis=1, keepdims=True)).astype(features.dtype)
    if not is_sparse(features):
        return np.hstack([features, logs])
    from scipy import sparse

    return sparse.hstack([features, sparse.csr_array(logs)], format="csr")


@dataclass(frozen=True, eq=False, kw_only=True)
class _FrameTable(Table):
    """A table with the pandas frame that it came from, as a model may depend on the frame's own types."""

    frame: pd.DataFrame


def with_frame(table: Table, parts: Sequence[Any]) -> Table:
    """The table for another library's model to score. It was read from these parts, laid end to end."""
    if not all(isinstance(part, pd.DataFrame) for part in parts):
        return table
    own = {field.name: getattr(table, field.name) for field in fields(Table)}
    return _FrameTable(**own, frame=pd.concat(parts))


def _own_columns(table: Table, names: Sequence[str]) -> pd.DataFrame:
    columns = [table.column_at(place) for place in table.require(names, "The base was fitted with it.")]
    own = {name_text(name): name for name in table.frame.columns} if isinstance(table, _FrameTable) else {}
    if isinstance(table, _FrameTable) and all(column.name in own for column in columns):
        frame = table.frame[[own[column.name] for column in columns]].iloc[table.numbers_of(np.arange(len(table)))]
        return frame.set_axis(list(names), axis=1)
    return pd.DataFrame(dict(zip(names, map(_series, columns), strict=True)))


def _series(column: Column) -> Any:
    """A file's column in the type that pandas would have read it as."""
    if not column.table.untyped:
        series = pa.chunked_array(column.cells).to_pandas()
        return series.astype("category") if column.name in column.table.categorical else series
    text = as_text(column.cells)
    series = text.to_pandas().mask(is_among(text, UNKNOWN))
    if series.str.lower().isin(["true", "false"]).all():
        return series.str.lower() == "true"
    try:
        numbers = read_numbers(column)
    except InputError:
        return series
    return numbers.astype(np.int64) if (numbers == np.round(numbers)).all() else numbers


def _probabilities(column: Column) -> Array:
    values = read_numbers(column).astype(np.float64)
    column.refuse_any(np.isnan(values), "but every row needs the base's score. Fill it in, or leave the row out.")
    column.refuse_any(
        (values < -1e-6) | (values > 1 + 1e-6),
        "but a base's score is a probability, from 0 to 1. Divide percentages by 100, and turn log odds x into "
        "1 / (1 + exp(-x)).",
    )
    return np.clip(values, 0, 1)
