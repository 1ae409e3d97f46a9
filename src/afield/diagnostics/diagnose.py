"""Gathering a fit's diagnostics, from samples small enough to add little to its cost."""

from collections.abc import Sequence

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.assessment import assess, source_differences
from afield.diagnostics.column_changes import ColumnProfile
from afield.diagnostics.correlations import find_drivers, source_only_proba
from afield.diagnostics.drift import describe_sources, largest_shifts
from afield.diagnostics.latent_domains import latent_maps
from afield.diagnostics.misfit import compare_totals
from afield.diagnostics.moments import Moments, affordable_rows, feature_moments, moments, take, without_rare_values
from afield.diagnostics.records import (
    MIN_ROWS,
    ClassShares,
    ColumnFinding,
    Diagnostics,
    GroupEffects,
    Reference,
    Sources,
)
from afield.messages import Message
from afield.names import name_text
from afield.numerics.matrices import softmax
from afield.numerics.sampling import sample_positions
from afield.predictors.base import Predictor
from afield.problem.findings import Findings
from afield.problem.problem import Problem

SOURCE_SAMPLE = 4000
SCORED_SAMPLE = 1500
MOST_DRIVEN_CLASSES = 20  # drivers cost features x classes


def diagnose(
    problem: Problem,
    findings: Findings,
    predictor: Predictor,
    feature_names: Sequence[str],
    *,
    method: str,
    label: str | None,
    messages: Sequence[Message],
    feature_columns: Sequence[str] | None = None,
    column_findings: Sequence[ColumnFinding] = (),
    grouped_predictor: Predictor | None = None,
    profiles: Sequence[ColumnProfile] = (),
) -> Diagnostics:
    """Aggregates of a fit that are safe to save. `feature_columns` gives the user's column behind each feature."""
    names, columns = feature_names, feature_names if feature_columns is None else feature_columns
    classes = tuple(map(name_text, problem.classes))
    target_rows = 0 if problem.target is None else problem.target.shape[0]
    target_people = (
        target_rows if problem.target_people is None else np.count_nonzero(np.bincount(problem.target_people))
    )
    shows_target = target_people >= MIN_ROWS

    has_source = len(problem.labels) > 0
    sources = Sources(0, (), np.empty(0, dtype=int), None, None, None, None)
    predicted = None
    shifts = None
    drivers = None
    described = None
    base = findings.base
    if has_source or shows_target:
        population: Matrix = problem.target if shows_target else problem.source
        positions = _sample(population, SCORED_SAMPLE)
        scored = take(population, positions)
        proba = softmax(predictor.scores(scored))
        driven = np.sort(np.argsort(-proba.mean(axis=0), kind="stable")[:MOST_DRIVEN_CLASSES])
        common = without_rare_values(scored) if shows_target else scored  # for the figures that name a feature
        stats = moments(common)
        reference = None
        if has_source:
            sampled = _sample(problem.source, SOURCE_SAMPLE)
            source = take(problem.source, sampled)
            source_stats = moments(source)
            target_stats = _without_scores(moments(scored), problem) if shows_target else None
            weights = None if target_rows and not shows_target else findings.source_weights
            sources = describe_sources(problem, source_stats, target_stats, weights)
            if shows_target:
                shifts = largest_shifts(source_stats, _without_scores(stats, problem), names, columns)
            if shows_target and method != "source" and base is None:
                reference = source_only_proba(source, source_stats, problem.labels[sampled], driven, scored)
        people = np.ones(len(positions))
        if shows_target:
            people = people if problem.target_weights is None else problem.target_weights[positions] + 1e-12
            predicted = np.round(np.average(proba, axis=0, weights=people), 3)
            reference = reference if base is None else base.proba(scored)[:, driven]
        shown = [classes[c] for c in driven]
        drivers = find_drivers(common, stats, proba[:, driven], reference, shown, names, columns, base is not None)
        if len(positions) >= MIN_ROWS:
            unscored = problem.base.score_features if problem.base and not shows_target else 0
            described = feature_moments(common if shows_target else without_rare_values(scored), people, unscored)

    domains = source_differences(problem, predictor if base is None else base)
    assessment = None
    effects: tuple[GroupEffects, ...] = ()
    if shows_target:
        codes = {profile.name: profile.codes for profile in profiles}
        assessment, effects = assess(problem, predictor, grouped_predictor, base, domains, names, columns, codes)

    groups, released, held_out = problem.groups, None, None
    if groups is not None and shows_target and np.count_nonzero(groups.index >= 0) >= MIN_ROWS:
        released = np.round(groups.overall_shares(problem.source_shares), 3)
        if findings.held_out_counts is not None:
            held_out = compare_totals(groups, findings.held_out_counts)
    return Diagnostics(
        method=method,
        summary=findings.summary,
        label=label,
        classes=classes,
        messages=tuple(message for message in messages if not message.quotes_target),
        features=problem.source.shape[1],
        source_rows=problem.source.shape[0],
        target_rows=target_rows,
        groups=sum(len(each.counts) for each in problem.groupings),
        inexact_totals=any(each.variance.any() for each in problem.groupings),
        sources=sources,
        shares=ClassShares(problem.source_shares if has_source else None, predicted, released),
        shifts=shifts,
        held_out=held_out,
        latent_maps=latent_maps(problem, findings.latent_domains, names, columns),
        drivers=drivers,
        column_findings=tuple(column_findings),
        base=None if problem.base is None else problem.base.name,
        groupings=len(problem.groupings),
        target_labels=0 if problem.target_labels is None else int(np.count_nonzero(problem.target_labels >= 0)),
        target_people=None
        if problem.target_weights is None or not shows_target
        else round(problem.target_weights.sum()),
        reference=Reference(described, domains, effects, _counted_rows(problem)),
        assessment=assessment,
        histogram=problem.histogram,
    )


def _counted_rows(problem: Problem) -> int:
    if problem.groups is not None:
        return int(np.count_nonzero(problem.groups.index >= 0))
    return len(problem.labels)


def _without_scores(stats: Moments, problem: Problem) -> Moments:
    """With the base's scores at 0, as they are in source rows, so that they show no shift."""
    is_own = np.arange(len(stats.mean)) < len(stats.mean) - (problem.base.score_features if problem.base else 0)
    return Moments(stats.rows, stats.mean * is_own, stats.variance * is_own)


def _sample(X: Matrix, most: int) -> Array:
    return sample_positions(X.shape[0], affordable_rows(X, most))
