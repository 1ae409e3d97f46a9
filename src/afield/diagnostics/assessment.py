"""What a fit estimates of its own target: how good it is there, and the class shares of a few subgroups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.deviations import Deviations, DomainDifferences, deviations, domain_differences
from afield.diagnostics.expected_scores import default_positive, expected_scores
from afield.diagnostics.misfit import GroupEffects, measure_misfit
from afield.diagnostics.population import Population, sample_rows, totals_of_rows
from afield.diagnostics.records import Assessment, Subgroups
from afield.diagnostics.sampling import affordable_rows, spread_out, take
from afield.diagnostics.subgroups import subgroup_shares
from afield.numerics.counts import CountMatcher
from afield.numerics.matrices import softmax
from afield.predictors.base import Predictor
from afield.problem.problem import Problem

SAMPLE_ROWS = 10_000
SAMPLE_SCORES = 50_000  # rows times classes
SCORES = ("accuracy", "auc", "brier", "log_loss")
COMPARED_COLUMNS = 12
FEWEST_PEOPLE = 50  # in a subgroup that is saved, and in a target that is assessed
MOST_LEVELS = 8
MOST_COLUMNS = 4


def source_differences(problem: Problem, predictor: Predictor) -> DomainDifferences:
    """Subgroups are the levels or quarters of the first columns; without columns, the quarters of a score."""
    if len(problem.domain_names) < 2:
        return DomainDifferences()
    rows = spread_out(len(problem.labels), _most_rows(problem, problem.source))
    X = take(problem.source, rows)
    logits = predictor.scores(X)
    if problem.columns is None or not len(problem.columns):
        cells = [_quarters(softmax(logits)[:, -1])]
    else:
        values = np.nan_to_num(problem.columns.values(X), nan=-np.inf)
        numbers = len(problem.columns.numbers)
        cells = [
            _quarters(values[:, at]) if at < numbers else np.unique(values[:, at], return_inverse=True)[1] % 50
            for at in spread_out(values.shape[1], COMPARED_COLUMNS)
        ]
    return domain_differences(logits, problem.labels[rows], problem.domains[rows] % 200, cells)


def assess(
    problem: Problem,
    predictor: Predictor,
    grouped: Predictor | None,
    base: Predictor | None,
    domains: DomainDifferences,
    names: Sequence[str],
    columns: Sequence[str],
) -> tuple[Assessment | None, tuple[GroupEffects, ...]]:
    """From a sample of the target's rows. `grouped` suits rows that are matched to totals; `base` is unadapted."""
    assert problem.target is not None
    count = problem.target.shape[0]
    rows = sample_rows(count, problem.groupings, _most_rows(problem, problem.target))
    weights = None if problem.target_weights is None else problem.target_weights[rows]
    people = rows if problem.target_people is None else problem.target_people[rows]
    people = people if weights is None else np.where(weights > 0, people, -1)
    if len(np.unique(people)) < FEWEST_PEOPLE:
        return None, ()
    X = take(problem.target, rows)
    logits = predictor.scores(X)
    groupings = [totals_of_rows(groups, rows) for groups in problem.groupings]
    population = Population.of(logits, tuple(groups for groups in groupings if len(groups.counts)), weights)
    if grouped is not None and population.groupings:
        population = replace(population, logits=np.where(population.has_totals[:, None], grouped.scores(X), logits))
    misfits = [measure_misfit(population.logits, groups) for groups in population.groupings]
    effects = tuple(misfit.effects for misfit in misfits)
    doubt = deviations(domains, effects, is_taught=len(problem.labels) > 0 or problem.base is not None)

    positive = default_positive(problem.classes, population.weights @ population.proba)
    candidates = [logits]
    judge = population
    if base is not None and population.groupings:
        candidates.append(_shifted(base.scores(X), population))
        # Labels from either model alone would favour it.
        judge = replace(population, logits=(population.logits + candidates[1]) / 2)
    judged = misfits if judge is population else [measure_misfit(judge.logits, each) for each in judge.groupings]
    found = [
        expected_scores(softmax(own), own.argmax(axis=1), positive, judge, judged, doubt, SCORES) for own in candidates
    ]
    kept = tuple(name for name in SCORES if all(name in own for own in found))
    scores = [np.round([(own[name].value, own[name].low, own[name].high) for name in kept], 3) for own in found]
    shares = np.round(population.weights @ population.proba / population.weights.sum(), 3)
    subgroups = _subgroups(problem, X, population, people, doubt, len(rows) / count, names, columns)
    with_base = scores[1] if len(scores) > 1 else None
    return Assessment(len(rows), kept, scores[0], with_base, shares, subgroups), effects


def _most_rows(problem: Problem, X: Matrix) -> int:
    return affordable_rows(X, min(SAMPLE_ROWS, max(500, SAMPLE_SCORES // len(problem.classes))))


def _quarters(values: Array) -> Array:
    return np.searchsorted(np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="lower")), values)


def _shifted(logits: Array, population: Population) -> Array:
    """With one offset, so that the rows have the class shares that the totals give them."""
    counts = population.weights @ population.proba
    matcher = CountMatcher(np.zeros(len(logits), int), counts[None], None, population.weights)
    matcher.match(logits, 100)
    return logits + matcher.shifts


def _subgroups(
    problem: Problem,
    X: Matrix,
    population: Population,
    people: Array,
    doubt: Deviations,
    part: float,
    names: Sequence[str],
    columns: Sequence[str],
) -> tuple[Subgroups, ...]:
    """For the categories of a few levels that part the classes most. The rows are this `part` of the target."""
    layout = problem.columns
    if layout is None or not len(layout.categories):
        return ()
    codes = np.nan_to_num(layout.values(X)[:, len(layout.numbers) :], nan=-1).astype(int) + 1
    expected = population.weights[:, None] * population.proba
    expected -= population.weights[:, None] * expected.sum(axis=0) / population.weights.sum()

    def between(own: Array) -> float:
        sizes = np.bincount(own, population.weights) + 1
        return sum(float(np.sum(np.bincount(own, column) ** 2 / sizes)) for column in expected.T)

    few = [at for at, (start, stop) in enumerate(layout.categories) if stop - start <= MOST_LEVELS]
    tables = []
    for at in sorted(few, key=lambda at: -between(codes[:, at]))[:MOST_COLUMNS]:
        own = codes[:, at]
        start = layout.categories[at, 0]
        levels = [level for level in range(1, own.max() + 1) if len(np.unique(people[own == level])) >= FEWEST_PEOPLE]
        if len(levels) < 2:
            continue
        found = subgroup_shares(population, own, doubt)
        share = found.share[levels]
        # The sample's mix of rows is not quite the target's.
        sampling = 4 * (1 - part) * share * (1 - share) / np.bincount(own)[levels, None]
        low = share - np.sqrt((share - found.low[levels]) ** 2 + sampling)
        high = share + np.sqrt((found.high[levels] - share) ** 2 + sampling)
        column = columns[start]
        shown = tuple(names[start + level - 1].removeprefix(column).removeprefix(" = ").strip() for level in levels)
        sizes = np.round(found.people[levels] / found.people.sum(), 3)
        tables.append(Subgroups(column, shown, sizes, np.round(np.clip([share, low, high], 0, 1), 3)))
    return tuple(tables)
