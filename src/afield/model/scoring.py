"""Rows with their predictions beside them, a batch at a time."""

from collections.abc import Iterable, Iterator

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
    model: Model, tables: Iterable[Table], decision: Decision, proba: Array | None = None
) -> Iterator[pa.Table]:
    """Each table's own columns, then `prediction`, then `p_<class>`. `proba` is for all the rows, if known already."""
    added = [PREDICTION, *(f"p_{name_text(label)}" for label in model.classes_.tolist())]
    labels, start = pa.array(model.classes_.tolist()), 0
    for table in tables:
        check_no_clash(table, added)
        part = softmax(model.logits(table)) if proba is None else proba[start : start + len(table)]
        start += len(table)
        columns = [*table.cells.columns, labels.take(decision.choose(part)), *part.T]
        yield pa.table(columns, names=[*table.names, *added])


def check_no_clash(table: Table, added: Iterable[str]) -> None:
    if clashes := [name for name in added if name in table.names]:
        raise InputError(
            f"There is already a column {listing(clashes)} in {table.title}, and the output adds one of that name. "
            "Rename or remove it."
        )
