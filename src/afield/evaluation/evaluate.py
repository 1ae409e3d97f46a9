"""`afield.evaluate`: how good is this model here?"""

from dataclasses import replace
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.diagnostics.cautions import find_problems
from afield.diagnostics.expected_scores import expected_scores, with_fitted_slope
from afield.diagnostics.misfit import Misfit, measure_misfit
from afield.encoding.labels import read_labels
from afield.errors import InputError
from afield.evaluation.metrics import positive_class
from afield.evaluation.subject import Subject, read_subject
from afield.evaluation.with_labels import LabelEvaluation, score_on_labels
from afield.evaluation.with_totals import score_on_totals
from afield.evaluation.without_labels import WITH_TOTALS, WITHOUT_TOTALS, EstimatedEvaluation
from afield.io.frames import column_cells
from afield.io.options import Reading
from afield.io.table import Column
from afield.messages import warn
from afield.model.decisions import Decision
from afield.model.rows import Roles
from afield.names import match_names
from afield.problem.roles import given_values, loaded, warn_if_out_of_order
from afield.totals.groups import Groups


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
    subject = read_subject(model, rows, roles, reading, label)
    if label is not None:
        return _by_labels(subject, label, positive, threshold)
    return _without_labels(subject, positive, threshold)


def _by_labels(subject: Subject, label: Any, positive: Any, threshold: float | None) -> LabelEvaluation:
    known = subject.scored.scan.known
    if isinstance(label, str | int):
        column = known.column(label)
    else:
        column = Column("label", column_cells(given_values(label, len(known), "label")), replace(known, untyped=False))
    labels, labelled = read_labels([column])
    if subject.model is not None and len(labels) == subject.model.diagnostics.source_rows:
        warn("The model was fitted on just as many labelled rows. If these are the same rows, the scores flatter it.")
    weights = subject.population.weights[labelled]
    if not weights.any():
        raise InputError("The weights of the labelled rows are all zero, so they stand for nobody.")
    found = score_on_labels(subject.proba[labelled], subject.classes, labels, positive, threshold, weights)
    misfits = _misfit_to_labels(subject.scored.logits[labelled], match_names(labels, subject.classes), weights)
    drift = subject.drift()
    problems = find_problems(subject.classes, subject.reference, misfits, drift, subject.findings, by_labels=True)
    return replace(found, problems=problems, moved=None if drift is None else drift.moves)


def _misfit_to_labels(logits: Array, codes: Array, weights: Array) -> list[Misfit]:
    """Each row is a group of one. Its weight is scaled so that the rows count for what they are worth as a sample."""
    kept = (codes >= 0) & (weights > 0)
    if not kept.any():
        return []
    weights = weights[kept] * weights[kept].sum() / (weights[kept] @ weights[kept])
    counts = weights[:, None] * (codes[kept, None] == np.arange(logits.shape[1]))
    groups = Groups((), np.arange(len(weights)), counts, np.zeros(counts.shape), weights)
    return [measure_misfit(logits[kept], groups, has_effects=False)]


def _without_labels(subject: Subject, positive: Any, threshold: float | None) -> EstimatedEvaluation:
    population = subject.population
    proba = subject.proba
    groups = sum(len(each.counts) for each in population.groupings)
    fit = None if subject.model is None else subject.model.diagnostics
    if fit is not None and groups and (len(proba), groups) == (fit.target_rows, fit.groups):
        warn("The model was fitted to just as many rows and groups. If these totals are the same, they flatter it.")
    decision = Decision() if threshold is None else Decision.of(subject.classes, positive, threshold)
    misfits = subject.misfits
    shares = misfits[0].released if misfits else population.weights @ proba
    chosen = positive_class(subject.classes, shares, positive)
    judge, slope_deviation = with_fitted_slope(population, misfits, subject.deviations.slope)
    deviations = replace(subject.deviations, slope=slope_deviation)
    scores = expected_scores(proba, decision.choose(proba), chosen, judge, deviations)
    drift = subject.drift()
    return EstimatedEvaluation(
        rows=len(proba),
        positive=None if chosen is None else subject.classes.tolist()[chosen],
        assumption=WITH_TOTALS if groups else WITHOUT_TOTALS,
        problems=find_problems(subject.classes, subject.reference, subject.plain_misfits, drift, subject.findings),
        moved=None if drift is None else drift.moves,
        totals=tuple(score_on_totals(proba, subject.classes, each) for each in population.groupings),
        **scores,
    )
