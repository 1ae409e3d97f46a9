"""A model's scores, estimated without labels.

Each row's label is replaced by its probabilities given the totals. An interval allows for three things. The luck of the
labels, and a shift in rows that no total counts, act through the score's gradient, once that is passed through the
matching. A wrong slope acts far from linearly, so the score is worked out again at each end of the slope's interval.
"""

from collections.abc import Sequence
from copy import deepcopy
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
WARM_SWEEPS = 20  # of each matching of the sample
NUDGE = 0.02  # of the logits, in a finite difference

Score = tuple[float, Array]  # a value, and its (n, k) gradient with respect to the expected counts


def default_positive(classes: Array, rows: Array) -> int | None:
    """Of two classes, the larger number or the name with fewer rows; of more, None."""
    if len(classes) != 2:
        return None
    return 0 if isinstance(classes[0], str) and rows[0] <= rows[1] else 1


class ExpectedScores:
    """Scores predictions against the labels that a population is expected to have.

    `misfits` are of its logits to each of its groupings. They correct the slope before anything else.
    """

    def __init__(self, population: Population, misfits: Sequence[Misfit], deviations: Deviations) -> None:
        population, slope_deviation = _with_fitted_slope(population, misfits, deviations.slope)
        self._counts = population.weights[:, None] * population.proba
        self._shift_deviation = deviations.shift
        self._rows = sample_by_groups(len(self._counts), population.groupings, INTERVAL_ROWS)
        sample = population.of_rows(self._rows)
        # The finest grouping alone gives an interval that is a little wide, at a small part of the cost of them all.
        finest = sorted(sample.groupings, key=lambda groups: len(groups.counts))[-1:]
        self._sample = replace(sample, groupings=tuple(finest))
        self._matcher = Matcher(finest)
        self._matcher.match(sample.logits, WARM_SWEEPS)
        # The sample's probabilities as they are, and at each end of the slope's interval.
        self._proba = self._matched(sample.logits)
        self._ends = [self._matched((1 + end * slope_deviation) * sample.logits) for end in (-Z, Z)]

    def of(
        self, proba: Array, predicted: Array, positive: int | None, names: Sequence[str] | None = None
    ) -> dict[str, Estimate]:
        """The scores of (n, k) `proba` and (n,) `predicted`, by name.

        A score is left out if it has no meaning here, as for the recall of a class that the totals rule out.
        """
        is_present = self._counts.sum(axis=0) > 1e-3
        present = np.flatnonzero(is_present)
        positives = positive_classes(is_present, positive)
        whole = _scores(proba, predicted, self._counts, present, positives)
        middle, *ends = (
            _scores(proba[self._rows], predicted[self._rows], self._sample.weights[:, None] * own, present, positives)
            for own in (self._proba, *self._ends)
        )
        half = 0.5 / self._counts.sum()  # people are whole
        found = {}
        for name, (value, _) in whole.items():
            if names is None or name in names:
                changes = [0, *(end[name][0] - middle[name][0] for end in ends)]
                reach = Z * np.sqrt(self._variance(middle[name][1]))
                low = value - np.hypot(reach, min(changes)) - half
                high = value + np.hypot(reach, max(changes)) + half
                most = {"brier": 2, "log_loss": np.inf}.get(name, 1)
                found[name] = replace(bounded(value, low, high, most), estimated=True)
        return found

    def _matched(self, logits: Array) -> Array:
        """Each call starts from the same shifts, so what is left unsettled cancels in a difference of two."""
        return deepcopy(self._matcher).match(logits, WARM_SWEEPS)

    def _variance(self, gradient: Array) -> float:
        """From a score's gradient on the sample to its variance in the population."""
        sample = self._sample
        classes = gradient.shape[1]
        centred = gradient - row_sums(self._proba * gradient)
        step = NUDGE / (np.abs(centred).max() + 1e-300)
        # The matching's derivative is symmetric, so this is also the score's gradient with respect to the logits.
        response = sample.weights[:, None] * (self._matched(sample.logits + step * centred) - self._proba) / step
        luck = sample.weights.sum() / self._counts.sum() * abs(np.sum(response * centred))
        shifts = self._shift_deviation * response[~sample.has_totals].sum(axis=0)
        return float(luck + shifts @ shifts * (classes - 1) / classes)


def _with_fitted_slope(population: Population, misfits: Sequence[Misfit], prior: float) -> tuple[Population, float]:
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


def _scores(proba: Array, predicted: Array, counts: Array, present: Array, positives: Array) -> dict[str, Score]:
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
    if len(positives):
        scores["recall"] = over(positives, *recalls)
        scores["precision"] = over(positives, hits / calls, is_called / calls)
    if len(positives) and len(present) > 1:
        aucs = (_auc(proba[:, label], counts, label) for label in positives)
        value, gradient = next(aucs)
        for own, own_gradient in aucs:
            value += own
            gradient += own_gradient
        scores["auc"] = (value / len(positives), gradient / len(positives))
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


def positive_classes(rows: Array, positive: int | None) -> Array:
    """Those that recall, precision and AUC are averaged over: the positive one, or with none all that have `rows`."""
    present = np.flatnonzero(rows)
    return present if positive is None else present[present == positive]
