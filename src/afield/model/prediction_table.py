"""Rows with their predictions beside them, a batch at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.io.table import Table
from afield.model.decisions import Decision
from afield.model.model import Model
from afield.names import name_text
from afield.numerics.matrices import softmax

PREDICTION = "prediction"


def scored_batches(
    model: Model,
    tables: Iterable[Table],
    decision: Decision,
    proba: Array | None = None,
    reasons: int = 0,
    explained: int | None = None,
) -> Iterator[pa.Table]:
    """Each table's own columns, then `prediction`, then `p_<class>`. `proba` is for all the rows, if known already.

    Then come so many `reasons`, for the class `explained`, or by default for the prediction.
    """
    added = [PREDICTION, *(f"p_{name_text(label)}" for label in model.classes_.tolist())]
    labels = pa.array(model.classes_.tolist())
    start = 0
    for table in tables:
        check_no_clash(table, added)
        matched = None if proba is None else proba[start : start + len(table)]
        start += len(table)
        if matched is None or reasons:
            X = model.encoding.transform(table)
            logits = model.predictor.scores(X)
        part = softmax(logits) if matched is None else matched
        chosen = decision.choose(part)
        scored = pa.table([*table.cells.columns, labels.take(chosen), *part.T], names=[*table.names, *added])
        if reasons:
            classes = chosen if explained is None else np.full(len(table), explained)
            largest = model.explainer.largest(table, model.explainer.pushes(X, logits, classes, matched, True), reasons)
            check_no_clash(table, largest)
            for name, values in largest.items():
                kind = pa.string() if values.dtype == object else pa.float64()
                scored = scored.append_column(name, pa.array(values, kind, from_pandas=True))
        yield scored


def check_no_clash(table: Table, added: Iterable[str]) -> None:
    if clashes := [name for name in added if name in table.names]:
        raise InputError(
            f"There is already a column {listing(clashes)} in {table.title}, and the output adds one of that name. "
            "Rename or remove it."
        )
