"""`afield.evaluate`: how good is this model here?"""

from dataclasses import replace
from typing import Any

import numpy as np

from afield.encoding.labels import read_labels
from afield.errors import InputError
from afield.evaluation.with_labels import LabelEvaluation, score_on_labels
from afield.evaluation.with_totals import TotalsEvaluation, score_on_totals
from afield.io.frames import column_cells, is_path
from afield.io.options import Reading
from afield.io.table import Column
from afield.messages import warn
from afield.model.model import Model, load
from afield.numerics.matrices import softmax
from afield.problem.roles import column_names_in, given_values, loaded, warn_if_out_of_order
from afield.progress import track


def evaluate(
    model: Any,
    rows: Any,
    label: Any = None,
    *,
    group: Any = None,
    totals: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    reading: Reading | None = None,
) -> LabelEvaluation | TotalsEvaluation:
    """Score a model on rows that it was not fitted to, by their labels or else by their groups' totals.

    Parameters
    ----------
    model : a `Model`, or the path of its file.
    rows : a path, a frame, an array or a sparse matrix.
    label : a column's name, or one value a row. Rows with no label are skipped.
    group, totals : as in `afield.fit`. The predictions that are scored make no use of the totals.
    positive : the class of recall, precision, AUC and average precision. By default, of two classes, the larger
        number or the rarer name; of more, each in turn.
    threshold : predict `positive` wherever its probability reaches this.
    reading : as in `afield.fit`.
    """
    if (label is None) == (totals is None) or (group is None) != (totals is None):
        raise InputError("Give either the rows' labels, with --label, or their totals, with --group and --totals.")
    if label is None and (positive is not None or threshold is not None):
        raise InputError("--positive and --threshold apply to labelled rows, not to totals. Leave them out.")
    model = load(model) if is_path(model) else model
    if not isinstance(model, Model):
        raise InputError(f"model must come from afield.fit, or be its file's path, not a {type(model).__name__}.")
    if label is not None:
        return _by_labels(model, rows, loaded(label), positive, threshold, reading)
    return _by_totals(model, rows, group, totals, reading)


def _by_labels(
    model: Model, rows: Any, label: Any, positive: Any, threshold: float | None, reading: Reading | None
) -> LabelEvaluation:
    warn_if_out_of_order(label, rows, "label")
    logits, columns = [], []
    for table in track(model.checked(model.batches(rows, reading, column_names_in(label))), "Predicting"):
        if isinstance(label, str | int):
            columns.append(table.column(label))
        logits.append(model.logits(table))
    proba = softmax(np.concatenate(logits))
    if not columns:
        values = column_cells(given_values(label, len(proba), "label"))
        columns = [Column("label", values, replace(table, untyped=False))]
    labels, labelled = read_labels(columns)
    if len(labels) == model.diagnostics.source_rows:
        warn("The model was fitted on just as many labelled rows. If these are the same rows, the scores flatter it.")
    return score_on_labels(proba[labelled], model.classes_, labels, positive, threshold)


def _by_totals(model: Model, rows: Any, group: Any, totals: Any, reading: Reading | None) -> TotalsEvaluation:
    logits, groups = model.logits_and_groups(rows, group, totals, reading)
    proba, fit = softmax(logits), model.diagnostics
    if (len(proba), len(groups.counts)) == (fit.target_rows, fit.groups):
        warn("The model was fitted to just as many rows and groups. If these totals are the same, they flatter it.")
    return score_on_totals(proba, model.classes_, groups)
