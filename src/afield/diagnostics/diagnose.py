"""Gathering a fit's diagnostics, from samples small enough to add little to its cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.assessment import assess, source_differences
from afield.diagnostics.column_changes import ColumnProfile
from afield.diagnostics.correlations import leading_correlations, source_only_proba
from afield.diagnostics.drift import describe_sources, largest_shifts
from afield.diagnostics.latent_domains import latent_maps
from afield.diagnostics.misfit import compare_totals
from afield.diagnostics.moments import Moments, affordable_rows, feature_moments, moments, take, without_rare_values
from afield.diagnostics.records import (
    MIN_ROWS,
    ClassShares,
    ColumnFinding,
    Correlations,
    Diagnostics,
    FeatureMoments,
    GroupEffects,
    Reference,
    Shifts,
    Sources,
)
from afield.messages import Message
from afield.names import name_text
from afield.numerics.sampling import sample_positions
from afield.predictors.base import Predictor
from afield.problem.findings import Findings
from afield.problem.problem import Problem

SOURCE_SAMPLE = 4000
SCORED_SAMPLE = 1500
CORRELATED_CLASSES = 20  # correlations cost features x classes
NO_SOURCES = Sources(0, (), np.empty(0, dtype=int), None, None, None, None)


class _FeatureNames(NamedTuple):
    names: Sequence[str]
    columns: Sequence[str]  # the user's column behind each


@dataclass(eq=False)
class _Description:
    """What samples of the features show. Whatever cannot be told, or would expose a few people, is None."""

    sources: Sources = NO_SOURCES
    shifts: Shifts | None = None
    correlations: Correlations | None = None
    predicted_shares: Array | None = None
    moments: FeatureMoments | None = None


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
    features = _FeatureNames(feature_names, feature_names if feature_columns is None else feature_columns)
    target_rows = 0 if problem.target is None else problem.target.shape[0]
    shows_target = _target_people(problem) >= MIN_ROWS
    has_source = len(problem.labels) > 0
    base = findings.base

    described = _Description()
    if has_source or shows_target:
        has_adapted = shows_target and method != "source"
        described = _describe(problem, findings, predictor, features, shows_target, has_adapted)
    domains = source_differences(problem, predictor if base is None else base)
    assessment = None
    effects: tuple[GroupEffects, ...] = ()
    if shows_target:
        codes = {profile.name: profile.codes for profile in profiles}
        assessment, effects = assess(problem, predictor, grouped_predictor, base, domains, *features, codes)

    released = None
    held_out = None
    if problem.groups is not None and shows_target and _counted_rows(problem) >= MIN_ROWS:
        released = np.round(problem.groups.overall_shares(problem.source_shares), 3)
        if findings.held_out_counts is not None:
            held_out = compare_totals(problem.groups, findings.held_out_counts)
    weight_sum = round(problem.target_weights.sum()) if shows_target and problem.target_weights is not None else None
    return Diagnostics(
        method=method,
        summary=findings.summary,
        label=label,
        classes=tuple(map(name_text, problem.classes)),
        messages=tuple(message for message in messages if not message.quotes_target),
        features=problem.source.shape[1],
        source_rows=problem.source.shape[0],
        target_rows=target_rows,
        groups=sum(len(each.counts) for each in problem.groupings),
        inexact_totals=any(each.variance.any() for each in problem.groupings),
        sources=described.sources,
        shares=ClassShares(problem.source_shares if has_source else None, described.predicted_shares, released),
        shifts=described.shifts,
        held_out=held_out,
        latent_maps=latent_maps(problem, findings.latent_domains, *features),
        drivers=described.correlations,
        column_findings=tuple(column_findings),
        base=None if problem.base is None else problem.base.name,
        groupings=len(problem.groupings),
        target_labels=0 if problem.target_labels is None else int(np.count_nonzero(problem.target_labels >= 0)),
        target_people=weight_sum,
        reference=Reference(described.moments, domains, effects, _counted_rows(problem)),
        assessment=assessment,
        histogram=problem.histogram,
    )


def _describe(
    problem: Problem,
    findings: Findings,
    predictor: Predictor,
    features: _FeatureNames,
    shows_target: bool,
    has_adapted: bool,
) -> _Description:
    """Over a sample of the target; or of the source, if the target may not be shown."""
    found = _Description()
    population: Matrix = problem.target if shows_target else problem.source
    positions = _sample(population, SCORED_SAMPLE)
    scored = take(population, positions)
    common = without_rare_values(scored) if shows_target else scored  # for the figures that name a feature
    stats = moments(common)
    proba = predictor.proba(scored)
    classes = np.sort(np.argsort(-proba.mean(axis=0), kind="stable")[:CORRELATED_CLASSES])
    base = findings.base
    unadapted = base.proba(scored)[:, classes] if base is not None and shows_target else None

    if len(problem.labels):
        sampled = _sample(problem.source, SOURCE_SAMPLE)
        source = take(problem.source, sampled)
        source_stats = moments(source)
        target_stats = _without_scores(moments(scored), problem) if shows_target else None
        # The sources' weights tell of the target, however small it is.
        source_weights = findings.source_weights if shows_target or not _target_people(problem) else None
        found.sources = describe_sources(problem, source_stats, target_stats, source_weights)
        if shows_target:
            found.shifts = largest_shifts(source_stats, _without_scores(stats, problem), *features)
        if has_adapted and base is None:
            unadapted = source_only_proba(source, source_stats, problem.labels[sampled], classes, scored)

    shown = list(map(name_text, problem.classes[classes]))
    found.correlations = leading_correlations(
        common, stats, proba[:, classes], unadapted, shown, *features, is_base=base is not None
    )
    weights = np.ones(len(positions))
    if shows_target:
        weights = weights if problem.target_weights is None else problem.target_weights[positions] + 1e-12
        found.predicted_shares = np.round(np.average(proba, axis=0, weights=weights), 3)
        found.moments = feature_moments(common, weights, scored.shape[1])
    elif len(positions) >= MIN_ROWS:
        found.moments = feature_moments(without_rare_values(scored), weights, problem.own_features)
    return found


def _target_people(problem: Problem) -> int:
    if problem.target_people is not None:
        return int(np.count_nonzero(np.bincount(problem.target_people)))
    return 0 if problem.target is None else problem.target.shape[0]


def _counted_rows(problem: Problem) -> int:
    if problem.groups is not None:
        return int(np.count_nonzero(problem.groups.index >= 0))
    return len(problem.labels)


def _without_scores(stats: Moments, problem: Problem) -> Moments:
    """With the base's scores at 0, as they are in source rows, so that they show no shift."""
    is_own = np.arange(len(stats.mean)) < problem.own_features
    return Moments(stats.rows, stats.mean * is_own, stats.variance * is_own)


def _sample(X: Matrix, most: int) -> Array:
    return sample_positions(X.shape[0], affordable_rows(X, most))
