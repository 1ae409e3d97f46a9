"""How far a target's true log odds may lie from a model's, in ways that totals cannot show.

    true logits = (1 + slope) logits + shift + the subgroup's own effect

Each term is Gaussian. Its variance is a prior one, plus the larger of two pieces of evidence: how the source's domains
differ, and how the target's groups do. `benchmarks/estimates.py` prints the coverage that they give.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afield.arrays import Array
from afield.diagnostics.misfit import Misfit
from afield.diagnostics.records import DomainDifferences, GroupEffects
from afield.numerics.counts import CountMatcher
from afield.numerics.matrices import group_sums

SUBGROUP_PRIOR = 0.08
EFFECT_SHARE = 0.35  # of the deviation of real groups' effects, that subgroups' have
TYPICAL_EFFECT = 0.4  # that deviation, where there are no real groups to show it
SHIFT_PRIOR = 0.4
TOTALS_ONLY = 0.3  # added to the subgroups' deviation, where totals alone taught the model; twice, for real groups
CONTEXT_SLOPE = 1.0  # the deviation of what real groups add to the slope between them, but not within them
FEW_CELL_ROWS = 25  # a cell with this much information counts a quarter as much as a large one
COLUMN_PRIOR = 0.5  # the deviation of a column's effects, where no labelled row shows them


@dataclass(frozen=True)
class Deviations:
    subgroup: float
    shift: float  # of rows that no total counts
    slope: float
    source_rows: int = 0  # if they alone taught the model its columns' effects


def deviations(
    domains: DomainDifferences,
    effects: Sequence[GroupEffects],
    *,
    source_rows: int,
    has_base: bool,
    was_shifted: bool = False,
) -> Deviations:
    """`effects` are of the totals at hand, or else of the fit's. `was_shifted`: did the fit meet some totals?"""
    shown = max((each.deviation**2 for each in effects), default=0.0)
    randomness = min((each.randomness for each in effects), default=1.0)
    unseen = randomness * TYPICAL_EFFECT**2
    subgroup = np.hypot(SUBGROUP_PRIOR, max(domains.subgroup, EFFECT_SHARE * np.sqrt(shown + unseen)))
    if not (source_rows or has_base):
        subgroup = np.hypot(subgroup, TOTALS_ONLY * (2 - randomness))
    shift = subgroup if was_shifted else np.hypot(SHIFT_PRIOR, domains.shift)
    return Deviations(float(subgroup), float(shift), float(subgroup), 0 if has_base else source_rows)


def posterior_slope(misfit: Misfit, prior: float) -> tuple[float, float]:
    """The mean and deviation of the slope within groups. Only random groups show it well.

    A slope far beyond the prior widens it, so that scores which are plainly useless are not believed.
    """
    noise = misfit.slope_error**2 + (CONTEXT_SLOPE * (1 - misfit.effects.randomness)) ** 2
    variance = max(prior**2, misfit.slope**2 - 4 * noise)
    weight = variance / (variance + noise)
    return weight * misfit.slope, float(np.sqrt((1 - weight) * variance))


def domain_differences(logits: Array, labels: Array, domains: Array, cells: Sequence[Array]) -> DomainDifferences:
    """By moments. `cells` has, for each of some columns, the rows' subgroups from 0.

    What a subgroup's residuals share over all domains is the model's own error, and is left out.
    """
    domains = np.unique(domains, return_inverse=True)[1]
    count = domains.max() + 1
    if count < 2:
        return DomainDifferences()
    truth = np.eye(logits.shape[1])[labels]
    counts = group_sums(truth, domains, count)
    pooled = CountMatcher(np.zeros_like(domains), counts.sum(axis=0, keepdims=True)).match(logits, 50)
    shifted = CountMatcher(domains, counts).match(logits, 50)
    by_column = [_moments(truth, shifted, domains, own) for own in cells]
    return DomainDifferences(_deviation([_moments(truth, pooled, domains, 0 * domains)]), _deviation(by_column))


def _moments(truth: Array, proba: Array, domains: Array, cells: Array) -> tuple[float, float]:
    """The excess of the squared residuals over chance, and what a variance of 1 would make it."""
    shape = (domains.max() + 1, cells.max() + 1, truth.shape[1])
    index = domains * shape[1] + cells
    residuals = group_sums(truth - proba, index, shape[0] * shape[1]).reshape(shape)
    information = group_sums(proba * (1 - proba), index, shape[0] * shape[1]).reshape(shape)
    if shape[1] > 1:  # each domain's shift took up some
        information *= 1 - information / (information.sum(axis=1, keepdims=True) + 1e-12)
    share = information / (information.sum(axis=0) + 1e-12)
    residuals -= share * residuals.sum(axis=0)
    weights = 1 / (information + FEW_CELL_ROWS) ** 2
    excess = np.sum(weights * (residuals**2 - (1 - share) * information))
    return float(excess), float(np.sum(weights * information**2 * (1 - 2 * share + (share**2).sum(axis=0))))


def _deviation(moments: Sequence[tuple[float, float]]) -> float:
    """One cell's worth of no difference keeps a tiny source from showing a huge one."""
    excess = sum(own for own, _ in moments)
    return round(float(np.sqrt(max(excess, 0) / (sum(size for _, size in moments) + 0.25))), 3)
