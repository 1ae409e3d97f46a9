"""A model's scores, estimated without labels.

Each row's label is replaced by its probabilities given the totals. An interval allows for three things. The luck of the
labels, and a shift in rows that no total counts, act through the score's gradient, once that is passed through the
matching. A wrong slope acts far from linearly, so the score is worked out again at each end of the slope's interval.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from afield.arrays import Array
from afield.diagnostics.deviations import Deviations, posterior_slope
from afield.diagnostics.misfit import Misfit, measure_misfit
from afield.diagnostics.population import Population, sample_by_groups
from afield.numerics.intervals import Estimate, Z, bounded
from afield.numerics.matrices import row_sums
from afield.totals.matching import Matcher

LEAST_PROBABILITY = 1e-15  # or one sure mistake would make the log loss infinite
INTERVAL_ROWS = 30_000
SLOPE_STEPS = 6
SWEEPS = 25  # of each matching, which starts from the last one's shifts
NUDGE = 0.02  # of the logits, in a finite difference

Score = tuple[float, Array]  # a value, and its (n, k) gradient with respect to the expected counts


def default_positive(classes: Array, rows: Array) -> int | None:
    """Of two classes, the larger number or the name with fewer rows; of more, None."""
    if len(classes) != 2:
        return None
    return 0 if isinstance(classes[0], str) and rows[0] <= rows[1] else 1


def expected_scores(
    proba: Array,
    predicted: Array,
    positive: int | None,
    population: Population,
    deviations: Deviations,
    names: Sequence[str] | None = None,
) -> dict[str, Estimate]:
    """The scores of (n, k) `proba` and (n,) `predicted`, by name. The slope is as `with_fitted_slope` left it.

    A score is left out if it has no meaning here, as for the recall of a class that the totals rule out.
    """
    counts = population.weights[:, None] * population.proba
    present = np.flatnonzero(counts.sum(axis=0) > 1e-3)
    judged = present if positive is None else present[present == positive]
    scores = _scores(proba, predicted, counts, present, judged)

    rows = sample_by_groups(len(counts), population.groupings, INTERVAL_ROWS)
    sample = population.of_rows(rows)
    # The finest grouping alone gives an interval that is a little wide, at a small part of the cost of them all.
    sample = replace(sample, groupings=tuple(sorted(sample.groupings, key=lambda groups: len(groups.counts))[-1:]))
    matcher = Matcher(sample.groupings)

    def on_sample(factor: float) -> dict[str, Score]:
        own = sample.weights[:, None] * matcher.match(factor * sample.logits, SWEEPS)
        return _scores(proba[rows], predicted[rows], own, present, judged)

    flatter = on_sample(1 - Z * deviations.slope)
    steeper = on_sample(1 + Z * deviations.slope)
    middle = on_sample(1)
    variance = _variance_of(sample, matcher, deviations.shift, sample.weights.sum() / counts.sum())
    found = {}
    for name, (value, _) in scores.items():
        if names is None or name in names:
            changes = np.array([0, flatter[name][0] - middle[name][0], steeper[name][0] - middle[name][0]])
            below, above = np.sqrt(Z**2 * variance(middle[name][1]) + np.array([changes.min(), changes.max()]) ** 2)
            half = 0.5 / counts.sum()  # people are whole
            most = {"brier": 2, "log_loss": np.inf}.get(name, 1)
            found[name] = replace(bounded(value, value - below - half, value + above + half, most), estimated=True)
    return found


def with_fitted_slope(population: Population, misfits: Sequence[Misfit], prior: float) -> tuple[Population, float]:
    """The logits at the slope that the most telling grouping calls for, and the deviation that is left of it."""
    if not misfits:
        return population, prior
    best = min(range(len(misfits)), key=lambda at: posterior_slope(misfits[at], prior)[1])
    misfit = misfits[best]
    factor = 1.0
    for _ in range(SLOPE_STEPS):
        slope, deviation = posterior_slope(misfit, prior)
        step = np.clip(1 + slope - factor, -0.6, 0.6)  # the totals are far from linear in the slope
        factor += step
        if abs(step) < 0.05 or abs(factor) < 0.01:
            break
        found = measure_misfit(factor * population.logits, population.groupings[best])
        slope = factor * (1 + found.slope) - 1
        misfit = replace(misfit, slope=slope, slope_error=abs(factor) * found.slope_error)
    # No one slope puts a model right, so some of the prior stays whatever the totals say.
    relative = np.hypot(deviation / max(abs(factor), 0.05), prior / 2)
    return replace(population, logits=factor * population.logits), float(min(relative, 0.9 / Z))


def _scores(proba: Array, predicted: Array, counts: Array, present: Array, judged: Array) -> dict[str, Score]:
    """`counts` is (n, k): how many people of each class a row is expected to hold."""
    is_called = predicted[:, None] == np.arange(proba.shape[1])
    sizes = counts.sum(axis=0) + 1e-12
    hits = np.einsum("nk,nk->k", counts, is_called)
    calls = row_sums(counts)[:, 0] @ is_called + 1e-12

    def mean(terms: Array) -> Score:
        return float(np.einsum("nk,nk->", counts, terms) / sizes.sum()), terms / sizes.sum()

    def over(classes: Array, values: Array, gradient: Array) -> Score:
        weights = np.bincount(classes, minlength=len(sizes)) / len(classes)
        return float(weights @ values), gradient * weights

    recalls = (hits / sizes, (is_called - hits / sizes) / sizes)
    scores = {
        "accuracy": mean(is_called),
        "balanced_accuracy": over(present, *recalls),
        "brier": mean(row_sums(proba**2) - 2 * proba + 1),
        "log_loss": mean(-np.log(np.maximum(proba, LEAST_PROBABILITY))),
    }
    if len(judged):
        scores["recall"] = over(judged, *recalls)
        scores["precision"] = over(judged, hits / calls, is_called / calls)
    if len(judged) and len(present) > 1:
        aucs = (_auc(proba[:, label], counts, label) for label in judged)
        value, gradient = next(aucs)
        for own, own_gradient in aucs:
            value += own
            gradient += own_gradient
        scores["auc"] = (value / len(judged), gradient / len(judged))
    return scores


def _auc(scores: Array, counts: Array, label: int) -> Score:
    rank = np.unique(scores, return_inverse=True)[1]
    inside = np.bincount(rank, counts[:, label])
    outside = np.bincount(rank, row_sums(counts)[:, 0]) - inside
    positives = inside.sum() + 1e-12
    negatives = outside.sum() + 1e-12
    beats = (np.cumsum(outside) - outside / 2) / negatives
    beaten = 1 - (np.cumsum(inside) - inside / 2) / positives
    auc = inside @ beats / positives
    gradient = np.repeat(((beaten - auc) / negatives)[rank, None], counts.shape[1], axis=1)
    gradient[:, label] = ((beats - auc) / positives)[rank]
    return float(auc), gradient


def _variance_of(sample: Population, matcher: Matcher, shift: float, part: float) -> Callable[[Array], float]:
    """From a score's gradient on the sample to its variance in the population, of which the sample is this part."""
    proba = matcher.match(sample.logits)
    is_uncounted = ~sample.has_totals
    classes = proba.shape[1]

    def variance(gradient: Array) -> float:
        centred = gradient - row_sums(proba * gradient)
        step = NUDGE / (np.abs(centred).max() + 1e-300)
        # The matching's derivative is symmetric, so this is also the score's gradient with respect to the logits.
        response = sample.weights[:, None] * (matcher.match(sample.logits + step * centred, SWEEPS) - proba) / step
        luck = part * abs(np.sum(response * centred))
        shifts = shift * response[is_uncounted].sum(axis=0)
        return float(luck + shifts @ shifts * (classes - 1) / classes)

    return variance
