"""How far the features have moved: from the sources to the target, and from the fit to later rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtrit

from afield.arrays import Array, Matrix
from afield.diagnostics.moments import (
    Moments,
    affordable_rows,
    effective_rows,
    leading,
    moments,
    ratio,
    take,
    weighted_moments,
)
from afield.diagnostics.records import FeatureMoments, Shifts, Sources
from afield.numerics.matrices import dense, is_sparse
from afield.numerics.sampling import sample_positions
from afield.predictors.base import Predictor
from afield.problem.problem import Problem

SOURCES_SHOWN = 60
DISTANCE_ROWS = 20_000
SHIFTS_SHOWN = 10
# A feature that is constant on both sides would otherwise move by infinitely many standard deviations.
LARGEST_GAP = 5.0

FALSE_ALARMS = 0.005  # the chance that one test finds fault with rows like the fit's
LEAST_GAP = 0.2  # in standard deviations
LEAST_IMPACT = 0.1  # a move matters if its gap, up to 1, times the column's importance reaches this
FEWEST_DRIFT_ROWS = 20
MOVES_SHOWN = 12
IMPORTANCE_ROWS = 500


def describe_sources(problem: Problem, pooled: Moments, target: Moments | None, weights: Array | None) -> Sources:
    sizes = np.bincount(problem.domains, minlength=len(problem.domain_names))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:SOURCES_SHOWN])
    rows_each = max(20, affordable_rows(problem.source, DISTANCE_ROWS) // len(shown))
    members = (np.flatnonzero(problem.domains == domain) for domain in shown)
    sampled = [rows[sample_positions(len(rows), rows_each)] for rows in members]
    sample = take(problem.source, np.concatenate(sampled))  # at once, as rows on a cluster cost a pass each time
    variance = pooled.variance if target is None else _shared_variance(pooled, target)
    if is_sparse(sample):
        # Sparse features share their units, as words do: scaled one by one, the rarest would decide the distance.
        variance = np.where(variance > 0, variance.sum() / max(1, np.count_nonzero(variance)), 0)
    precision = ratio(np.ones(len(variance)), variance) / max(1, np.count_nonzero(variance))

    parts = [moments(sample[start:stop]) for start, stop in pairwise(np.cumsum([0, *map(len, sampled)]))]
    to_others = None if len(parts) == 1 else _distances_to_others(parts, sizes[shown], precision)
    return Sources(
        count=len(sizes),
        names=tuple(problem.domain_names[domain] for domain in shown),
        rows=sizes[shown],
        to_target=None if target is None else np.array([_distance(part, target, precision) for part in parts]),
        to_others=to_others,
        pooled_to_target=None if target is None else _distance(pooled, target, precision),
        weights=None if weights is None else np.round(weights[shown], 4),
    )


def largest_shifts(source: Moments, target: Moments, names: Sequence[str], columns: Sequence[str]) -> Shifts:
    """The features whose means differ most, among those that differ by more than sampling would explain."""
    gap = target.mean - source.mean
    gaps = ratio(gap, np.sqrt(_shared_variance(source, target)))
    # A rare value may be missing from the target by chance, so the target is given at least the sources' variance.
    noise = _mean_noise(source) + np.maximum(source.variance, target.variance) / target.rows
    is_real = gap**2 > (2 * np.log(len(gap)) + 4) * noise
    shown = leading(np.abs(gaps) * is_real, columns, SHIFTS_SHOWN)
    return Shifts(tuple(names[feature] for feature in shown), np.round(gaps[shown], 2))


def _shared_variance(source: Moments, target: Moments) -> Array:
    return np.maximum((source.variance + target.variance) / 2, ((source.mean - target.mean) / LARGEST_GAP) ** 2)


def _mean_noise(part: Moments) -> Array:
    """The variance of each column's mean."""
    return part.variance / max(1, part.rows - 1)


def _distance(one: Moments, other: Moments, precision: Array) -> float:
    return _root(((one.mean - other.mean) ** 2 - _mean_noise(one) - _mean_noise(other)) @ precision)


def _distances_to_others(parts: Sequence[Moments], sizes: Array, precision: Array) -> Array:
    shares = sizes / sizes.sum()
    centre = sum(share * part.mean for share, part in zip(shares, parts, strict=True))
    gaps = np.array([(part.mean - centre) ** 2 @ precision for part in parts])
    noise = np.array([_mean_noise(part) @ precision for part in parts])
    others_noise = shares**2 @ noise - shares**2 * noise
    return np.array([_root(square) for square in (gaps - others_noise) / (1 - shares) ** 2 - noise])


def _root(square: float) -> float:
    """A distance from its square less the part due to sampling, which may leave it below zero."""
    return round(float(np.sqrt(max(square, 0))), 3)


@dataclass(frozen=True)
class Move:
    column: str
    feature: str  # that which moved most, such as a category or a word
    change: str  # "higher", "lower", "more spread out" or "less spread out"
    gap: float  # in standard deviations
    importance: float  # how much the probabilities change without the column, against how much they vary between rows

    @property
    def matters(self) -> bool:
        return min(self.gap, 1) * self.importance >= LEAST_IMPACT


@dataclass(frozen=True)
class Drift:
    moves: tuple[Move, ...]  # the largest few, those that matter most first
    columns: int  # how many moved in all
    matters: bool  # do they, singly or together?


def measure_drift(
    X: Matrix,
    weights: Array,
    known: FeatureMoments,
    predictor: Predictor,
    names: Sequence[str],
    columns: Sequence[str],
    one_hot: Array,
) -> Drift | None:
    """None if the rows are too few to tell. `one_hot` has the (start, stop) of each category's features."""
    rows = effective_rows(weights)
    if rows < FEWEST_DRIFT_ROWS or not len(known.features):
        return None
    gaps, kinds = _gaps(X, weights, known)
    owners, distinct = pd.factorize(np.array(columns, dtype=object))
    by_size = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
    leading = by_size[np.sort(np.unique(owners[known.features[by_size]], return_index=True)[1])]
    if not len(leading):
        return Drift((), 0, False)

    X = X[:IMPORTANCE_ROWS]
    drawn = _drawn_rows(known, X.shape, one_hot)
    proba = predictor.proba(X)
    # Rows that were alike throughout would show no variation, so the drawn ones count too.
    variation = max(_total_variation(own, np.roll(own, 1, axis=0)) for own in (proba, predictor.proba(_like(X, drawn))))

    def importance(is_replaced: Array) -> float:
        if is_sparse(X):
            mixed = sparse.csr_array(X.multiply(~is_replaced) + drawn.multiply(is_replaced))
        else:
            mixed = np.where(is_replaced, dense(drawn), X)
        return _total_variation(predictor.proba(mixed), proba) / (variation + 1e-9)

    moves = []
    for place in leading[:MOVES_SHOWN]:
        feature = known.features[place]
        own = importance(owners == owners[feature])
        gap = round(float(gaps[place]), 2)
        moves.append(Move(distinct[owners[feature]], names[feature], str(kinds[place]), gap, round(own, 2)))
    moves.sort(key=lambda move: -min(move.gap, 1) * move.importance)
    matters = moves[0].matters
    if not matters and len(leading) > MOVES_SHOWN:
        together = importance(np.isin(owners, owners[known.features[leading]]))
        matters = bool(min(gaps[leading].mean(), 1) * together >= LEAST_IMPACT)
    return Drift(tuple(moves), len(leading), matters)


def _gaps(X: Matrix, weights: Array, known: FeatureMoments) -> tuple[Array, Array]:
    """Each feature's larger change, of its mean or of its spread, where that is beyond chance; and its kind."""
    rows = effective_rows(weights)
    mean, deviation, spread = weighted_moments(X, known.features, weights, known.mean)
    scale = np.maximum(known.deviation, deviation) + 1e-6 * np.abs(known.mean) + 1e-30
    # A move of the mean alone would also widen the spread around the old mean, by less than itself.
    changes = np.array([mean - known.mean, spread - known.spread])
    limit = stdtrit(min(rows, known.rows) - 1, 1 - FALSE_ALARMS / (2 * changes.size))
    is_real = np.abs(changes) > limit * scale * np.sqrt(1 / rows + 1 / known.rows)
    gaps = np.minimum(np.abs(changes) / (np.sqrt((known.deviation**2 + deviation**2) / 2) + scale * 1e-6), LARGEST_GAP)
    gaps *= is_real & (gaps >= LEAST_GAP)
    is_spread = gaps[1] > 1.5 * gaps[0]
    by_spread = np.where(changes[1] > 0, "more spread out", "less spread out")
    return gaps.max(axis=0), np.where(is_spread, by_spread, np.where(changes[0] > 0, "higher", "lower"))


def _drawn_rows(known: FeatureMoments, shape: tuple[int, ...], one_hot: Array) -> Matrix:
    """CSR rows with the fit's means and deviations, in which each column is independent of the others."""
    rng = np.random.default_rng(0)
    values = known.mean + known.deviation * rng.standard_normal((shape[0], len(known.mean)))
    for start, stop in one_hot:
        levels = np.flatnonzero((start <= known.features) & (known.features < stop))
        values[:, levels] = 0
        if (mean := known.mean[levels]).any():
            one = np.sum(known.deviation[levels] ** 2 + mean**2) / mean.sum()  # the value of a feature that is set
            values[np.arange(shape[0]), rng.choice(levels, shape[0], p=mean / mean.sum())] = round(one, 2)
    drawn = sparse.coo_array(values)
    return sparse.csr_array((drawn.data, (drawn.row, known.features[drawn.col])), shape)


def _like(X: Matrix, rows: Matrix) -> Matrix:
    return rows if is_sparse(X) else dense(rows)


def _total_variation(one: Array, other: Array) -> float:
    return float(np.abs(one - other).sum(axis=1).mean() / 2)
