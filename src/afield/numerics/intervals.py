"""95% intervals in closed form. Unlike a bootstrap's, those of shares do not shrink to a point at a perfect score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from afield.arrays import Array

Z = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float
    estimated: bool = False  # without labels


def of_share(share: float, rows: float) -> Estimate:
    """Wilson's interval. With no rows, the share could be anything."""
    centre = (share * rows + Z**2 / 2) / (rows + Z**2)
    reach = Z * np.sqrt(rows * share * (1 - share) + Z**2 / 4) / (rows + Z**2)
    return bounded(share, centre - reach, centre + reach, 1)


def of_auc(auc: float, positives: float, negatives: float) -> Estimate:
    """Newcombe's (2006) score interval: the true values, to 0.0001, that this one is within Z deviations of."""
    true = np.append(np.linspace(0, 1, 10_001), auc)
    pairs = ((positives + negatives) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    plausible = true[(true - auc) ** 2 <= Z**2 * true * (1 - true) * (1 + pairs) / (positives * negatives)]
    return bounded(auc, plausible.min(), plausible.max(), 1)


def of_mean(values: Array, most: float, weights: Array | None = None) -> Estimate:
    """Student's interval for the weighted mean of values that lie from 0 to `most`."""
    shares = np.ones(len(values)) / len(values) if weights is None else weights / weights.sum()
    mean = float(shares @ values)
    count = len(values)
    if count < 2:
        return bounded(mean, 0, most, most)
    reach = stdtrit(count - 1, 0.975) * np.sqrt(np.sum((shares * (values - mean)) ** 2) * count / (count - 1))
    return bounded(mean, mean - reach, mean + reach, most)


def averaged(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of independent estimates: their margins on each side add in squares."""
    values, lows, highs = np.array([(one.value, one.low, one.high) for one in estimates]).T
    below, above = (np.linalg.norm(ends - values) / len(values) for ends in (lows, highs))
    return Estimate(float(values.mean()), float(values.mean() - below), float(values.mean() + above))


def bounded(value: float, low: float, high: float, most: float) -> Estimate:
    return Estimate(float(value), float(min(max(low, 0), value)), float(max(min(high, most), value)))
