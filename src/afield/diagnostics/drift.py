"""Which columns of new rows have moved from those of the fit, and how much the model rests on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtrit

from afield.arrays import Array, Matrix
from afield.diagnostics.reference import FeatureMoments, effective_rows, weighted_moments
from afield.numerics.matrices import dense, is_sparse
from afield.predictors.base import Predictor

FALSE_ALARMS = 0.005  # the chance that rows like the fit's show any move
LEAST_GAP = 0.2  # in standard deviations
LARGEST_GAP = 5.0
LEAST_EFFECT = 0.1  # a move matters if its gap, up to 1, times the column's importance reaches this
FEWEST_ROWS = 20
MOST_COLUMNS = 12
SCORED_ROWS = 500


@dataclass(frozen=True)
class Move:
    column: str
    feature: str  # that which moved most, such as a category or a word
    change: str  # "higher", "lower", "more spread out" or "less spread out"
    gap: float  # in standard deviations
    importance: float  # how much the probabilities change without the column, against how much they vary between rows

    @property
    def matters(self) -> bool:
        return min(self.gap, 1) * self.importance >= LEAST_EFFECT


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
    if rows < FEWEST_ROWS or not len(known.features):
        return None
    gaps, kinds = _gaps(X, weights, known)
    owners, distinct = pd.factorize(np.array(columns, dtype=object))
    by_size = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
    leading = by_size[np.sort(np.unique(owners[known.features[by_size]], return_index=True)[1])]
    if not len(leading):
        return Drift((), 0, False)

    X = X[:SCORED_ROWS]
    drawn = _drawn_rows(known, X.shape, one_hot)
    proba = predictor.proba(X)
    # Rows that were alike throughout would show no variation, so the drawn ones count too.
    variation = max(_distance(own, np.roll(own, 1, axis=0)) for own in (proba, predictor.proba(_like(X, drawn))))

    def importance(is_replaced: Array) -> float:
        if is_sparse(X):
            mixed = sparse.csr_array(X.multiply(~is_replaced) + drawn.multiply(is_replaced))
        else:
            mixed = np.where(is_replaced, dense(drawn), X)
        return _distance(predictor.proba(mixed), proba) / (variation + 1e-9)

    moves = []
    for place in leading[:MOST_COLUMNS]:
        feature = known.features[place]
        own = importance(owners == owners[feature])
        gap = round(float(gaps[place]), 2)
        moves.append(Move(distinct[owners[feature]], names[feature], str(kinds[place]), gap, round(own, 2)))
    moves.sort(key=lambda move: -min(move.gap, 1) * move.importance)
    matters = moves[0].matters
    if not matters and len(leading) > MOST_COLUMNS:
        together = importance(np.isin(owners, owners[known.features[leading]]))
        matters = bool(min(gaps[leading].mean(), 1) * together >= LEAST_EFFECT)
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


def _distance(one: Array, other: Array) -> float:
    return float(np.abs(one - other).sum(axis=1).mean() / 2)
