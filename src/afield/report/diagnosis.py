"""Gathering a fit's diagnostics, from samples small enough to add little to its cost."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.findings import ColumnFinding
from afield.messages import Message
from afield.names import name_text
from afield.numerics.matrices import softmax
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.report.diagnostics import MIN_ROWS, ClassShares, Diagnostics
from afield.report.distances import describe_sources, largest_shifts
from afield.report.drivers import find_drivers, source_only_proba
from afield.report.held_out import compare_totals
from afield.report.latent import latent_maps
from afield.report.sampling import affordable_rows, moments, spread_out, take, without_rare_values

SOURCE_SAMPLE = 4000
SCORED_SAMPLE = 1500
MOST_DRIVEN_CLASSES = 20  # drivers cost features x classes


class Scorer(Protocol):
    def scores(self, X: Matrix) -> Array: ...


def diagnose(
    problem: Problem,
    findings: Findings,
    predictor: Scorer,
    feature_names: Sequence[str],
    *,
    method: str,
    label: str | None,
    messages: Sequence[Message],
    feature_columns: Sequence[str] | None = None,
    column_findings: Sequence[ColumnFinding] = (),
) -> Diagnostics:
    """Aggregates of a fit that are safe to save. `feature_columns` gives the user's column behind each feature."""
    names, columns = feature_names, feature_names if feature_columns is None else feature_columns
    classes = tuple(map(name_text, problem.classes))
    target_rows = 0 if problem.target is None else problem.target.shape[0]
    target_people = (
        target_rows if problem.target_people is None else np.count_nonzero(np.bincount(problem.target_people))
    )
    shows_target = target_people >= MIN_ROWS

    sampled = _sample(problem.source, SOURCE_SAMPLE)
    source = take(problem.source, sampled)
    source_stats = moments(source)
    population: Matrix = problem.target if shows_target else problem.source
    scored = take(population, _sample(population, SCORED_SAMPLE))
    proba = softmax(predictor.scores(scored))
    driven = np.sort(np.argsort(-proba.mean(axis=0), kind="stable")[:MOST_DRIVEN_CLASSES])
    reference, target_stats = None, None
    if shows_target and method != "source":
        reference = source_only_proba(source, source_stats, problem.labels[sampled], driven, scored)
    if shows_target:
        target_stats = moments(scored)
        scored = without_rare_values(scored)  # for the figures that name a feature
    stats = moments(scored)

    groups, released, held_out = problem.groups, None, None
    if groups is not None and shows_target and groups.sizes.sum() >= MIN_ROWS:
        released = np.round(groups.overall_shares(problem.source_shares), 3)
        if findings.held_out_counts is not None:
            held_out = compare_totals(groups, findings.held_out_counts)
    weights = None if target_rows and not shows_target else findings.source_weights
    return Diagnostics(
        method=method,
        summary=findings.summary,
        label=label,
        classes=classes,
        messages=tuple(message for message in messages if not message.quotes_target),
        features=problem.source.shape[1],
        source_rows=problem.source.shape[0],
        target_rows=target_rows,
        groups=0 if groups is None else len(groups.counts),
        inexact_totals=groups is not None and bool(groups.variance.any()),
        sources=describe_sources(problem, source_stats, target_stats, weights),
        shares=ClassShares(problem.source_shares, np.round(proba.mean(axis=0), 3) if shows_target else None, released),
        shifts=largest_shifts(source_stats, stats, names, columns) if shows_target else None,
        held_out=held_out,
        latent_maps=latent_maps(problem, findings.latent_domains, names, columns),
        drivers=find_drivers(scored, stats, proba[:, driven], reference, [classes[c] for c in driven], names, columns),
        column_findings=tuple(column_findings),
    )


def _sample(X: Matrix, most: int) -> Array:
    return spread_out(X.shape[0], affordable_rows(X, most))
