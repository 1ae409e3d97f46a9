"""A model applied to rows, for `estimate` and `evaluate`: an afield model, another library's, or columns of scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.deviations import Deviations, deviations
from afield.diagnostics.drift import Drift, measure_drift
from afield.diagnostics.misfit import Misfit, measure_misfit
from afield.diagnostics.population import Population
from afield.diagnostics.records import ColumnFinding, Reference
from afield.encoding.encoding import TableEncoding
from afield.encoding.scores import ScoreColumns, own_encoding, score_floor, with_frame
from afield.errors import InputError
from afield.fitting.bases import read_base
from afield.io.frames import is_path
from afield.io.options import Reading
from afield.io.reading import as_several, read_batches
from afield.io.table import Table
from afield.model.model import Model, load
from afield.model.rows import Roles, ScoredRows, scan_rows
from afield.names import name_text
from afield.numerics.matrices import softmax
from afield.problem.classes import settle_classes
from afield.problem.roles import column_values, given_values
from afield.totals.groupings import Grouping, match_groupings

DRIFT_ROWS = 3000
FOREIGN_SLOPE = 0.4  # nothing is known of how well another's model is calibrated


@dataclass(frozen=True, eq=False)
class AppliedModel:
    """A model's answers on some rows."""

    model: Model | None  # None if it is not afield's
    classes: Array
    proba: Array  # (n, k) without totals
    scored: ScoredRows
    columns: tuple[str, ...]  # those that the model is known to read
    findings: tuple[ColumnFinding, ...] = ()  # columns that the rows write otherwise than those of the fit

    @property
    def reference(self) -> Reference:
        return Reference() if self.model is None else self.model.diagnostics.reference

    @cached_property
    def population(self) -> Population:
        return Population.of(self.scored.logits, self.scored.groupings, self.scored.weights)

    @cached_property
    def misfits(self) -> list[Misfit]:
        return [measure_misfit(self.population.logits, groups) for groups in self.population.groupings]

    @property
    def plain_misfits(self) -> list[Misfit]:
        """Of the model as it predicts without totals. Groups' effects are as for `misfits`, like those of the fit."""
        if np.array_equal(self.scored.logits, self.scored.plain_logits):
            return self.misfits
        pairs = zip(self.population.groupings, self.misfits, strict=True)
        return [replace(measure_misfit(self.scored.plain_logits, groups), effects=own.effects) for groups, own in pairs]

    @property
    def deviations(self) -> Deviations:
        effects = [misfit.effects for misfit in self.misfits] or self.reference.effects
        if self.model is None:
            found = deviations(self.reference.domains, effects, source_rows=0, has_base=True)
            return replace(found, slope=max(found.slope, FOREIGN_SLOPE))
        fit = self.model.diagnostics
        return deviations(
            self.reference.domains,
            effects,
            source_rows=fit.source_rows,
            has_base=fit.base is not None,
            was_shifted=fit.groups > 0,
        )

    def drift(self) -> Drift | None:
        """None if nothing is known of the fit's rows, or these are too few."""
        if self.model is None or self.reference.moments is None:
            return None
        encoding = self.model.encoding
        own = own_encoding(encoding)
        scan = self.scored.scan
        return measure_drift(
            scan.features,
            self.population.weights[scan.sample],
            self.reference.moments,
            self.model.predictor,
            encoding.feature_names(),
            encoding.feature_columns(),
            own.layout().categories if isinstance(own, TableEncoding) else np.empty((0, 2), int),
        )


def apply_model(model: Any, rows: Any, roles: Roles, reading: Reading | None, label: Any = None) -> AppliedModel:
    """`label` may help to name the classes of columns of scores."""
    model = load(model) if is_path(model) else model
    if not isinstance(model, Model):
        return _foreign(model, rows, roles, reading, label)
    findings: list[ColumnFinding] = []
    scored = model.score_rows(rows, roles, reading, DRIFT_ROWS, findings)
    known = {(each.column, each.kind) for each in model.diagnostics.column_findings}
    new = tuple(each for each in findings if (each.column, each.kind) not in known)
    return AppliedModel(model, model.classes_, softmax(scored.plain_logits), scored, model.encoding.columns, new)


def _foreign(model: Any, rows: Any, roles: Roles, reading: Reading | None, label: Any) -> AppliedModel:
    if not isinstance(model, Mapping) and not hasattr(model, "predict") and not hasattr(model, "predict_proba"):
        raise InputError(
            f"model cannot be a {type(model).__name__}. Give an afield model or its path, a fitted classifier, or the "
            "columns that hold a model's scores, as in {'ill': 'risk'}."
        )
    base = read_base(model)
    assert base is not None
    roles = replace(roles, keep=[*roles.keep, *base.scores.values()])

    def score(table: Table) -> tuple[Array, Matrix]:
        if base.classes is None:
            return np.empty((len(table), 0)), np.empty((len(table), 0))
        others = table.without([name for name in roles.names if name is label or name not in roles.keep])
        proba = base.scorer(base.classes, others.names).proba(table)
        return proba, proba

    parts = as_several(rows) or [rows]
    names = [*base.columns, *roles.names]
    tables = (
        with_frame(table, [part])
        for part in parts
        for table in read_batches(part, "the input", names=names, reading=reading)
    )
    scan = scan_rows(tables, score, roles, DRIFT_ROWS)
    weights = roles.weights(scan.known)
    classes = base.classes
    paired = roles.groupings(
        scan.known, list(base.scores) if classes is None else classes.tolist(), None, reading, weights
    )
    proba = scan.scores
    if classes is None:
        classes = _scored_classes(base.scores, scan.known, paired, weights, label)
        proba = base.scorer(classes, ()).proba(scan.known)
        scan = replace(scan, features=proba[scan.sample])
    sums = proba.sum(axis=1, keepdims=True)
    proba = np.where(sums > 0, proba / np.maximum(sums, 1e-300), 1 / len(classes))
    logits = np.log(np.maximum(proba, score_floor(proba)))
    scored = ScoredRows(logits, logits, match_groupings(paired, classes, weights), weights, scan)
    return AppliedModel(None, classes, proba, scored, tuple(base.columns))


def _scored_classes(
    scores: Mapping[Any, Any], known: Table, paired: list[Grouping], weights: Array | None, label: Any
) -> Array:
    """Those of the columns, if their probabilities leave no room for another; else the totals or labels name it."""
    if len(scores) > 1 and np.median(ScoreColumns(tuple(map(name_text, scores.values()))).proba(known).sum(1)) > 0.99:
        return settle_classes(np.empty(0), scored=list(scores))
    return settle_classes(np.empty(0), paired, weights, list(scores), _labels(label, known))


def _labels(label: Any, known: Table) -> Array | None:
    if label is None:
        return None
    return (
        column_values(known.column(label)) if isinstance(label, str | int) else given_values(label, len(known), "label")
    )
