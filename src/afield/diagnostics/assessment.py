"""What a fit estimates of its own target: how good it is there, and the class shares of a few subgroups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.deviations import Deviations, deviations, domain_differences
from afield.diagnostics.expected_scores import ExpectedScores, default_positive
from afield.diagnostics.misfit import Misfit, measure_misfit, shifted_logits
from afield.diagnostics.moments import affordable_rows, take
from afield.diagnostics.population import Population, sample_by_groups, totals_of_rows
from afield.diagnostics.records import Assessment, DomainDifferences, GroupEffects, Subgroups
from afield.diagnostics.subgroups import subgroup_shares
from afield.numerics.intervals import Z
from afield.numerics.matrices import softmax
from afield.numerics.sampling import sample_positions
from afield.predictors.base import Predictor
from afield.predictors.paired import paired_scorer
from afield.problem.problem import Problem

ASSESSED_ROWS = 10_000
ASSESSED_ENTRIES = 50_000  # rows times classes
ASSESSED_SWEEPS = 40  # of matching to the totals: enough for figures of three digits
UPPER_BOUNDS = {"accuracy": 1, "auc": 1, "brier": 2, "log_loss": 35}
ASSESSED_SCORES = tuple(UPPER_BOUNDS)
SUBGROUP_COLUMNS = 12
FEWEST_ASSESSED = 50  # in a subgroup that is saved, and in a target that is assessed
MOST_LEVELS = 8
COLUMNS_SHOWN = 4


def source_differences(problem: Problem, predictor: Predictor) -> DomainDifferences:
    """Subgroups are the levels or quarters of the first columns; without columns, the quarters of a score."""
    if len(problem.domain_names) < 2:
        return DomainDifferences()
    rows = sample_positions(len(problem.labels), _most_rows(problem, problem.source))
    X = take(problem.source, rows)
    logits = predictor.scores(X)
    if problem.columns is None or not len(problem.columns):
        cells = [_quarters(softmax(logits)[:, -1])]
    else:
        values = np.nan_to_num(problem.columns.values(X), nan=-np.inf)
        numbers = len(problem.columns.numbers)
        cells = [
            _quarters(values[:, at]) if at < numbers else np.unique(values[:, at], return_inverse=True)[1] % 50
            for at in sample_positions(values.shape[1], SUBGROUP_COLUMNS)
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
    codes: Mapping[str, Sequence[float]],
) -> tuple[Assessment | None, tuple[GroupEffects, ...]]:
    """From a sample of the target's rows. `grouped` suits rows that are matched to totals; `base` is unadapted.

    `codes` has the values of each column of a few whole numbers.
    """
    assert problem.target is not None
    count = problem.target.shape[0]
    rows = sample_by_groups(count, problem.groupings, _most_rows(problem, problem.target))
    weights = None if problem.target_weights is None else problem.target_weights[rows]
    people = rows if problem.target_people is None else problem.target_people[rows]
    people = people if weights is None else np.where(weights > 0, people, -1)
    if len(np.unique(people)) < FEWEST_ASSESSED:
        return None, ()
    X = take(problem.target, rows)
    both = paired_scorer(predictor, grouped if problem.groupings else None)(X)
    logits = both[:, 0]
    groupings = [totals_of_rows(groups, rows) for groups in problem.groupings]
    population = Population.of(logits, tuple(groups for groups in groupings if len(groups.counts)), weights)
    matched_logits = np.where(population.has_totals[:, None], both[:, -1], logits)
    population = replace(population, logits=matched_logits, sweeps=ASSESSED_SWEEPS)
    misfits = _misfits(population)
    effects = tuple(misfit.effects for misfit in misfits)
    spread = deviations(domains, effects, source_rows=len(problem.labels), has_base=problem.base is not None)
    shares = population.weights @ population.proba / population.weights.sum()

    candidates = [logits]
    if base is not None and population.groupings:
        candidates.append(shifted_logits(base.scores(X), shares, population.weights))
        # Labels from either model alone would favour it.
        midway = replace(population, logits=(population.logits + candidates[1]) / 2)
        expected = ExpectedScores(midway, _misfits(midway), spread)
    else:
        expected = ExpectedScores(population, misfits, spread)
    positive = default_positive(problem.classes, shares)
    found = [expected.of(softmax(own), own.argmax(axis=1), positive, ASSESSED_SCORES) for own in candidates]
    kept = tuple(name for name in ASSESSED_SCORES if all(name in own for own in found))
    part = len(rows) / count
    scores = []
    for own in found:
        value, low, high = np.array([(own[name].value, own[name].low, own[name].high) for name in kept]).T
        scores.append(_widened(value, low, high, part, len(rows), np.array([UPPER_BOUNDS[name] for name in kept])).T)
    subgroups = _subgroups(list(_levels(problem, X, names, columns, codes)), population, people, spread, part)
    with_base = scores[1] if len(scores) > 1 else None
    return Assessment(len(rows), kept, scores[0], with_base, np.round(shares, 3), subgroups), effects


def _most_rows(problem: Problem, X: Matrix) -> int:
    return affordable_rows(X, min(ASSESSED_ROWS, max(500, ASSESSED_ENTRIES // len(problem.classes))))


def _quarters(values: Array) -> Array:
    return np.searchsorted(np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="lower")), values)


def _misfits(population: Population) -> list[Misfit]:
    return [measure_misfit(population.logits, groups) for groups in population.groupings]


def _levels(
    problem: Problem, X: Matrix, names: Sequence[str], columns: Sequence[str], codes: Mapping[str, Sequence[float]]
) -> Iterator[tuple[str, list[str], Array]]:
    """For each column of a few values: its name, theirs, and each row's value, from 1. A row with none has 0."""
    if (layout := problem.columns) is None:
        return
    values = layout.values(X)
    for feature, own in zip(layout.numbers, values.T, strict=False):
        known = codes.get(names[feature], ())
        if 0 < len(known) <= MOST_LEVELS and len(distinct := np.unique(own[~np.isnan(own)])) == len(known):
            yield names[feature], [f"{code:g}" for code in known], (np.searchsorted(distinct, own) + 1) * ~np.isnan(own)
    for (start, stop), own in zip(layout.categories, values.T[len(layout.numbers) :], strict=True):
        if stop - start <= MOST_LEVELS:
            levels = [name.removeprefix(columns[start]).removeprefix(" = ").strip() for name in names[start:stop]]
            yield columns[start], levels, np.nan_to_num(own, nan=-1).astype(int) + 1


def _subgroups(
    candidates: list[tuple[str, list[str], Array]],
    population: Population,
    people: Array,
    spread: Deviations,
    part: float,
) -> tuple[Subgroups, ...]:
    """For the columns that part the classes most. The rows are this `part` of the target."""
    excess = population.proba - population.weights @ population.proba / population.weights.sum()

    def between(own: Array) -> float:
        sizes = np.bincount(own, population.weights) + 1
        return sum(float(np.sum(np.bincount(own, population.weights * column) ** 2 / sizes)) for column in excess.T)

    tables = []
    for column, names, own in sorted(candidates, key=lambda candidate: -between(candidate[2]))[:COLUMNS_SHOWN]:
        levels = [level for level in range(1, own.max() + 1) if len(np.unique(people[own == level])) >= FEWEST_ASSESSED]
        if len(levels) > 1:
            found = subgroup_shares(population, own, spread)
            rows = np.bincount(own)[levels, None]
            shares = _widened(found.share[levels], found.low[levels], found.high[levels], part, rows, 1)
            sizes = np.round(found.people[levels] / found.people.sum(), 3)
            tables.append(Subgroups(column, tuple(names[level - 1] for level in levels), sizes, shares))
    return tuple(tables)


def _widened(value: Array, low: Array, high: Array, part: float, rows: Array | int, most: Array | int) -> Array:
    """The three, rounded, with about the room that a sample of so many rows needs, as it is not quite the target."""
    share = np.where(np.equal(most, 1), np.clip(value, 0, 1), np.minimum(value, 0.5))  # a loss varies about as a share
    sampling = Z**2 * (1 - part) * share * (1 - share) / rows
    low = value - np.sqrt((value - low) ** 2 + sampling)
    high = value + np.sqrt((high - value) ** 2 + sampling)
    return np.round(np.clip([value, low, high], 0, most), 3)
