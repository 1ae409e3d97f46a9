"""Pushes in the user's own columns and words."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import punctuation

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from afield.arrays import Array, Matrix
from afield.diagnostics.records import Reference
from afield.encoding.columns.text import TextColumn
from afield.encoding.encoding import TableEncoding
from afield.encoding.scores import AnyEncoding, own_encoding
from afield.explanation.log_odds import Explainer, log_odds
from afield.io.cells import as_text
from afield.io.table import Column, Table
from afield.numerics.matrices import dense, is_sparse, summing_matrix
from afield.predictors.base import Predictor

BASELINE = "(baseline)"
TOTALS_PUSH = "(totals)"


@dataclass(frozen=True, eq=False)
class Pushes:
    """A row's baseline and its pushes add up to its log odds."""

    baseline: Array  # (n,)
    values: Matrix  # (n, parts)
    names: Sequence[str]


class Reasons:
    """Explains tables. A part is one of the user's columns, or one word of a text."""

    def __init__(self, encoding: AnyEncoding, predictor: Predictor, reference: Reference) -> None:
        self._encoding = encoding
        self._predictor = predictor
        columns = encoding.feature_columns()
        own = own_encoding(encoding)
        self._texts = own.texts if isinstance(own, TableEncoding) else ()
        is_word = np.isin(columns, [text.name for text in self._texts])
        is_word[len(own.feature_columns()) :] = False
        keys = np.where(is_word, np.array(encoding.feature_names(), dtype=object), np.array(columns, dtype=object))
        self._parts, names = pd.factorize(keys)
        self._names: list[str] = names.tolist()
        first = np.unique(self._parts, return_index=True)[1]
        self._owners, self._columns = pd.factorize(np.array(columns, dtype=object)[first])
        self._first_word = self._parts[is_word.argmax()]
        # A word is measured against its absence, so that only the words of a row push it.
        self._centre = reference.centre(len(columns)) * ~is_word
        self._explainers: dict[bool, Explainer] = {}

    def pushes(self, X: Matrix, logits: Array, classes: Array, proba: Array | None, words: bool) -> Pushes:
        """On the log odds of each row's class. With `proba` that were matched to totals, what those add comes last."""
        are_words = is_sparse(X) and not self._encoding.columns  # as in a sparse array
        if are_words not in self._explainers:
            self._explainers[are_words] = Explainer(self._predictor, self._centre * (not are_words), self._parts)
        baseline, values = self._explainers[are_words].explain(X, logits, classes)
        names = self._names
        if self._texts and not words:
            values = values @ summing_matrix(self._owners, len(self._columns), np.ones(len(names))).T
            names = self._columns.tolist()
        if proba is not None:
            added = (log_odds(np.log(np.maximum(proba, 1e-300)), classes) - log_odds(logits, classes))[:, None]
            values = sparse.hstack([values, added], format="csr") if is_sparse(values) else np.hstack([values, added])
            names = [*names, TOTALS_PUSH]
        return Pushes(baseline, values, names)

    def largest(self, table: Table, pushes: Pushes, count: int) -> dict[str, Array]:
        """Columns `reason_1`, `push_1` and so on, by size. They are blank where a row has fewer pushes."""
        parts, values = _largest(pushes.values, count)
        names = np.array([*pushes.names, None], dtype=object)[parts]
        start = self._first_word
        for text in self._texts:
            spelled = len(text.words.split())
            rows, places = np.nonzero((start + spelled <= parts) & (parts < start + len(text.weights)))
            if len(rows):
                words = _words_at(text, table.column(text.name), rows, parts[rows, places] - start)
                names[rows, places] = [f"{text.name}: {word}" for word in words]
            start += len(text.weights)
        columns = {}
        for place in range(count):
            columns[f"reason_{place + 1}"] = names[:, place]
            columns[f"push_{place + 1}"] = values[:, place]
        return columns


def pushes_frame(pushes: Pushes, words: bool) -> pd.DataFrame:
    """Words and sparse features stay sparse, and only those that push some row have a column."""
    if words and is_sparse(pushes.values):
        values = sparse.csc_array(pushes.values)
        used = np.flatnonzero(np.diff(values.indptr)).tolist()
        arrays = (pd.arrays.SparseArray(dense(values[:, [at]])[:, 0], fill_value=0.0) for at in used)
        frame = pd.DataFrame(dict(enumerate(arrays)), index=range(len(pushes.baseline)))
        frame.columns = [pushes.names[at] for at in used]
    else:
        frame = pd.DataFrame(dense(pushes.values), columns=pushes.names, copy=False)
    return pd.concat([frame, pd.DataFrame({BASELINE: pushes.baseline})], axis=1)


def _largest(values: Matrix, count: int) -> tuple[Array, Array]:
    """(n, count) positions and values of each row's largest entries; -1 and NaN past those that are not zero."""
    values = sparse.csr_array(values)
    values.eliminate_zeros()
    rows = np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))
    sizes = np.abs(values.data)
    order = np.argsort(rows + 0.5 / (1 + sizes))
    rank = np.arange(len(rows)) - values.indptr[rows]
    kept = rank < count
    parts = np.full((values.shape[0], count), -1)
    found = np.full(parts.shape, np.nan)
    parts[rows[kept], rank[kept]] = values.indices[order[kept]]
    found[rows[kept], rank[kept]] = values.data[order[kept]]
    return parts, found


def _words_at(text: TextColumn, column: Column, rows: Array, features: Array) -> list[str]:
    """The model does not spell its rare words, but the row does: this finds the piece of it that has the feature."""
    pieces = pc.utf8_split_whitespace(pa.chunked_array([as_text(column.cells.take(rows))]).combine_chunks())
    owner = pc.list_parent_indices(pieces).to_numpy()
    held = text.features(Column(text.name, pieces.flatten(), column.table)).tocoo()
    hits = held.row[held.col == features[owner[held.row]]]
    found = dict(zip(owner[hits].tolist(), pieces.flatten().take(hits).to_pylist(), strict=True))
    return [found.get(row, "a rare word").strip(punctuation).lower() for row in range(len(rows))]
