"""How a model's probabilities miss the totals of one grouping.

    true logits = (1 + slope) logits + shift + the group's own effect

The shift and the slope are fitted to the totals by weighted least squares, and the effects' variance by moments.
"""

from dataclasses import dataclass

import numpy as np

from afield.arrays import Array
from afield.diagnostics.moments import ratio
from afield.diagnostics.records import MIN_ROWS, GroupEffects, HeldOutTotals
from afield.numerics.counts import CountMatcher
from afield.numerics.matrices import group_sums, row_sums, softmax
from afield.numerics.pooling import merge_small
from afield.numerics.sampling import sample_positions
from afield.totals.groups import Groups

INFORMATION_FLOOR = 0.25  # so that a group which the model is sure of cannot count without limit
SHIFT_ROWS = 30_000
SHIFT_SWEEPS = 40

MOST_POOLS = 300
MOST_POINTS = 1200


@dataclass(frozen=True, eq=False)
class Misfit:
    groups: int
    people: float
    effects: GroupEffects
    predicted: Array  # (k,) the grouped rows' shares, before any shift
    released: Array  # (k,) by the totals
    share_error: Array  # (k,) how far chance and noise alone would part them, whatever the groups' effects
    slope: float
    slope_error: float  # infinite if the groups' predictions do not differ


def measure_misfit(logits: Array, groups: Groups, has_effects: bool = True) -> Misfit:
    """Labels, as groups of one, have no effects of their own."""
    is_grouped = groups.index >= 0
    logits = logits if is_grouped.all() else logits[is_grouped]
    index = groups.index[is_grouped]
    weights = np.ones(len(index)) if groups.weights is None else groups.weights[is_grouped]
    count, classes = groups.counts.shape
    people = weights.sum()

    def sums(values: Array) -> Array:
        return group_sums(weights[:, None] * values, index, count)

    predicted = weights @ softmax(logits) / people
    released = groups.overall_shares(predicted)
    proba = softmax(shifted_logits(logits, released, weights))
    expected = sums(proba)
    misses = groups.counts - expected
    information = sums(proba * (1 - proba))
    chance = information + groups.variance
    # Each class's counts tell the same story as the others', so k classes are worth k - 1.
    freedom = (classes - 1) / classes

    # The shift took up each group's share of the information.
    left = 1 - information / (information.sum(axis=0) + 1e-12)
    sizes = left * (information**2 + INFORMATION_FLOOR**2)
    precision = 1 / (chance + 1)
    scale = np.sum(precision * sizes) + 1e-9
    effect_variance = max(0.0, np.sum(precision * (misses**2 - left * chance)) / scale)
    effect_variance *= has_effects and count > 1
    variance = chance + effect_variance * information**2 + INFORMATION_FLOOR * has_effects + 1e-9

    gradient = sums(proba * (logits - row_sums(proba * logits)))
    gradient -= information * ratio((gradient * information / variance).sum(0), (information**2 / variance).sum(0))
    evidence = np.sum(gradient**2 / variance)
    has_slope = count > 2 and evidence > 1e-6
    by_group = (gradient * misses / variance).sum(axis=1)
    slope = by_group.sum() / evidence if has_slope else 0.0
    scatter = np.sum((by_group - slope * (gradient**2 / variance).sum(axis=1)) ** 2)
    effect_error = np.sqrt(2 * np.sum((precision * (chance + INFORMATION_FLOOR)) ** 2) / freedom) / scale
    randomness = _randomness(proba, weights, expected, groups.sizes)
    return Misfit(
        groups=count,
        people=float(people),
        predicted=predicted,
        released=released,
        share_error=np.sqrt(chance.sum(axis=0) + 1) / people,
        effects=GroupEffects(
            round(float(effect_variance**0.5), 3), round(float(effect_error), 4), round(randomness, 2)
        ),
        slope=float(slope),
        slope_error=float(np.sqrt(max(evidence / freedom, scatter)) / evidence) if has_slope else np.inf,
    )


def shifted_logits(logits: Array, shares: Array, weights: Array) -> Array:
    """The logits plus the one offset that makes the weighted mean of their probabilities `shares`."""
    rows = np.flatnonzero(weights)
    rows = rows[sample_positions(len(rows), SHIFT_ROWS)]
    matcher = CountMatcher(np.zeros(len(rows), int), weights[rows].sum() * shares[None], None, weights[rows])
    matcher.match(logits[rows], SHIFT_SWEEPS)
    logits = logits + matcher.shifts
    # The sample did most of the work. One Newton step on all rows does the rest.
    proba = softmax(logits)
    weighted = weights[:, None] * proba
    expected = np.einsum("nk->k", weighted)
    curvature = np.diag(expected + 1e-6) - weighted.T @ proba
    step = np.linalg.solve(curvature, weights.sum() * shares - expected)
    return logits + np.clip(step - step.mean(), -0.5, 0.5)


def _randomness(proba: Array, weights: Array, expected: Array, sizes: Array) -> float:
    freedom = np.count_nonzero(sizes) - 1
    if not freedom:
        return 1.0  # one group shows nothing of how groups differ
    mean = expected.sum(axis=0) / sizes.sum()
    between = np.sum(ratio((expected - sizes[:, None] * mean) ** 2, sizes[:, None]))
    by_chance = freedom * (weights @ (proba - mean) ** 2).sum() / sizes.sum()
    return float(min(1.0, (by_chance * (1 + 2 * np.sqrt(2 / freedom)) + 1e-12) / (between + 1e-12)))


def compare_totals(groups: Groups, held_out_counts: Array) -> HeldOutTotals | None:
    """Pool the groups that were held out, whose predicted counts are finite. None if they hold too few rows."""
    held_out = np.isfinite(held_out_counts).all(axis=1)
    sizes = groups.sizes[held_out]
    predicted = held_out_counts[held_out]
    released = groups.counts[held_out]
    # A weighted row may be one respondent, so pools are filled by rows.
    members = np.bincount(groups.index + 1, minlength=len(groups.counts) + 1)[1:][held_out]
    if members.sum() < MIN_ROWS:
        return None
    # Pooling groups whose predictions are alike keeps the contrast between pools, and never looks at their totals.
    order = np.argsort(predicted[:, predicted.sum(axis=0).argmax()] / sizes, kind="stable")
    pool = np.empty(len(sizes), dtype=int)
    pool[order] = merge_small(members[order], MIN_ROWS)
    pools = int(pool.max()) + 1
    rows = np.bincount(pool, sizes)
    predicted, released = (group_sums(counts, pool, pools) / rows[:, None] for counts in (predicted, released))

    def error(shares: Array) -> float:
        return round(float(np.average(np.abs(shares - released).sum(axis=1) / 2, weights=rows)), 4)

    shown = sample_positions(pools, min(MOST_POOLS, max(1, MOST_POINTS // predicted.shape[1])))
    return HeldOutTotals(
        pools=pools,
        rows=np.bincount(pool, members)[shown].astype(np.int64),
        predicted=np.round(predicted[shown], 3),
        released=np.round(released[shown], 3),
        error=error(predicted),
        flat_error=error(np.average(released, axis=0, weights=rows)),
        groups=int(held_out.sum()),
        of_groups=len(groups.counts),
    )
