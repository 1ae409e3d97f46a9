"""How rows become features. An encoding is frozen, holds plain arrays, and treats each row on its own."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from afield.arrays import Array, Matrix
from afield.encoding.columns.category import CategoryColumn
from afield.encoding.columns.measured import Measured, NumberColumn, standardised
from afield.encoding.columns.text import TextColumn, incidence
from afield.encoding.matrices import checked_rows
from afield.errors import InputError
from afield.io.numbers import read_numbers
from afield.io.table import Table
from afield.numerics.matrices import batches
from afield.numerics.threads import THREADED_ROWS, on_threads
from afield.predictors.columns import Columns

ColumnEncoder: TypeAlias = Measured | CategoryColumn | TextColumn

CACHED_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class TableEncoding:
    """The features are those of the number and date columns, then of the categories, then of the texts."""

    measured: tuple[Measured, ...]
    categories: tuple[CategoryColumn, ...]
    texts: tuple[TextColumn, ...]
    sparse: bool
    dtype: str
    histogram: bool = False  # the columns are all numbers in one unit, and keep their zeros and proportions

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that rows must have."""
        return tuple(encoder.name for encoder in self.encoders())

    @property
    def column_weight(self) -> float:
        """The factor on the columns that are not text. Together, they weigh about as much as one text."""
        return max(1, len(self.measured) + len(self.categories)) ** -0.5 if self.texts else 1.0

    def feature_names(self) -> list[str]:
        return [name for encoder in self.encoders() for name in encoder.feature_names()]

    def feature_columns(self) -> list[str]:
        """The column behind each feature."""
        return [encoder.name for encoder in self.encoders() for _ in encoder.feature_names()]

    def layout(self) -> Columns:
        """Where each number and category stands among the features. A date is several numbers."""
        numbers: list[int] = []
        blanks: list[int] = []
        start = 0
        for encoder in self.measured:
            places = {part.name: start + place for place, part in enumerate(encoder.parts)}
            blank = places.pop("blank", -1) if len(places) > 1 else -1  # a flag alone is a number itself
            numbers += places.values()
            blanks += [blank] * len(places)
            start += len(encoder.parts)
        edges = np.cumsum([start, *(len(encoder.levels) for encoder in self.categories)])
        bounds = np.column_stack([edges[:-1], edges[1:]])
        blanks += [
            edge if encoder.levels[0] == "" else -1 for edge, encoder in zip(edges, self.categories, strict=False)
        ]
        return Columns(np.array(numbers, dtype=int), bounds, np.array(blanks, dtype=int), self.column_weight)

    def without(self, names: Collection[str]) -> Self:
        return replace(
            self,
            measured=tuple(encoder for encoder in self.measured if encoder.name not in names),
            categories=tuple(encoder for encoder in self.categories if encoder.name not in names),
            texts=tuple(encoder for encoder in self.texts if encoder.name not in names),
        )

    def positions_in(self, table: Table) -> Array:
        return table.require(self.columns, "The model was fitted with it; to do without, fit with --ignore.")

    def transform(self, table: Table) -> Matrix:
        if table.matrix is not None:
            raise InputError(
                f"The model was fitted on a table, whose columns match by name, but {table.title} is an array. "
                "Pass a frame or a file with the same column names."
            )
        columns = dict(zip(self.columns, map(table.column_at, self.positions_in(table)), strict=True))
        is_large = len(table) >= THREADED_ROWS
        by_column = on_threads(lambda encoder: encoder.series(columns[encoder.name]), self.measured, is_large)
        codes = on_threads(lambda encoder: encoder.codes(columns[encoder.name]), self.categories, is_large)
        features = self._dense_features(list(chain(*by_column)), [] if self.sparse else codes, len(table))
        if not self.sparse:
            return features
        from scipy import sparse

        one_hots = zip(codes, (len(encoder.levels) for encoder in self.categories), strict=True)
        blocks = [sparse.csr_array(features), *(incidence(np.arange(len(table) + 1), *each) for each in one_hots)]
        blocks = [block * self.column_weight for block in blocks]
        blocks += [text.features(columns[text.name]) for text in self.texts]
        return sparse.hstack(blocks, format="csr", dtype=self.dtype)

    def transform_numbers(self, frame: pd.DataFrame) -> Array | None:
        """`transform` without making a table, which is most of the time that one record takes.

        None unless every column is plain numbers, in the model and in the frame, and has its exact name once.
        """
        if self._plain_parts is None:
            return None
        values = frame.to_numpy()
        places = {name: place for place, name in enumerate(frame.columns.tolist())}
        if values.dtype.kind not in "fi" or len(places) < values.shape[1] or np.isinf(values).any():
            return None
        if not all(name in places for name in self._plain_parts):
            return None
        series = values.T[[places[name] for name in self._plain_parts]].astype(np.float64)
        series[self._is_flag] = np.isnan(series[self._is_flag])
        return standardised(series, self._scales).T.astype(self.dtype, order="C")

    def encoders(self) -> list[ColumnEncoder]:
        return [*self.measured, *self.categories, *self.texts]

    def _dense_features(self, series: list[Array], codes: list[Array], rows: int) -> Array:
        """Written a few rows at a time, so that the work stays in cache."""
        starts = np.cumsum([len(series), *(len(encoder.levels) for encoder in self.categories[: len(codes)])])
        features = np.zeros((rows, starts[-1]), self.dtype)

        def write(part: slice) -> None:
            block = features[part]
            if series:
                block[:, : len(series)] = standardised([values[part] for values in series], self._scales).T
            if codes:
                own = np.array([values[part] for values in codes])
                places = own + starts[:-1, None] + np.arange(len(block)) * starts[-1]
                block.ravel()[places[own >= 0]] = 1

        step = max(256, CACHED_CELLS // max(1, len(series) + len(codes)))
        on_threads(write, list(batches(rows, 1, step)), rows >= THREADED_ROWS)
        return features

    @cached_property
    def _plain_parts(self) -> list[str] | None:
        """Each feature's column, if all columns are numbers that are taken as they stand."""
        are_plain = (
            isinstance(one, NumberColumn) and not (one.unknown or one.fractions_below) for one in self.encoders()
        )
        return self.feature_columns() if all(are_plain) and not self.sparse else None

    @cached_property
    def _is_flag(self) -> Array:
        return np.array([part.name == "blank" for one in self.measured for part in one.parts])

    @cached_property
    def _scales(self) -> Array:
        return np.array([(part.fill, part.centre, part.scale) for encoder in self.measured for part in encoder.parts])


@dataclass(frozen=True, eq=False)
class MatrixEncoding:
    """Rows that are numbers already. Their columns match by position."""

    width: int
    kept: Array | None = None  # the columns that are features, if not all are

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    def feature_names(self) -> list[str]:
        return [f"column {place}" for place in (range(self.width) if self.kept is None else self.kept.tolist())]

    def feature_columns(self) -> list[str]:
        return self.feature_names()

    def transform(self, table: Table) -> Matrix:
        matrix = checked_rows(table_matrix(table, self.width), f"array given as {table.title}")
        return matrix if self.kept is None else matrix[:, self.kept]


Encoding: TypeAlias = TableEncoding | MatrixEncoding


def table_matrix(table: Table, width: int) -> Matrix:
    """The table's numbers as a matrix, which must be this wide."""
    matrix = table.matrix
    if matrix is None and len(table.names) == width:
        matrix = np.column_stack([read_numbers(table.column_at(place)) for place in range(width)])
    if matrix is not None and table.open_ended:
        matrix = matrix.copy()
        matrix.resize((len(table), width))
    if matrix is None or matrix.shape[1] != width:
        found = len(table.names) if matrix is None else matrix.shape[1]
        raise InputError(f"There are {found} columns in {table.title}, but the source is an array with {width}.")
    return matrix
