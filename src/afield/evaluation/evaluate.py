"""`afield.evaluate`: how good is this model here?"""

from typing import Any

from afield.errors import InputError
from afield.evaluation.applied import apply_model
from afield.evaluation.with_labels import LabelEvaluation, evaluate_with_labels
from afield.evaluation.without_labels import EstimatedEvaluation, evaluate_without_labels
from afield.io.options import Reading
from afield.model.rows import Roles
from afield.problem.roles import loaded, warn_if_out_of_order


def evaluate(
    model: Any,
    rows: Any,
    label: Any = None,
    *,
    group: Any = None,
    totals: Any = None,
    weight: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    reading: Reading | None = None,
) -> LabelEvaluation | EstimatedEvaluation:
    """Score a model on rows by their labels; or without labels, estimate its scores. Either way, list its `problems`.

    Parameters
    ----------
    model : a `Model` or the path of its file; a fitted classifier; or `{class: column}` of probabilities.
    rows : a path, a frame, an array or a sparse matrix.
    label : a column's name, or one value a row. Rows with no label are skipped.
    group, totals : as in `afield.fit`. The predictions that are scored make no use of the totals.
    weight : how many people each row stands for. By default the fit's column, if the rows have it.
    positive : the class of recall, precision, AUC and average precision. By default, of two classes, the larger
        number or the rarer name; of more, each in turn.
    threshold : predict `positive` wherever its probability reaches this.
    reading : as in `afield.fit`.
    """
    if (label is not None and totals is not None) or (group is None) != (totals is None):
        raise InputError(
            "Give either the rows' labels, with --label; or their totals, with both --group and --totals; or neither."
        )
    warn_if_out_of_order(label, rows, "label")
    label = loaded(label)
    roles = Roles.of(rows, group, totals, weight, [label] if isinstance(label, str | int) else [])
    applied = apply_model(model, rows, roles, reading, label)
    if label is not None:
        return evaluate_with_labels(applied, label, positive, threshold)
    return evaluate_without_labels(applied, positive, threshold)
