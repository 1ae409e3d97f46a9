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
    """Score a model on rows by their labels; or without labels, estimate its scores. Either way, list its problems.

    Parameters
    ----------
    model : Model, path, classifier or dict
        An afield model or its file; any fitted classifier; or `{class: column}` for columns of probabilities.
    rows : path, frame, array or sparse matrix
        Rows that the model was not fitted to.
    label : column or array, optional
        Rows with no label are skipped, and a class that the model lacks counts as wrong.
    group, totals : optional
        As in `afield.fit`, in place of labels. The predictions that are scored make no use of the totals.
    weight : column or array, optional
        How many people each row stands for. By default the fit's column, if the rows have it.
    positive : class, optional
        The class of recall, precision, AUC and average precision. By default, of two classes, the larger number or the
        rarer name; of more, the scores are means over them.
    threshold : float, optional
        Predict `positive` wherever its probability reaches this.
    reading : afield.Reading, optional
        As in `afield.fit`.

    Returns
    -------
    LabelEvaluation or EstimatedEvaluation
        The first with labels, and the second without. Each score has a `value`, and `low` and `high`, the ends of a 95%
        interval. The Brier score is summed over the classes, from 0 to 2.

    Notes
    -----
    With labels, the intervals are Wilson's for shares, Newcombe's for AUC, and Student's for the two losses; those of
    means over classes are approximate, and weighted rows count as Kish's effective number. Without labels they allow
    for luck, a shift, and a model that is too sure or not sure enough; another library's model is allowed to be further
    off. Groups that are as good as random also correct the model's confidence.

    A problem must be both beyond chance and large enough to act on. Its `kind` is one of these:

    - "stale": the overall class shares are not those predicted.
    - "unexplained totals": the groups differ under half as much as predicted, or miss by far more than at the fit.
    - "unexplained labels": the labels follow the probabilities under half as closely as those claim.
    - "drift": a column that the model relies on has moved.
    - "column": a column is written otherwise than at the fit, as `Model.check` finds.

    `moved` lists up to 12 columns whose mean or spread has moved, whether or not that matters, from a sample of 3,000
    rows. It is None for under 20 rows, for another library's model, and for a file from release 0.1.0.

    Examples
    --------
    >>> import afield, pandas as pd
    >>> rows = pd.DataFrame({"age": [30, 30, 30, 70, 70, 70] * 20, "ill": [0, 0, 1, 0, 1, 1] * 20})
    >>> model = afield.fit(rows, "ill")
    >>> found = afield.evaluate(model, rows[:60], "ill")
    >>> round(found.accuracy.value, 2), found.problems
    (0.67, [])
    >>> found = afield.evaluate(model, rows.assign(ward="north"), group="ward", totals={"north": {0: 12, 1: 108}})
    >>> [problem.kind for problem in found.problems]
    ['stale']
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
